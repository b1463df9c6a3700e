"""TGI's own client, which checks every answer against strict types."""

import json

import pytest
from text_generation import AsyncClient, Client, errors
from text_generation.types import FinishReason, Grammar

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
)

CAT_BIAS = [0.0] * CAT_ID + [100.0]


@pytest.fixture
def client(url):
    return Client(url, timeout=120)


@pytest.fixture
def faulty(faulty_url):
    def connect(model, key=KEY):
        return Client(f"{faulty_url}/models/{model}", {"Authorization": f"Bearer {key}"})

    return connect


@pytest.mark.parametrize("suffix", ["", "/", "/v1", f"/models/{MODEL}"])
def test_any_url_generates_and_chats(url, suffix):
    client = Client(url + suffix, timeout=120)
    assert client.generate(SERIES, max_new_tokens=1).generated_text == GREEDY[0]
    answer = client.chat(HI, max_tokens=1, logit_bias=CAT_BIAS, repetition_penalty=1.1)
    assert answer.choices[0].message.content == " cat"


def test_details(client):
    options = {"decoder_input_details": True, "top_n_tokens": 2, "stop_sequences": [" h"]}
    details = client.generate(SERIES, **options).details
    assert (details.finish_reason, details.seed) == (FinishReason.StopSequence, None)
    assert "".join(token.text for token in details.prefill) == SERIES
    assert [top[0] for top in details.top_tokens] == details.tokens


def test_best_of(client):
    details = client.generate(SERIES, best_of=3, do_sample=True, max_new_tokens=2).details
    assert len({run.seed for run in (details, *details.best_of_sequences)}) == 3


def test_a_stream(client):
    events = list(client.generate_stream(SERIES, max_new_tokens=3, top_n_tokens=1))
    assert [event.top_tokens[0].text for event in events] == GREEDY
    assert [event.generated_text for event in events] == [None, None, "".join(GREEDY)]
    assert events[-1].details.finish_reason == FinishReason.Length


def test_a_grammar(client):
    answer = client.generate("Weather:", grammar=Grammar(type="json", value=SCHEMA))
    assert json.loads(answer.generated_text).keys() == {"sunny"}
    assert answer.details.finish_reason == FinishReason.EndOfSequenceToken


def test_a_tool_by_its_bare_name(client):
    answer = client.chat(HI, tools=TOOLS, tool_choice="weather", max_tokens=40, temperature=0)
    (call,) = answer.choices[0].message.tool_calls
    assert call["function"]["name"] == "weather"


def test_chat_streaming_fails_in_the_client_as_it_does_on_tgi(client):
    """It needs a `tool_calls` key in each delta, and then trips over its own error handler."""
    with pytest.raises(AttributeError) as failure:
        list(client.chat(HI, max_tokens=1, stream=True))
    assert "delta.tool_calls" in str(failure.value.__context__)


async def test_the_async_client(url):
    client = AsyncClient(url, timeout=120)
    assert (await client.generate(SERIES, max_new_tokens=3)).generated_text == "".join(GREEDY)
    assert [e.token.text async for e in client.generate_stream(SERIES, max_new_tokens=3)] == GREEDY
    answer = await client.chat(HI, max_tokens=1, logit_bias=CAT_BIAS)
    assert answer.choices[0].message.content == " cat"


def test_a_refusal_is_a_validation_error(client):
    with pytest.raises(errors.ValidationError, match="`inputs` must have less than 1025 tokens"):
        client.generate(" cat" * 1025)
    with pytest.raises(errors.ValidationError, match="`top_p`"):
        client.chat(HI, top_p=2)


@pytest.mark.parametrize(
    ("model", "key", "error"),
    [
        ("fails", KEY, errors.GenerationError),
        ("fails-later", KEY, errors.GenerationError),
        ("overloaded", KEY, errors.OverloadedError),
        ("gpt2", KEY, errors.NotFoundError),
        ("fails", "wrong", errors.UnknownError),
    ],
)
def test_failures_are_typed(faulty, model, key, error):
    client = faulty(model, key)
    for call in (client.generate, lambda prompt: list(client.generate_stream(prompt))):
        with pytest.raises(error):
            call(SERIES)


def test_line_separators_and_keep_alives_break_no_stream(faulty):
    events = faulty("awkward").generate_stream(SERIES)
    assert "".join(event.token.text for event in events) == AWKWARD_TEXT
