"""Code that names a model and no URL, moved here by `HF_INFERENCE_ENDPOINT` alone."""

import json

import pytest
from huggingface_hub import InferenceClient, __version__, constants

from tests.clients.samples import GREEDY, HI, MODEL, SERIES


@pytest.fixture
def client(url):
    assert (__version__, constants.INFERENCE_ENDPOINT) == ("0.27.0", url)
    return InferenceClient(MODEL, timeout=120)


def test_a_model_id_generates_and_chats(client):
    assert client.text_generation(SERIES, max_new_tokens=3) == "".join(GREEDY)
    assert client.chat_completion(HI, max_tokens=2, temperature=0).usage.completion_tokens == 2


def test_a_model_id_has_a_status_and_info(client):
    status = client.get_model_status()
    assert (status.loaded, status.framework) == (True, "text-generation-inference")
    assert client.get_endpoint_info()["model_id"] == MODEL


def test_a_raw_post_with_the_apis_own_fields(client):
    body = {
        "inputs": [SERIES, SERIES + GREEDY[0]],
        "parameters": {"max_new_tokens": 1, "num_return_sequences": 2, "max_time": 60},
        "options": {"use_cache": True, "wait_for_model": True},
    }
    assert json.loads(client.post(json=body)) == [
        [{"generated_text": SERIES + " g"}] * 2,
        [{"generated_text": SERIES + " g h"}] * 2,
    ]
