"""`InferenceClient`. test_old_clients.py runs this file again on huggingface_hub 0.27."""

import json

import pytest
from huggingface_hub import AsyncInferenceClient, InferenceClient, __version__
from huggingface_hub.errors import (
    GenerationError,
    HfHubHTTPError,
    OverloadedError,
    ValidationError,
)

from tests.clients.samples import (
    AWKWARD_TEXT,
    CAT_ID,
    GREEDY,
    HI,
    KEY,
    MODEL,
    SCHEMA,
    SERIES,
    TOOLS,
    VOCAB_SIZE,
)

IS_OLD = __version__.startswith("0.27.")
SHORT = {"max_new_tokens": 3, "return_full_text": False}
CATS = {"max_tokens": 3, "temperature": 0, "logit_bias": {CAT_ID: 100}}


@pytest.fixture
def client(url):
    return InferenceClient(url, timeout=120)


@pytest.fixture
def faulty(faulty_url):
    return lambda model, key=KEY: InferenceClient(f"{faulty_url}/models/{model}", token=key)


def joined(chunks):
    return "".join(chunk.choices[0].delta.content for chunk in chunks if chunk.choices)


@pytest.mark.parametrize(
    "suffix", ["", "/", "/v1", "/v1/", "/generate", f"/models/{MODEL}", "/v1/chat/completions/"]
)
@pytest.mark.parametrize("argument", ["model", "base_url"])
def test_any_url_generates_streams_and_chats(url, argument, suffix):
    client = InferenceClient(**{argument: url + suffix}, timeout=120)
    one = SHORT | {"max_new_tokens": 1}
    assert client.text_generation(SERIES, **one) == GREEDY[0]
    assert list(client.text_generation(SERIES, stream=True, **one)) == GREEDY[:1]
    assert (
        client.chat_completion(HI, **CATS | {"max_tokens": 1}).choices[0].message.content == " cat"
    )


def test_the_prompt_comes_back_as_on_tgi(client):
    """Only 0.27 sends `return_full_text` when it is not given."""
    assert (
        client.text_generation(SERIES, max_new_tokens=1) == ("" if IS_OLD else SERIES) + GREEDY[0]
    )


def test_details(client):
    options = {
        "details": True,
        "decoder_input_details": True,
        "top_n_tokens": 2,
        "stop": [" h"],
    }
    answer = client.text_generation(SERIES, **SHORT, **options)
    details = answer.details
    assert answer.generated_text == " g h"
    assert (details.finish_reason, details.generated_tokens) == ("stop_sequence", 2)
    assert "".join(token.text for token in details.prefill) == SERIES
    assert details.prefill[0].logprob is None
    assert [token.text for token in details.tokens] == GREEDY[:2]
    assert [top[0]["logprob"] for top in details.top_tokens] == [t.logprob for t in details.tokens]


def test_a_streams_seed_replays_it(client):
    options = {"max_new_tokens": 8, "return_full_text": False, "temperature": 1.5}
    *_, last = client.text_generation(SERIES, stream=True, details=True, **options)
    assert last.details.input_length == 6
    assert client.text_generation(SERIES, seed=last.details.seed, **options) == last.generated_text


def test_every_sampling_parameter_of_the_client_is_taken(client):
    answer = client.text_generation(
        SERIES,
        best_of=2,
        details=True,
        do_sample=True,
        frequency_penalty=0.5,
        repetition_penalty=1.2,
        temperature=0.7,
        top_k=40,
        top_p=0.9,
        truncate=4096,
        typical_p=0.9,
        watermark=True,
        **SHORT,
    )
    assert len(answer.details.best_of_sequences) == 1


def test_grammars(client):
    options = {"max_new_tokens": 30, "return_full_text": False}
    regex = {"type": "regex", "value": "(yes|no)"}
    assert client.text_generation("Is it sunny?", grammar=regex, **options) in ("yes", "no")
    text = client.text_generation("Weather:", grammar={"type": "json", "value": SCHEMA}, **options)
    assert json.loads(text).keys() == {"sunny"}


def test_logit_bias_works_as_a_map_and_as_a_list(client):
    listed = [100.0 * (token_id == CAT_ID) for token_id in range(VOCAB_SIZE)]
    for options in (CATS, CATS | {"logit_bias": listed}):
        assert client.chat_completion(HI, **options).choices[0].message.content == " cat cat cat"


