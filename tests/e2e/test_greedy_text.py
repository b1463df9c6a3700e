"""curl, requests, the OpenAI SDK and InferenceClient all get what `generate` writes."""

import json
import subprocess

import openai
import pytest
import requests
from huggingface_hub import AsyncInferenceClient, InferenceClient

pytestmark = pytest.mark.engine

PROMPT = "def fibonacci(n):"
MESSAGES = [{"role": "user", "content": "Name a colour."}]
LENGTH = 5
GREEDY = {"model": "tgi", "max_tokens": LENGTH, "temperature": 0}


@pytest.fixture(scope="module")
def text(judge):
    return judge.decode(judge.greedy(judge.encode(PROMPT), LENGTH))


@pytest.fixture(scope="module")
def reply(judge):
    ids = judge.tokenizer.apply_chat_template(MESSAGES, add_generation_prompt=True)["input_ids"]
    return judge.decode(judge.greedy(ids, LENGTH))


def with_curl(url, body):
    command = ["curl", "--silent", "--fail", "--noproxy", "*", url, "-d", json.dumps(body)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def with_requests(url, body):
    return requests.post(url, json=body, timeout=120).text


def payloads(stream):
    lines = [line.removeprefix("data:").strip() for line in stream.splitlines()]
    return [json.loads(line) for line in lines if line.startswith("{")]


@pytest.mark.parametrize("post", [with_curl, with_requests])
def test_plain_http(server, post, text):
    hf = {"inputs": PROMPT, "parameters": {"max_new_tokens": LENGTH}}
    assert json.loads(post(f"{server.url}/generate", hf)) == {"generated_text": text}
    events = payloads(post(f"{server.url}/generate_stream", hf))
    assert "".join(event["token"]["text"] for event in events) == text
    assert events[-1]["generated_text"] == text

    url, body = f"{server.url}/v1/completions", {"prompt": PROMPT, **GREEDY}
    assert json.loads(post(url, body))["choices"][0]["text"] == text
    chunks = payloads(post(url, body | {"stream": True}))
    assert "".join(chunk["choices"][0]["text"] for chunk in chunks) == text


def test_openai_sdk(server, text, reply):
    sdk = server.openai()
    assert sdk.completions.create(prompt=PROMPT, **GREEDY).choices[0].text == text
    chunks = sdk.completions.create(prompt=PROMPT, stream=True, **GREEDY)
    assert "".join(chunk.choices[0].text for chunk in chunks) == text
    chat = sdk.chat.completions.create
    assert chat(messages=MESSAGES, **GREEDY).choices[0].message.content == reply
    chunks = chat(messages=MESSAGES, stream=True, **GREEDY)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == reply


async def test_openai_sdk_async(server, text, reply):
    async with openai.AsyncOpenAI(base_url=f"{server.url}/v1", api_key="-") as sdk:
        assert (await sdk.completions.create(prompt=PROMPT, **GREEDY)).choices[0].text == text
        chunks = await sdk.chat.completions.create(messages=MESSAGES, stream=True, **GREEDY)
        assert "".join([chunk.choices[0].delta.content async for chunk in chunks]) == reply


def test_inference_client(server, text, reply):
    client = InferenceClient(base_url=server.url, api_key="-")
    options = {"max_new_tokens": LENGTH, "return_full_text": False}
    assert client.text_generation(PROMPT, **options) == text
    assert "".join(client.text_generation(PROMPT, stream=True, **options)) == text
    assert client.chat_completion(MESSAGES, **GREEDY).choices[0].message.content == reply
    chunks = client.chat_completion(MESSAGES, stream=True, **GREEDY)
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == reply


async def test_inference_client_async(server, text, reply):
    options = {"max_new_tokens": LENGTH, "return_full_text": False}
    async with AsyncInferenceClient(base_url=server.url, api_key="-") as client:
        assert await client.text_generation(PROMPT, **options) == text
        pieces = await client.text_generation(PROMPT, stream=True, **options)
        assert "".join([piece async for piece in pieces]) == text
        answer = await client.chat_completion(MESSAGES, **GREEDY)
        assert answer.choices[0].message.content == reply
        chunks = await client.chat_completion(MESSAGES, stream=True, **GREEDY)
        assert "".join([chunk.choices[0].delta.content async for chunk in chunks]) == reply


def test_the_root_answers_in_the_dialect_of_the_body(server, text, reply):
    hf = {"inputs": PROMPT, "parameters": {"max_new_tokens": LENGTH}}
    assert server.ok("/", hf) == [{"generated_text": PROMPT + text}]
    assert server.ok("/", {"prompt": PROMPT, **GREEDY})["choices"][0]["text"] == text
    chat = server.ok("/", {"messages": MESSAGES, **GREEDY})
    assert chat["choices"][0]["message"]["content"] == reply
