from dataclasses import fields

import pytest

from diglot.schemas.request import CompletionRequest
from tests.support.server import HI, warnings_of

EVERY_STEP = {
    "typical_p": 0.9,
    "top_p": 0.9,
    "top_k": 5,
    "min_p": 0.1,
    "temperature": 0.5,
    "watermark": True,
    "frequency_penalty": 1,
    "presence_penalty": 1,
    "repetition_penalty": 1.2,
    "logit_bias": {"5": 1},
    "min_tokens": 1,
    "token_healing": True,
}
BODIES = [
    {"inputs": "The sky is ", "parameters": {"truncate": 2, "max_new_tokens": 2, "typo": 1}},
    {"prompt": "The sky is", **EVERY_STEP},
    {"prompt": [5, 6, 7]},
    {"messages": HI, "max_tokens": 2, "repetition_penalty": 2},
]


def explain(server, body, route=None):
    return server.ok("/explain" if route is None else f"/explain?route={route}", body)


@pytest.mark.parametrize("body", BODIES)
def test_it_tells_what_a_real_request_runs_and_runs_nothing(server, body):
    answer = explain(server, body)
    assert not server.engine.jobs
    response = server.post("/", body)
    (job,) = server.engine.jobs
    assert [token["id"] for token in answer["prompt_tokens"]] == job.prompt_ids
    assert answer["request"]["temperature"] == job.sampling.temperature
    assert answer["warnings"] == warnings_of(response)


def test_every_field_has_a_value_and_a_source(server):
    answer = explain(server, {"inputs": "Hi", "parameters": {"top_p": 0.5, "max_tokens": 3}})
    names = [field.name for field in fields(CompletionRequest)]
    assert list(answer["request"]) == list(answer["sources"]) == names
    found = {name: (answer["request"][name], answer["sources"][name]["source"]) for name in names}
    assert found["max_new_tokens"] == (3, "given")
    assert found["do_sample"] == (True, "derived")
    assert found["temperature"] == (1.0, "default")
    assert found["watermark"] == (False, "default")
    assert found["seed"][1] == "derived"
    assert "`max_tokens`" in answer["sources"]["max_new_tokens"]["why"]
    assert "`top_p`" in answer["sources"]["do_sample"]["why"]


def test_a_value_that_means_unset_is_not_called_given(server):
    answer = explain(server, {"inputs": "Hi", "parameters": {"top_n_tokens": 0}})
    assert answer["request"]["logprobs"] is None
    assert answer["sources"]["logprobs"]["source"] == "default"


def test_a_value_that_greedy_decoding_resets_is_derived(server):
    answer = explain(server, {"prompt": "Hi", "temperature": 0, "top_k": 5})
    assert (answer["request"]["top_k"], answer["sources"]["top_k"]["source"]) == (0, "derived")


@pytest.mark.parametrize(
    ("route", "field", "value"),
    [
        (None, "return_full_text", True),
        ("/generate", "return_full_text", False),
        ("generate_stream", "logprobs", 0),
        ("/models/poet", "adapter_id", "poet"),
    ],
)
def test_route_picks_the_defaults(server, route, field, value):
    assert explain(server, {"inputs": "Hi"}, route)["request"][field] == value


def test_a_route_that_generates_nothing_is_refused(server):
    response = server.post("/explain?route=/health", {"inputs": "Hi"})
    assert response.status_code == 422
    assert "`route`" in response.json()["error"]


@pytest.mark.parametrize(
    "body",
    [
        {"inputs": "Hi", "parameters": {"top_p": 2}},
        {"prompt": "Hi", "max_tokens": 5000},
        {"messages": HI, "response_format": {"type": "regex", "value": "("}},
    ],
)
def test_it_refuses_as_a_real_request_does(server, body):
    explained, real = server.post("/explain", body), server.post("/", body)
    assert explained.status_code == real.status_code != 200
    assert explained.json() == real.json()


@pytest.mark.parametrize(
    ("given", "steps"),
    [
        ({}, ["sample"]),
        ({"temperature": 0, "top_k": 5, "presence_penalty": 1}, ["presence_penalty", "greedy"]),
        (
            {"grammar": {"type": "regex", "value": "a"}, "top_k": 2},
            ["constraint", "top_k", "sample"],
        ),
        ({"max_tokens": 0, "top_k": 2}, []),
        (
            EVERY_STEP,
            [
                *(name.replace("min_tokens", "min_new_tokens") for name in reversed(EVERY_STEP)),
                "sample",
            ],
        ),
    ],
)
def test_the_active_steps_come_in_order(server, given, steps):
    assert explain(server, {"prompt": "The sky", **given})["sampling_steps"] == steps


def test_a_chat_is_shown_with_its_template(server):
    answer = explain(server, {"messages": HI})
    assert answer["prompt"].endswith("<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n")
    assert "".join(token["text"] for token in answer["prompt_tokens"]) == answer["prompt"]


def test_a_list_of_prompts_gives_lists(server):
    answer = explain(server, {"prompt": ["a b", "c 🦜"], "token_healing": True})
    assert answer["prompt"] == answer["request"]["prompt"] == ["a b", "c 🦜"]
    assert [tokens[0]["text"] for tokens in answer["prompt_tokens"]] == ["a", "c"]
    assert answer["healed"] == [" b", "bytes:\\x9c"]
