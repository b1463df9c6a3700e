"""The conformance suite on whatever device is here, for `make check-gpu`."""

import os
import shlex

import pytest

from diglot.adapters.engines import transformers, vllm
from diglot.schemas.engine import EngineOptions
from tests.adapters.engines.conformance import EngineConformance
from tests.support.judge import TEST_MODEL

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module", params=[vllm, transformers], ids=["vllm", "transformers"])
async def engine(request):
    arguments = shlex.split(os.environ.get("DIGLOT_VLLM_ARGS", "")) if request.param is vllm else ()
    options = EngineOptions(
        model=TEST_MODEL, dtype="float32", max_total_tokens=1024, vllm_args=tuple(arguments)
    )
    engine = await request.param.start(options)
    yield engine
    await engine.close()


class TestEngine(EngineConformance):
    pass
