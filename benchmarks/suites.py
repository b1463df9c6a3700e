"""Which contenders meet on which cases, and the loop that measures them in turn."""

import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from benchmarks import servers
from benchmarks.answers import WrongAnswer
from benchmarks.cases import (
    HIGH_CONCURRENCY,
    SAMPLINGS,
    USUAL_CONCURRENCY,
    WORKLOADS,
    Case,
    plan_case,
)
from benchmarks.contenders import BareContender, Contender
from benchmarks.figures import Figures, Result, figures_of, fingerprint
from benchmarks.servers import Engine

TITLES = {
    "diglot": "Diglot",
    "vllm": "vllm serve (Python)",
    "vllm-rust": "vllm serve (Rust)",
    "bare": "Bare AsyncLLM loop",
    "direct": "Direct",
    "router": "vllm-router",
    "serve": "transformers serve",
    "serve-batching": "transformers serve, batching",
}


@dataclass(frozen=True)
class Suite:
    title: str
    contenders: Mapping[str, Callable[[Any], AbstractContextManager[Contender]]]
    workloads: Sequence[str]
    shared: Callable[[Engine], AbstractContextManager[Any]] = nullcontext
    """Gives what each contender is started with."""
    concurrency: Sequence[int] = (1, USUAL_CONCURRENCY, HIGH_CONCURRENCY)
    samplings: Sequence[str] = SAMPLINGS
    on_vllm: bool = True


SUITES = {
    "vllm": Suite(
        "The `vllm` engine",
        {
            "diglot": servers.diglot,
            "vllm": partial(servers.vllm_serve, rust=False),
            "vllm-rust": partial(servers.vllm_serve, rust=True),
            "bare": servers.bare_loop,
        },
        workloads=tuple(WORKLOADS),
    ),
    "remote": Suite(
        "The `remote` engine",
        {"diglot": servers.diglot_remote, "router": servers.vllm_router, "direct": servers.direct},
        workloads=("completions", "one-token", "saturated"),
        shared=partial(servers.vllm_serve, rust=True),
    ),
    "transformers": Suite(
        "The `transformers` engine",
        {
            "diglot": servers.diglot_transformers,
            "serve": partial(servers.transformers_serve, batching=False),
            "serve-batching": partial(servers.transformers_serve, batching=True),
        },
        workloads=("completions",),
        shared=lambda engine: nullcontext(engine.model),
        concurrency=(1, 8),
        samplings=("greedy",),  # Its peers cannot be told to ignore the end of the text.
        on_vllm=False,
    ),
}


def run_suite(name: str, engine: Engine, options: Namespace) -> Iterator[Result]:
    suite = SUITES[name]
    cases = plan_cases(suite, options)
    entrants = _chosen(list(suite.contenders), options.contenders)
    if not cases or not entrants:
        return
    is_weightless = suite.on_vllm and not engine.real_weights
    # Only the weightless model is sure to give every contender the same text.
    referee = Referee(engine, compares_text=is_weightless)
    # A machine's speed drifts, so contenders alternate by round, if they all fit it at once.
    heats = [entrants] if is_weightless else [[entrant] for entrant in entrants]
    with suite.shared(engine) as shared:
        for heat in heats:
            with ExitStack() as running:
                started = {}
                for entrant in heat:
                    print(f"{name}: starting {TITLES[entrant]}", file=sys.stderr)
                    started[entrant] = running.enter_context(suite.contenders[entrant](shared))
                for case in cases:
                    for entrant, rounds in referee.measure(started, case, options.rounds).items():
                        yield Result(name, entrant, case, rounds)


def plan_cases(suite: Suite, options: Namespace) -> list[Case]:
    levels = options.concurrency or suite.concurrency
    workloads = _chosen(suite.workloads, options.workloads)
    cases = [
        plan_case(workload, sampling, concurrency, options.step_scale)
        if suite.on_vllm
        else Case(workload, sampling, concurrency, tokens=48, requests=concurrency)
        for workload, concurrency, sampling in product(
            workloads, levels, _chosen(suite.samplings, options.sampling)
        )
        if workload != "saturated" or concurrency == max(levels)
    ]
    return [_resized(case, options) for case in cases]


def _chosen(offered: Sequence[str], wanted: Sequence[str] | None) -> list[str]:
    return [name for name in offered if wanted is None or name in wanted]


def _resized(case: Case, options: Namespace) -> Case:
    tokens = options.tokens if options.tokens and case.streams else case.tokens
    requests = max(options.requests or case.requests, case.concurrency)
    return replace(case, tokens=tokens, requests=requests)


class Referee:
    """Gives every contender the same engine step, and holds it to the first one's text."""

    def __init__(self, engine: Engine, compares_text: bool) -> None:
        self._engine = engine
        self._compares_text = compares_text
        self._texts: dict[Case, int] = {}

    def measure(
        self, contenders: Mapping[str, Contender], case: Case, rounds: int
    ) -> dict[str, list[Figures]]:
        figures: dict[str, list[Figures]] = {
            name: []
            for name, contender in contenders.items()
            if case.workload != "chat" or not isinstance(contender, BareContender)
        }
        self._engine.set_step(0)
        warm_up = replace(case, tokens=min(case.tokens, 4), requests=case.concurrency, stagger_ms=0)
        for name in figures:
            contenders[name].run(warm_up)
        self._engine.set_step(case.step_ms)
        for _, name in product(range(rounds), figures):
            figures[name].append(self._round(contenders[name], case))
        return figures

    def _round(self, contender: Contender, case: Case) -> Figures:
        answers, cpu_seconds = contender.run(case)
        text = fingerprint(answers) if self._compares_text else None
        if text is not None and text != self._texts.setdefault(case, text):
            raise WrongAnswer(f"the text differs from that of an earlier round of {case}")
        return figures_of(answers, case, cpu_seconds) | {"memory_mb": contender.memory_mb()}
