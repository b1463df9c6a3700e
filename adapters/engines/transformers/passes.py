"""The two kinds of model pass: a chunk of one prompt, and a token for each run of a batch."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from diglot.adapters.engines.transformers.cache import CacheRow, merge
from diglot.adapters.engines.transformers.choosing import score
from diglot.adapters.engines.transformers.model import Model
from diglot.adapters.engines.transformers.run import Run
from diglot.schemas.engine import Score

_FREE_PADDING = 2048


class Seat(NamedTuple):
    """Where a run's past tokens are."""

    run: Run
    cache: Any
    row: int


class Reading:
    """A prompt on its way into a cache, for all the runs that begin with it."""

    def __init__(self, run: Run) -> None:
        self.runs = [run]
        self.past = 0
        self._ids = run.ids
        self._cache: Any = None
        self._top_count = _prompt_logprobs(run)
        self._scores: list[Score] = []

    def serves(self, run: Run) -> bool:
        return _prompt_logprobs(run) in (None, self._top_count) and run.ids == self._ids

    def advance(self, model: Model) -> Tensor | None:
        """Read a chunk. The last one gives the [vocab] logits that follow the prompt."""
        chunk = self._ids[self.past : self.past + model.readable(self.past)]
        keep_all = self._top_count is not None
        logits, self._cache = model.forward([chunk], [self.past], self._cache, keep_all=keep_all)
        next_ids = self._ids[self.past + 1 : self.past + 1 + len(chunk)]
        if self._top_count is not None and next_ids:
            targets = torch.tensor(next_ids, device=logits.device)
            self._scores += score(logits[0, : len(next_ids)], targets, self._top_count)
        self.past += len(chunk)
        if self.past < len(self._ids):
            return None
        for run in self.runs:
            if _prompt_logprobs(run) is not None:
                run.prompt_scores = self._scores
        return logits[0, -1]

    def batches(self) -> list["Batch"]:
        """A batch of one for each run that goes on."""
        runs = [run for run in self.runs if not run.over]
        return [
            Batch([run], deepcopy(self._cache) if i else self._cache) for i, run in enumerate(runs)
        ]


def _prompt_logprobs(run: Run) -> int | None:
    return None if run.output_ids else run.job.prompt_logprobs


@dataclass(slots=True)
class Batch:
    """Runs that share each pass, one for each row of the cache."""

    runs: list[Run]
    cache: Any

    @classmethod
    def of(cls, seats: Sequence[Seat]) -> "Batch":
        rows = [CacheRow(seat.cache, seat.row, seat.run.past) for seat in seats]
        return cls([seat.run for seat in seats], merge(rows))

    def seats(self) -> list[Seat]:
        return [Seat(run, self.cache, row) for row, run in enumerate(self.runs) if not run.over]

    def advance(self, model: Model) -> Tensor:
        """The [runs, vocab] logits that follow each run's newest token."""
        if model.must_reread(self.runs[0].past):
            logits, self.cache = model.forward([self.runs[0].ids], [0], None)
        else:
            newest = [run.output_ids[-1:] for run in self.runs]
            logits, self.cache = model.forward(newest, [run.past for run in self.runs], self.cache)
        return logits[:, 0]


def group_by_length(seats: Sequence[Seat]) -> Iterator[list[Seat]]:
    """Split the runs so that a long one cannot fill memory and time with the others' padding."""
    yield from ([seat] for seat in seats if seat.run.alone)
    group: list[Seat] = []
    tokens = 0
    for seat in sorted((s for s in seats if not s.run.alone), key=lambda s: -s.run.past):
        tokens += seat.run.past
        if group and (len(group) + 1) * group[0].run.past > 2 * tokens + _FREE_PADDING:
            yield group
            group, tokens = [], seat.run.past
        group.append(seat)
    if group:
        yield group
