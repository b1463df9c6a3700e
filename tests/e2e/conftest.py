"""`diglot serve` on each real engine, started once for all the tests of this folder."""

import pytest

from tests.adapters.engines.vllm.adapter import build_adapter
from tests.support.judge import TEST_MODEL, Judge
from tests.support.server import served
from tests.support.vllm import CPU_ARGS, cpu_environment, require_cpu_build

COMMON = (TEST_MODEL, "--dtype", "float32", "--max-total-tokens", 1024, "--grpc-port", 0)


@pytest.fixture(scope="package")
def transformers_server():
    with served(*COMMON, "--engine", "transformers") as client:
        yield client


@pytest.fixture(scope="package")
def vllm_server(tmp_path_factory):
    require_cpu_build()
    folder = tmp_path_factory.mktemp("adapter")
    build_adapter(folder, TEST_MODEL)
    flags = ("--engine", "vllm", "--lora-adapters", f"odd={folder}", "--", *CPU_ARGS)
    with served(*COMMON, *flags, env=cpu_environment(), seconds=600) as client:
        yield client


@pytest.fixture(scope="package", params=["transformers", "vllm"])
def server(request):
    return request.getfixturevalue(f"{request.param}_server")


@pytest.fixture(scope="package")
def judge():
    return Judge()
