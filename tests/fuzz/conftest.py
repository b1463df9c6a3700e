import pytest

from tests.support.grpc import GrpcClient
from tests.support.scripted import SMOL
from tests.support.server import served, wait_until
from tests.support.vllm import CPU_ARGS, cpu_environment, require_cpu_build
from tests.support.watching import samples_of

CONTEXT = 48


def save_small_model(folder):
    """One random layer under SmolLM2's tokenizer: vLLM's own sampler, at little cost."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, set_seed

    set_seed(0)
    sizes = {"hidden_size": 64, "head_dim": 64, "intermediate_size": 64, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 1, "num_key_value_heads": 1}
    config = AutoConfig.from_pretrained(SMOL, initializer_range=0.5, **sizes, **heads)
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    AutoTokenizer.from_pretrained(SMOL).save_pretrained(folder)


@pytest.fixture(scope="session")
def small_vllm(tmp_path_factory):
    require_cpu_build()
    folder = tmp_path_factory.mktemp("model")
    save_small_model(folder)
    flags = ["--engine=vllm", "--dtype=float32", f"--max-total-tokens={CONTEXT}", "--grpc-port=0"]
    # Few sequences a request keep the run short.
    flags += ["--max-client-batch-size=8", "--", *CPU_ARGS]
    with (
        served(folder, *flags, env=cpu_environment() | {"OMP_NUM_THREADS": "1"}) as server,
        GrpcClient(server.grpc_address) as server.grpc,
    ):
        server.scrape = lambda: samples_of(server.http.get("/metrics").text)
        yield server


@pytest.fixture
def target(small_vllm):
    """A real vLLM that must come through the test unharmed, and answer as it did before."""
    server = small_vllm
    before = server.generate("The sky is", max_new_tokens=8)
    yield server
    assert server.generate("The sky is", max_new_tokens=8) == before
    wait_until(lambda: server.scrape()["diglot_sequences_in_flight"] == 0)
    # A failed generation is a 424 on some routes, and an event after a 200 in streams.
    for kind in ("generation", "incomplete", "overloaded"):
        assert server.scrape()[f"tgi_request_failure{{err={kind}}}"] == 0, server.log()[-4000:]
    assert "Traceback" not in server.log().partition("is ready at")[2], server.log()[-4000:]
