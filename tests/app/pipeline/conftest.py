import pytest

from diglot.app.gateway import build_gateway
from diglot.app.settings import Settings
from diglot.schemas.request import CompletionRequest
from tests.support.scripted import SMOL, ScriptedEngine, text_model
from tests.support.small_tokenizers import save_sentencepiece


class Bench:
    """The pipeline on a scripted engine, with no server."""

    def __init__(self, model=SMOL, abilities=None, **settings):
        self.engine = ScriptedEngine(**abilities or {})
        loaded = text_model(model, fim_template=settings.get("fim_template"))
        self.tokenizer = loaded.tokenizer
        self.pipeline = build_gateway(Settings(**settings), self.engine, loaded).pipeline

    async def run(self, prompt="Hi", **fields):
        """The choices. `usage` and `notices` are then those of this request."""
        fields = {"max_new_tokens": 3, "best_of": fields.get("n", 1)} | fields
        generation = await self.pipeline.start(CompletionRequest(prompt=prompt, **fields))
        self.usage, self.notices = generation.usage, generation.plan.notices
        try:
            return await generation.choices()
        finally:
            generation.close()

    async def job(self, prompt="Hi", **fields):
        """What the engine is asked for."""
        await self.run(prompt, **fields)
        return self.engine.jobs[-1]


@pytest.fixture
def new_bench():
    return Bench


@pytest.fixture
def bench():
    return Bench()


@pytest.fixture(scope="session")
def sentencepiece(tmp_path_factory):
    return save_sentencepiece(tmp_path_factory.mktemp("sentencepiece"))
