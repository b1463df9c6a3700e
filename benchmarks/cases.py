"""What is asked of a contender: the workloads, and the load that each is sent at."""

from dataclasses import dataclass
from typing import Any

# A model that is asked to go on from here does not stop soon, and no two requests are the same.
_PROMPT = (
    "Chapter {number}. The ferry left the harbour before dawn, and by noon the island was a "
    "thin grey line behind us. There were many things that I had not told the captain, and the"
)
_SAMPLING = {"greedy": {"temperature": 0}, "sampled": {"temperature": 0.8, "top_p": 0.95}}
_TOKENS_IN_A_STREAM = 128
_TOKENS_IN_A_SHORT_STREAM = 32
_SHORTEST_STEP_MS = 2.0
_SATURATING_STEP_MS = 5.0

SAMPLINGS = tuple(_SAMPLING)
USUAL_CONCURRENCY = 64
HIGH_CONCURRENCY = 256


@dataclass(frozen=True, slots=True)
class Workload:
    title: str
    allowance_ms: float
    """The engine's step lasts this long for each client, which the slowest front end needs."""
    logprobs: int | None = None


WORKLOADS = {
    "completions": Workload("Completions", 0.16),
    "hf": Workload("HF stream", 0.25, logprobs=0),
    "chat": Workload("Chat", 0.2),
    "logprobs": Workload("5 logprobs", 0.35, logprobs=5),
    "one-token": Workload("One-token requests", 0),
    "saturated": Workload("Saturated completions", 0),
}


@dataclass(frozen=True, slots=True)
class Case:
    workload: str
    sampling: str
    concurrency: int
    tokens: int
    """In each answer."""
    requests: int
    step_ms: float = 0
    stagger_ms: float = 0
    """Between the clients' first requests, so that a burst of them does not hold up the streams."""

    @property
    def streams(self) -> bool:
        return self.workload != "one-token"

    @property
    def logprobs(self) -> int | None:
        return WORKLOADS[self.workload].logprobs

    @property
    def sampling_values(self) -> dict[str, Any]:
        return dict(_SAMPLING[self.sampling])


def plan_case(workload: str, sampling: str, concurrency: int, step_scale: float = 1) -> Case:
    """A load that takes a few seconds at most, and is the same for every contender."""
    name = workload, sampling, concurrency
    if workload == "one-token":
        return Case(*name, tokens=1, requests=100 if concurrency == 1 else max(512, concurrency))
    if workload == "saturated":
        return Case(*name, _TOKENS_IN_A_STREAM, concurrency, _SATURATING_STEP_MS)
    step_ms = step_scale * max(_SHORTEST_STEP_MS, concurrency * WORKLOADS[workload].allowance_ms)
    is_short = concurrency == 1 or concurrency >= HIGH_CONCURRENCY
    tokens = _TOKENS_IN_A_SHORT_STREAM if is_short else _TOKENS_IN_A_STREAM
    return Case(*name, tokens, max(12, concurrency), round(step_ms, 1), 2 * step_scale)


def prompt(number: int) -> str:
    return _PROMPT.format(number=number)


def openai_request(case: Case, number: int, model: str) -> tuple[str, dict[str, Any]]:
    body = {"model": model, "max_tokens": case.tokens, "ignore_eos": True, **case.sampling_values}
    if case.streams:
        body |= {"stream": True, "stream_options": {"include_usage": True}}
    if case.logprobs is not None:
        body["logprobs"] = case.logprobs
    if case.workload == "chat":
        messages = [{"role": "user", "content": prompt(number)}]
        return "/v1/chat/completions", body | {"messages": messages}
    return "/v1/completions", body | {"prompt": prompt(number)}


def diglot_request(case: Case, number: int, model: str) -> tuple[str, dict[str, Any]]:
    """An HF event always holds its token's logprob, so the peers are asked for `logprobs: 0`."""
    if case.workload != "hf":
        return openai_request(case, number, model)
    parameters = {"max_new_tokens": case.tokens, "ignore_eos": True, "details": True}
    return "/generate_stream", {
        "inputs": prompt(number),
        "parameters": parameters | case.sampling_values,
    }


def plain_request(case: Case, number: int, model: str) -> tuple[str, dict[str, Any]]:
    """For `transformers serve`, which refuses `ignore_eos`."""
    path, body = openai_request(case, number, model)
    del body["ignore_eos"]
    return path, body
