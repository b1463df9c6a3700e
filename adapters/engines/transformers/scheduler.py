"""Continuous batching: runs join and leave between passes, and one's failure spares the rest."""

import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeAlias

from torch import Tensor

from diglot.adapters.engines.sampling import rows_per_chunk
from diglot.adapters.engines.transformers.choosing import choose
from diglot.adapters.engines.transformers.model import Model
from diglot.adapters.engines.transformers.passes import Batch, Reading, group_by_length
from diglot.adapters.engines.transformers.run import Run
from diglot.schemas.engine import LogprobsMode, Step
from diglot.schemas.errors import DiglotError, GenerationFailed

logger = logging.getLogger(__name__)

News: TypeAlias = Sequence[tuple[Run, Step | DiglotError]]

_MOST_READS_A_TURN = 8


class Scheduler:
    """Belongs to the model's thread."""

    def __init__(self, model: Model, mode: LogprobsMode, publish: Callable[[News], None]) -> None:
        self._model = model
        self._mode = mode
        self._publish = publish
        self._readings: deque[Reading] = deque()
        self._batches: list[Batch] = []

    @property
    def unfinished(self) -> int:
        """How many runs it still holds."""
        return sum(len(r.runs) for r in self._readings) + sum(len(b.runs) for b in self._batches)

    def admit(self, run: Run) -> None:
        shared = next((reading for reading in self._readings if reading.serves(run)), None)
        if shared is None:
            self._readings.append(Reading(run))
        else:
            shared.runs.append(run)

    def take_turn(self) -> None:
        """Read about a chunk of waiting prompts, then make a token for every run under way."""
        budget = self._model.chunk_size
        while self._readings and budget > 0:
            tokens = self._read(self._readings.popleft())
            budget -= max(tokens, self._model.chunk_size // _MOST_READS_A_TURN)
        self._regroup()
        self._batches = [batch for batch in self._batches if self._advance(batch)]

    def _read(self, reading: Reading) -> int:
        reading.runs = [run for run in reading.runs if not run.over]
        if not reading.runs:
            return 0
        start = reading.past
        try:
            logits = reading.advance(self._model)
            if logits is None:
                self._readings.append(reading)
            else:
                self._choose(logits.expand(len(reading.runs), -1), reading.runs)
                self._batches += reading.batches()
        except Exception as error:
            self._fail(reading.runs, error)
        return reading.past - start

    def _regroup(self) -> None:
        """Drop the runs that are over and merge the rest. Only a batch that changes is copied."""
        seats = [seat for batch in self._batches for seat in batch.seats()]
        unchanged = {frozenset(batch.runs): batch for batch in self._batches}
        self._batches = []
        for group in group_by_length(seats):
            runs = [seat.run for seat in group]
            try:
                self._batches.append(unchanged.get(frozenset(runs)) or Batch.of(group))
            except Exception as error:
                self._separate(runs, error)

    def _advance(self, batch: Batch) -> bool:
        """Whether the batch is still usable."""
        try:
            logits = batch.advance(self._model)
        except Exception as error:
            self._separate(batch.runs, error)
            return False
        self._choose(logits, batch.runs)
        return True

    def _choose(self, logits: Tensor, runs: Sequence[Run]) -> None:
        size = rows_per_chunk(logits.shape[1], max(run.past for run in runs))
        for start in range(0, len(runs), size):
            self._choose_together(logits[start : start + size], runs[start : start + size])

    def _choose_together(self, logits: Tensor, runs: Sequence[Run]) -> None:
        try:
            choices = zip(runs, choose(logits, runs, self._mode), strict=True)
        except Exception as error:
            if len(runs) == 1:
                self._fail(runs, error)
                return
            for row, run in zip(logits, runs, strict=True):
                self._choose_together(row[None], [run])
        else:
            self._publish([(run, run.append(*choice)) for run, choice in choices])

    def _separate(self, runs: Sequence[Run], error: Exception) -> None:
        """A shared pass failed and its cache is spoilt: each run is read again, and goes alone."""
        if len(runs) == 1:
            self._fail(runs, error)
            return
        logger.warning("A batch of %d failed and is split up: %s", len(runs), error)
        for run in runs:
            run.alone = True
            self._readings.append(Reading(run))

    def _fail(self, runs: Sequence[Run], error: Exception) -> None:
        if not isinstance(error, DiglotError):
            logger.error("Generation failed", exc_info=error)
            self._model.check_device()
            error = GenerationFailed(f"The model failed with {type(error).__name__}")
        self._publish([(run, error) for run in runs if not run.over])
        for run in runs:
            run.over = True
