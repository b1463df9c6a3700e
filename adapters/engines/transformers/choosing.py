"""From a pass's logits to each run's next token and its logprobs."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from diglot.adapters.engines.sampling import History, apply_sampling
from diglot.adapters.engines.transformers.run import Run
from diglot.schemas.engine import LogprobsMode, Score


def choose(
    logits: Tensor, runs: Sequence[Run], mode: LogprobsMode
) -> list[tuple[int, Score | None]]:
    """Leaves the [runs, vocab] logits as they are, so a failed batch can be tried run by run."""
    raw = logits.clone()
    for row, run in zip(raw, runs, strict=True):
        if run.constraint is not None:
            run.constraint.apply(row, run.output_ids)
    rows = [run.sampling for run in runs]
    processed = apply_sampling(_without_early_ends(raw, runs), rows, _history(runs, raw.device))
    tokens = [_draw(row, run) for row, run in zip(processed, runs, strict=True)]
    reported = raw if mode == "raw" else processed
    return [
        (int(token), _score_if_asked(row, token, run.job.logprobs))
        for row, token, run in zip(reported, tokens, runs, strict=True)
    ]


def score(logits: Tensor, ids: Tensor, count: int) -> list[Score]:
    """Each id's logprob in its row of logits, with that row's `count` likeliest."""
    logprobs = logits.log_softmax(1)
    chosen = logprobs.gather(1, ids[:, None])[:, 0].tolist()
    values, indices = logprobs.topk(min(count, logits.shape[1]))
    tops = zip(indices.tolist(), values.tolist(), strict=True)
    return [
        (logprob, list(zip(*top, strict=True))) for logprob, top in zip(chosen, tops, strict=True)
    ]


def _score_if_asked(logits: Tensor, token: Tensor, count: int | None) -> Score | None:
    return None if count is None else score(logits[None], token[None], count)[0]


def _without_early_ends(logits: Tensor, runs: Sequence[Run]) -> Tensor:
    early = [place for place, run in enumerate(runs) if len(run.output_ids) < run.job.min_tokens]
    masked = logits.clone() if early else logits
    for place in early:
        masked[place, [id_ for id_ in runs[place].job.end_ids if id_ < logits.shape[1]]] = -math.inf
        # A finished constraint allows nothing but the end, and it outranks the minimum length.
        if masked[place].amax() == -math.inf:
            masked[place] = logits[place]
    return masked


def _history(runs: Sequence[Run], device: torch.device) -> History | None:
    if not any(run.sampling.needs_history for run in runs):
        return None
    return History.from_host([(run.job.prompt_ids, run.output_ids) for run in runs], device)


def _draw(logits: Tensor, run: Run) -> Tensor:
    if run.job.sampling.temperature == 0:
        return logits.argmax()
    # Gumbel noise: rounding that depends on the batch can then swap only two near winners,
    # where a search of the cumulative sum would land on another token all through the tail.
    uniform = torch.rand(logits.shape, generator=run.generator, device=logits.device)
    noise = uniform.clamp_(min=torch.finfo(uniform.dtype).tiny).log_().neg_().log_()
    return (logits - logits.amax()).sub_(noise).argmax()