def test_a_chat_stream_ends_with_its_usage(client):
    options = {"stream": True, "stream_options": {"include_usage": True}}
    chunks = list(client.chat_completion(HI, **CATS, **options))
    assert joined(chunks) == " cat cat cat"
    assert chunks[-1].usage.completion_tokens == 3


def test_chat_logprobs(client):
    answer = client.chat_completion(HI, max_tokens=1, temperature=0, logprobs=True, top_logprobs=50)
    (entry,) = answer.choices[0].logprobs.content
    assert (len(entry.top_logprobs), entry.top_logprobs[0].logprob) == (50, entry.logprob)


def test_a_schema_in_openais_form(client):
    form = {"type": "json_schema", "json_schema": {"name": "weather", "schema": SCHEMA}}
    answer = client.chat_completion(HI, response_format=form, max_tokens=30, temperature=0)
    assert json.loads(answer.choices[0].message.content).keys() == {"sunny"}


def test_a_tool_call_can_be_sent_back(client):
    options = {"tools": TOOLS, "max_tokens": 40, "temperature": 0}
    message = client.chat_completion(HI, tool_choice=TOOLS[0], **options).choices[0].message
    (call,) = message.tool_calls
    assert json.loads(call.function.arguments).keys() == {"sunny"}
    history = [*HI, message, {"role": "tool", "tool_call_id": call.id, "content": "20 C"}]
    answer = client.chat_completion(history, **CATS)
    assert answer.choices[0].message.content == " cat cat cat"


@pytest.mark.parametrize("suffix", ["", "/v1"])
def test_info_and_health(url, suffix):
    client = InferenceClient(url + suffix, **({} if IS_OLD else {"provider": "hf-inference"}))
    assert client.health_check()
    info = client.get_endpoint_info()
    assert (info["model_id"], info["max_input_tokens"]) == (MODEL, 1024)


async def test_the_async_client(url):
    async with AsyncInferenceClient(url, timeout=120) as client:
        assert await client.text_generation(SERIES, **SHORT) == "".join(GREEDY)
        stream = await client.text_generation(SERIES, stream=True, **SHORT)
        assert [text async for text in stream] == GREEDY
        answer = await client.chat_completion(HI, **CATS)
        assert answer.choices[0].message.content == " cat cat cat"
        stream = await client.chat_completion(HI, stream=True, **CATS)
        assert joined([chunk async for chunk in stream]) == " cat cat cat"
        for streams in (False, True):
            with pytest.raises(ValidationError, match="`top_p`"):
                await client.text_generation(SERIES, top_p=2, stream=streams)


@pytest.mark.parametrize("stream", [False, True])
def test_a_bad_value_is_named(client, stream):
    with pytest.raises(ValidationError, match="Input validation error: `top_p`"):
        client.text_generation(SERIES, top_p=2, stream=stream)
    with pytest.raises(HfHubHTTPError, match="`top_p`"):
        client.chat_completion(HI, top_p=2, stream=stream)


@pytest.mark.parametrize(
    ("model", "error"), [("fails", GenerationError), ("overloaded", OverloadedError)]
)
def test_failures_are_typed(faulty, model, error):
    with pytest.raises(error):
        faulty(model).text_generation(SERIES)


def test_a_failure_inside_a_stream_is_typed(faulty):
    client = faulty("fails-later")
    with pytest.raises(GenerationError, match="out of memory"):
        list(client.text_generation(SERIES, stream=True))
    with pytest.raises(GenerationError, match="out of memory"):
        list(client.chat_completion(HI, stream=True))


@pytest.mark.parametrize(("model", "key", "status"), [("fails", "wrong", 401), ("gpt2", KEY, 404)])
def test_a_wrong_key_or_model_is_an_http_error_with_its_status(faulty, model, key, status):
    client = faulty(model, key)
    for call in (lambda: client.text_generation(SERIES), lambda: client.chat_completion(HI)):
        with pytest.raises(HfHubHTTPError, match=r"API key|not served") as refusal:
            call()
        assert refusal.value.response.status_code == status


async def test_line_separators_and_keep_alives_break_no_stream(faulty, faulty_url):
    assert "".join(faulty("awkward").text_generation(SERIES, stream=True)) == AWKWARD_TEXT
    assert joined(faulty("awkward").chat_completion(HI, stream=True)) == AWKWARD_TEXT
    async with AsyncInferenceClient(f"{faulty_url}/models/awkward", token=KEY) as client:
        stream = await client.text_generation(SERIES, stream=True)
        assert "".join([text async for text in stream]) == AWKWARD_TEXT
