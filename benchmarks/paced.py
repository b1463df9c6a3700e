"""The weightless executor, with a step that can change while the engine runs."""

import os
from typing import Any

from tests.support.weightless.executor import WeightlessExecutor


class PacedExecutor(WeightlessExecutor):
    """Reads the step, in milliseconds, from the file that BENCH_STEP_FILE names."""

    def _init_executor(self) -> None:
        super()._init_executor()
        self._step_file = os.open(os.environ["BENCH_STEP_FILE"], os.O_RDONLY)

    def execute_model(self, *args: Any, **kwargs: Any) -> Any:
        self.step_seconds = float(os.pread(self._step_file, 32, 0) or 0) / 1000
        return super().execute_model(*args, **kwargs)
