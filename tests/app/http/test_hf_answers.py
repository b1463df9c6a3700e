"""The shapes of TGI's and the Inference API's answers. Logprobs follow `score_of`."""

import pytest

from tests.support.scripted import SMOL, score_of
from tests.support.server import warnings_of

CAT_ID = 2644
CAT = {"id": CAT_ID, "text": " cat", "logprob": score_of(CAT_ID, 0)[0], "special": False}
END = {"id": 2, "text": "<|im_end|>", "logprob": score_of(2, 0)[0], "special": True}


def stream(server, inputs="Hi", **parameters):
    return server.stream("/generate_stream", {"inputs": inputs, "parameters": parameters})


def test_details_have_every_token_and_the_text_has_no_special_one(server):
    server.engine.say(" cat")
    assert server.generate("Hi", details=True) == {
        "generated_text": " cat",
        "details": {
            "finish_reason": "eos_token",
            "generated_tokens": 2,
            "seed": None,
            "prefill": [],
            "tokens": [CAT, END],
        },
    }


def test_the_prefill_implies_details_and_its_first_token_has_no_logprob(server):
    details = server.generate(" cat cat", decoder_input_details=True, max_new_tokens=1)["details"]
    assert details["prefill"] == [
        {"id": CAT_ID, "text": " cat", "logprob": None},
        {"id": CAT_ID, "text": " cat", "logprob": CAT["logprob"]},
    ]


def test_the_prefill_has_alternatives_only_with_echo(server):
    fields = {"top_n_tokens": 1, "max_new_tokens": 1}
    echoed = server.generate(" cat cat", echo=True, **fields)["details"]["prefill"]
    plain = server.generate(" cat cat", decoder_input_details=True, **fields)["details"]["prefill"]
    assert echoed[1].pop("top_tokens") == [CAT]
    assert echoed == plain


def test_top_tokens_are_a_list_for_each_token(server):
    server.engine.say(" cat")
    top_tokens = server.generate("Hi", top_n_tokens=2)["details"]["top_tokens"]
    assert [(len(top), top[0]) for top in top_tokens] == [(2, CAT), (2, END)]
    assert [event["top_tokens"] for event in stream(server, top_n_tokens=2)] == top_tokens
    assert server.generate("Hi", top_n_tokens=0) == {"generated_text": " cat"}


@pytest.mark.parametrize(
    ("parameters", "text", "reason"),
    [
        ({"max_new_tokens": 1}, " cat", "length"),
        ({"max_time": 1e-9}, " cat", "length"),
        ({"stop": ["t do"]}, " cat do", "stop_sequence"),
        ({"max_new_tokens": 3}, " cat dog", "eos_token"),
    ],
)
def test_finish_reasons(server, parameters, text, reason):
    server.engine.say(" cat dog")
    last = stream(server, details=True, **parameters)[-1]
    for answer in (server.generate("Hi", details=True, **parameters), last):
        assert (answer["generated_text"], answer["details"]["finish_reason"]) == (text, reason)


def test_best_of_lists_only_the_losers_each_with_its_seed(server):
    sampled = {"do_sample": True, "max_new_tokens": 2, "details": True, "return_full_text": True}
    answer = server.generate("Hi", best_of=3, seed=5, **sampled)
    losers = answer["details"].pop("best_of_sequences")
    assert {run["seed"] for run in (answer["details"], *losers)} == {5, 6, 7}
    for loser in losers:
        alone = server.generate("Hi", seed=loser["seed"], **sampled)
        assert loser == {"generated_text": alone["generated_text"], **alone["details"]}


@pytest.mark.parametrize("tokens_per_step", [1, 3])
def test_a_stream_has_one_event_a_token_and_the_last_has_the_rest(server, tokens_per_step):
    server.engine.say(" cat cat")
    server.engine.tokens_per_step = tokens_per_step
    details = {"finish_reason": "eos_token", "generated_tokens": 3, "seed": 4, "input_length": 1}
    assert stream(server, details=True, do_sample=True, seed=4) == [
        {"index": 1, "token": CAT, "generated_text": None, "details": None},
        {"index": 2, "token": CAT, "generated_text": None, "details": None},
        {"index": 3, "token": END, "generated_text": " cat cat", "details": details},
    ]


@pytest.mark.parametrize("name", ["return_full_text", "echo"])
def test_in_a_stream_the_prompt_is_only_in_the_final_text(server, name):
    server.engine.say(" cat")
    first, last = stream(server, **{name: True})
    assert (first["token"], last["generated_text"], last["details"]) == (CAT, "Hi cat", None)


def test_what_may_begin_a_stop_string_is_not_held_back(server):
    server.engine.say(" cat")
    assert [event["token"] for event in stream(server, stop=[" cat dog"])] == [CAT, END]


def test_text_that_the_end_of_text_releases_is_not_marked_special(server):
    server.engine.say(" cat")
    events = stream(server, stop=[" cat dog"], include_stop_str_in_output=False)
    assert "".join(e["token"]["text"] for e in events if not e["token"]["special"]) == " cat"


def test_an_unfinished_character_comes_with_its_last_token(server):
    server.engine.say("🦩", end=False)
    *unfinished, last = [event["token"]["text"] for event in stream(server)]
    assert (set(unfinished), last) == ({""}, "🦩")


def test_return_sequences_are_a_flat_list_and_a_list_of_inputs_nests(server):
    server.engine.say("!")
    a, b = {"generated_text": "a!"}, {"generated_text": "b!"}
    twice = {"parameters": {"num_return_sequences": 2}}
    assert server.ok(f"/models/{SMOL}", {"inputs": "a", **twice}) == [a, a]
    assert server.ok(f"/models/{SMOL}", {"inputs": ["a", "b"], **twice}) == [[a, a], [b, b]]
    assert server.ok(f"/models/{SMOL}", {"inputs": ["a"]}) == [[a]]


def test_options_pass_and_nothing_is_cached(server):
    body = {
        "inputs": "Hi",
        "parameters": {"do_sample": True, "max_new_tokens": 1},
        "options": {"use_cache": True, "wait_for_model": True, "use_gpu": False},
    }
    for _ in range(2):
        assert warnings_of(server.post("/", body, headers={"x-use-cache": "true"})) == []
    assert len(server.engine.jobs) == 2


def test_a_huge_length_passes_if_1024_tokens_fit(server):
    server.engine.say(" cat")

    def post(prompt_tokens):
        body = {"inputs": " cat" * prompt_tokens, "parameters": {"max_new_tokens": 10**6}}
        return server.post("/generate", body)

    assert "length_capped" in [warning["code"] for warning in warnings_of(post(1024))]
    assert post(1025).status_code == 422


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"inputs": ""}, "`inputs` cannot be empty"),
        ({"parameters": {"best_of": 2}}, "you must use sampling when `best_of` is > 1"),
        (
            {"parameters": {"stop": ["a"] * 65}},
            "`stop` supports up to 64 stop sequences. Given: 65",
        ),
        ({"inputs": " cat" * 2048}, "`inputs` must have less than 2048 tokens. Given: 2048"),
    ],
)
def test_tgis_own_messages_are_kept(server, body, message):
    response = server.post("/generate", {"inputs": "Hi"} | body)
    assert response.status_code == 422
    assert response.json()["error"].startswith(f"Input validation error: {message}")
