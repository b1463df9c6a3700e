import asyncio
import math
import re
from dataclasses import replace

import pytest

from diglot.schemas.request import Constraint
from tests.adapters.engines.conformance import EngineConformance, assert_scores, run
from tests.adapters.engines.transformers.tiny import started
from tests.support.judge import GREEDY, TEST_MODEL, Judge

pytestmark = pytest.mark.engine


@pytest.fixture(scope="module")
async def engine():
    async with started(TEST_MODEL, dtype="float32") as engine:
        yield engine


class TestTransformers(EngineConformance):
    async def unfinished_sequences(self, engine):
        return engine.unfinished

    async def test_a_constraint_ends_with_the_jobs_own_end_id(self, engine, judge, colours):
        sampling = replace(GREEDY, logit_bias={judge.tokenizer.eos_token_id: 100, 7: 50})
        fields = {"constraint": Constraint("regex", "[0-9]{2,3}"), "end_ids": frozenset({7})}
        results = await asyncio.gather(
            run(engine, colours, 8, sampling, **fields),
            run(engine, colours, 8, sampling, min_tokens=6, **fields),
        )
        for result, pattern in zip(results, (r"\d\d", r"\d\d\d"), strict=True):
            assert (result.ids[-1], result.finish) == (7, "end")
            assert re.fullmatch(pattern, judge.decode(result.ids[:-1]))

    async def test_raw_logprobs_come_after_a_constraints_mask(self, engine, judge, colours):
        result = await run(engine, colours, 1, constraint=Constraint("regex", "[ab]"), logprobs=3)
        (_, top), *_ = result.scores
        assert sum(math.exp(logprob) for _, logprob in top) == pytest.approx(1)


async def test_gpt_neo_gives_its_top_tokens_at_every_step():
    judge = Judge("EleutherAI/gpt-neo-125m")
    prompt = judge.encode("You are now a")
    async with started(judge.model_name, dtype="float32") as engine:
        result = await run(engine, prompt, 4, logprobs=50)
    assert_scores(result.scores, result.ids, judge.processed(prompt, result.ids, GREEDY), 50)
    top = [(judge.decode([id_]), round(math.exp(value), 3)) for id_, value in result.scores[0][1]]
    assert top[:3] == [(" member", 0.065), (" new", 0.037), (" part", 0.036)]
