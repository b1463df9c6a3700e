"""A server that is running, and how a round of a case is measured on it."""

import ctypes
import gc
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import httpx
import psutil
import uvloop

from benchmarks.answers import Answer, read_answer
from benchmarks.cases import Case, openai_request
from benchmarks.load import encode_request, send_all


@dataclass
class Contender:
    url: str
    front_end: psutil.Process
    """The process that speaks to clients. vLLM's engine core is another, and is not counted."""
    model: str
    request: Callable[[Case, int, str], tuple[str, dict[str, Any]]] = openai_request

    def run(self, case: Case) -> tuple[list[Answer], float]:
        """The answers, and the front end's CPU seconds."""
        requests = [
            encode_request(self.url, *self.request(case, number, self.model))
            for number in range(case.requests)
        ]
        gc.disable()  # A pause in the client would pass for the server's.
        try:
            started = cpu_seconds(self.front_end.pid)
            recordings = uvloop.run(send_all(self.url, requests, case.concurrency, case.stagger_ms))
        finally:
            gc.enable()
        # Read after the parsing, so that what a server does once it has answered counts too.
        answers = [read_answer(recording, case) for recording in recordings]
        return answers, cpu_seconds(self.front_end.pid) - started

    def memory_mb(self) -> float:
        return float(self.front_end.memory_info().rss / 1e6)


class BareContender(Contender):
    def run(self, case: Case) -> tuple[list[Answer], float]:
        response = httpx.post(f"{self.url}/round", json=asdict(case), timeout=300, trust_env=False)
        report = response.raise_for_status().json()
        return [Answer(**answer) for answer in report["answers"]], report["cpu_seconds"]


def cpu_seconds(pid: int) -> float:
    """User and system time of all its threads. /proc, and so psutil, counts in 10 ms ticks."""
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(pid)
    return time.clock_gettime(clock.value)
