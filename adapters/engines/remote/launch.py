"""Meets the upstreams, settles what they can do, and starts watching them."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AsyncExitStack
from typing import TypeVar

from diglot.adapters.engines.remote.clients import base_url, open_clients
from diglot.adapters.engines.remote.control import Control
from diglot.adapters.engines.remote.engine import RemoteEngine
from diglot.adapters.engines.remote.failures import Unreachable, UpstreamError
from diglot.adapters.engines.remote.fleet import Fleet
from diglot.adapters.engines.remote.model import load_model
from diglot.adapters.engines.remote.probes import Prober, Profile
from diglot.adapters.engines.remote.terms import Terms, check_same_model, common_profile
from diglot.adapters.engines.remote.upstream import Upstream
from diglot.adapters.engines.remote.watch import Watch
from diglot.schemas.engine import Engine, EngineOptions
from diglot.schemas.errors import StartupError

T = TypeVar("T")

logger = logging.getLogger(__name__)


async def start(options: EngineOptions) -> Engine:
    _check_options(options)
    upstreams = [Upstream(url) for url in dict.fromkeys(map(base_url, options.upstreams))]
    async with AsyncExitStack() as resources:
        client, session = open_clients(options.upstream_api_key)
        await resources.enter_async_context(client)
        await resources.enter_async_context(session)
        controls = {upstream: Control(client, upstream.url) for upstream in upstreams}
        terms, profiles = await _negotiate(controls.values(), options)
        for upstream, control in controls.items():
            if profile := profiles.get(control):
                upstream.model, upstream.state = profile.card.name, "up"
            watch = asyncio.create_task(Watch(upstream, control, terms.admit).run())
            resources.push_async_callback(_stop, watch)
        return RemoteEngine(Fleet(upstreams), terms, session, resources.pop_all())


def _check_options(options: EngineOptions) -> None:
    if not options.upstreams:
        raise StartupError("the remote engine needs --upstream URL")
    if options.vllm_args:
        raise StartupError("the arguments after -- are vLLM's: give them to each `vllm serve`")
    if options.lora_adapters:
        raise StartupError("drop --lora-adapters: the upstreams' own --lora-modules are served")
    if options.dtype != "auto":
        logger.warning("--dtype has no effect: give it to each `vllm serve`")


async def _negotiate(
    controls: Iterable[Control], options: EngineOptions
) -> tuple[Terms, dict[Control, Profile]]:
    cards = await _ask_each(controls, Control.card)
    first = next(iter(cards.values()))
    model = load_model(options.model or first.root, options)

    async def probe(control: Control) -> Profile:
        await control.check_health()
        check_same_model(cards[control], first)
        return await Prober(control, cards[control], model, options).profile()

    profiles = await _ask_each(cards, probe)
    terms = Terms(model, options, common_profile(list(profiles.values()), options))
    _report(terms)
    return terms, profiles


async def _ask_each(
    controls: Iterable[Control], ask: Callable[[Control], Awaitable[T]]
) -> dict[Control, T]:
    """The answers of those that are there, which must be one at least. The others join later."""
    controls = list(controls)
    results = await asyncio.gather(*map(ask, controls), return_exceptions=True)
    answers, absences = {}, []
    for control, result in zip(controls, results, strict=True):
        if not isinstance(result, BaseException):
            answers[control] = result
        elif not isinstance(result, UpstreamError):
            raise result
        elif isinstance(result, Unreachable) or result.is_busy or (result.status or 0) >= 500:
            absences.append(_describe(control, result))
        else:
            raise StartupError(_describe(control, result)) from result
    if not answers:
        raise StartupError(f"{absences[0]}; start `vllm serve` there first, or check --upstream")
    for absence in absences:
        logger.warning("Starting without %s", absence)
    return answers


def _describe(control: Control, error: UpstreamError) -> str:
    if error.status in (401, 403):
        return f"upstream {control.url} asks for a key: check --upstream-api-key"
    return f"upstream {control.url}: {error}"


def _report(terms: Terms) -> None:
    profile, wanted = terms.profile, terms.options.max_total_tokens
    card = profile.card
    if wanted and wanted > card.context_length:
        raise StartupError(
            f"--max-total-tokens {wanted} is over the upstreams' context of {card.context_length}"
        )
    logger.info("The upstreams serve %s, with a context of %d", card.root, card.context_length)
    if profile.max_logprobs < terms.options.max_logprobs:
        logger.info("They allow %d logprobs; --max-logprobs raises that", profile.max_logprobs)
    if profile.no_processor:
        logger.warning("They run without Diglot's logits processor. %s", profile.no_processor)
    if profile.no_constraint:
        logger.warning("Constraints and forced tool calls are refused. %s", profile.no_constraint)


async def _stop(task: asyncio.Task[None]) -> None:
    task.cancel()
    await asyncio.wait([task])
