import pytest

from tests.support.server import HI

MILLISECONDS = ("total-time", "validation-time", "queue-time", "inference-time", "time-per-token")
BODIES = {
    "/generate": {"inputs": "Héllo", "parameters": {"max_new_tokens": 3}},
    "/v1/completions": {"prompt": "Héllo", "max_tokens": 3},
    "/v1/chat/completions": {"messages": HI, "max_tokens": 3},
}


@pytest.mark.parametrize("path", BODIES)
def test_a_whole_answer_has_tgis_counts_and_times(server, path):
    server.engine.seconds_per_step = 0.01
    headers = server.post(path, BODIES[path]).headers
    assert headers["content-type"] == "application/json"
    assert headers["x-compute-type"] == "scripted"
    assert int(headers["x-prompt-tokens"]) == len(server.engine.jobs[-1].prompt_ids)
    assert headers["x-generated-tokens"] == "3"
    total, validation, queue, inference, per_token = (int(headers[f"x-{n}"]) for n in MILLISECONDS)
    assert 0 <= total - validation - queue - inference <= 3  # Each is rounded down.
    assert queue > 0
    assert 0 < per_token < inference
    assert float(headers["x-compute-time"]) * 1000 == pytest.approx(total, abs=1.01)


def test_counts_are_summed_over_prompts_and_choices(server):
    body = {"prompt": ["Héllo", " cat"], "n": 2, "max_tokens": 3}
    response = server.post("/v1/completions", body)
    assert response.headers["x-compute-characters"] == "9"
    assert response.headers["x-generated-tokens"] == "12"
    assert int(response.headers["x-prompt-tokens"]) == response.json()["usage"]["prompt_tokens"]


@pytest.mark.parametrize("path", BODIES)
def test_a_stream_tells_proxies_not_to_buffer(server, path):
    headers = server.post(path, BODIES[path] | {"stream": True}).headers
    assert headers["content-type"].startswith("text/event-stream")
    assert headers["x-accel-buffering"] == "no"
    assert headers["x-compute-type"] == "scripted"
    assert int(headers["x-compute-characters"]) >= len("Héllo")
    assert "x-total-time" not in headers


@pytest.mark.parametrize("stream", [False, True])
def test_only_a_sampled_answer_has_a_seed(server, stream):
    def seed(**fields):
        response = server.post("/v1/completions", {"prompt": "Hi", "stream": stream, **fields})
        return response.headers.get("x-diglot-seed")

    assert seed() == str(server.engine.jobs[-1].seed)
    assert seed(seed=2**64 - 1) == str(2**64 - 1)
    assert seed(seed=7, temperature=0) is None
