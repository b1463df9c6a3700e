"""Model names, in the body and in the path."""

import pytest

from tests.support.scripted import SMOL
from tests.support.server import HI, scripted_server

TEXT = {"inputs": "Hi", "parameters": {"max_new_tokens": 1}}


@pytest.mark.parametrize("model", [None, "", "tgi", "dummy", SMOL])
def test_placeholders_mean_the_model_which_answers_under_its_name(server, model):
    assert server.chat(model=model, max_tokens=1)["model"] == SMOL
    assert server.engine.jobs[-1].adapter_id is None


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"model": "gpt-4", "messages": HI}),
        ("/v1/completions", {"model": "gpt-4", "prompt": "Hi"}),
        ("/", TEXT | {"model": "gpt-4"}),
        ("/models/gpt-4", TEXT),
        ("/models/gpt-4/v1/chat/completions", {"messages": HI}),
        ("/tokenize", {"model": "gpt-4", "prompt": "Hi"}),
        ("/detokenize", {"model": "gpt-4", "tokens": [1]}),
        ("/v1/models/gpt-4", None),
        ("/models/gpt-4/info", None),
        ("/status/gpt-4", None),
    ],
)
def test_an_unknown_model_gets_a_404_that_lists_the_real_ones(server, path, body):
    response = server.post(path, body) if body else server.http.get(path)
    assert response.status_code == 404
    assert f"'gpt-4' is not served here. Served: {SMOL}, poet, org/coder" in response.text
    assert not server.engine.jobs


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/models/org/coder", TEXT),
        ("/models/org/coder/v1/chat/completions", {"model": "tgi", "messages": HI}),
        ("/models/org/coder/v1/completions", {"model": "org/coder", "prompt": "Hi"}),
        (f"/models/{SMOL}/v1/completions", {"model": "org/coder", "prompt": "Hi"}),
        ("/generate", {"inputs": "Hi", "parameters": {"adapter_id": "org/coder"}}),
    ],
)
def test_an_adapter_is_picked_by_path_model_or_id(server, path, body):
    server.engine.say("")
    server.ok(path, body)
    assert server.engine.jobs[-1].adapter_id == "org/coder"


@pytest.mark.parametrize("field", ["model", "adapter_id"])
def test_two_adapters_in_one_request_are_refused(server, field):
    response = server.post("/models/poet/v1/completions", {"prompt": "Hi", field: "org/coder"})
    assert response.status_code == 400
    assert f"`{field}`" in response.json()["error"]["message"]


def test_served_names_replace_the_models_own():
    with scripted_server(served_model_name=("small", "/data/my model/")) as server:
        client = server.openai()
        names = [model.id for model in client.models.list()]
        assert names == ["small", "/data/my model/"]
        for name in names:
            assert client.models.retrieve(name).id == name
            assert server.complete("Hi", model=name)["model"] == "small"
        assert server.http.get("/info").json()["model_id"] == "small"
        assert server.post("/v1/completions", {"prompt": "Hi", "model": SMOL}).status_code == 404
