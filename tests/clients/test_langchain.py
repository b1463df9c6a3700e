import pydantic
import pytest
from langchain_huggingface import ChatHuggingFace, HuggingFaceEndpoint
from langchain_openai import ChatOpenAI, OpenAI

from tests.clients.samples import CAT_ID, GREEDY, MODEL, SERIES

CATS = {"logit_bias": {str(CAT_ID): 100}}


class Weather(pydantic.BaseModel):
    """Report the weather."""

    sunny: bool


@pytest.fixture(autouse=True)
def no_tracing(monkeypatch):
    for variable in ("LANGSMITH_TRACING", "LANGCHAIN_TRACING_V2"):
        monkeypatch.setenv(variable, "false")


@pytest.fixture
def endpoint(url):
    return lambda **options: HuggingFaceEndpoint(endpoint_url=url, **options)


@pytest.fixture
def as_openai(url):
    return {"base_url": f"{url}/v1", "api_key": "-", "model": MODEL, "max_retries": 0}


def test_the_endpoints_defaults_sample_though_do_sample_is_false(endpoint):
    texts = {endpoint(max_new_tokens=6, seed=seed).invoke("My name is") for seed in (1, 2, 3)}
    assert len(texts) == 3


async def test_the_endpoint_stops_and_streams(endpoint):
    llm = endpoint(max_new_tokens=3, temperature=0)
    assert llm.invoke(SERIES, stop=[" i"]) == " g h"
    assert list(llm.stream(SERIES)) == GREEDY
    assert await llm.ainvoke(SERIES) == "".join(GREEDY)
    assert [text async for text in llm.astream(SERIES)] == GREEDY


async def test_chat_hugging_face(endpoint):
    chat = ChatHuggingFace(llm=endpoint(max_new_tokens=3)).bind(**CATS)
    for message in (chat.invoke("Hi"), await chat.ainvoke("Hi")):
        assert (message.content, message.usage_metadata["output_tokens"]) == (" cat cat cat", 3)
    first, *rest = chat.stream("Hi", stream_usage=True)
    message = sum(rest, first)
    assert (message.content, message.usage_metadata["output_tokens"]) == (" cat cat cat", 3)


def test_chat_hugging_face_calls_a_tool(endpoint):
    chat = ChatHuggingFace(llm=endpoint(max_new_tokens=40))
    # The chat does not send its endpoint's seed.
    chat = chat.bind_tools([Weather], tool_choice="Weather", seed=1)
    first, *rest = chat.stream("Is it sunny?")
    for message in (chat.invoke("Is it sunny?"), sum(rest, first)):
        (call,) = message.tool_calls
        assert call["name"] == "Weather"
        assert isinstance(call["args"]["sunny"], bool)


def test_openai_batches_stops_and_streams(as_openai):
    llm = OpenAI(max_tokens=3, temperature=0, **as_openai)
    assert llm.batch([SERIES, SERIES + " g"]) == [" g h i", " h i j"]
    assert llm.invoke(SERIES, stop=[" i"]) == " g h"
    assert "".join(llm.stream(SERIES)) == "".join(GREEDY)


def test_openai_with_its_default_sampling_and_best_of(as_openai):
    result = OpenAI(max_tokens=2, n=2, best_of=3, **CATS, **as_openai).generate(["a", "b"])
    assert [[run.text for run in runs] for runs in result.generations] == [[" cat cat"] * 2] * 2


def test_chat_openai_gives_structured_output(as_openai):
    chat = ChatOpenAI(max_tokens=30, temperature=0, **as_openai)
    assert isinstance(chat.with_structured_output(Weather).invoke("Is it sunny?"), Weather)
