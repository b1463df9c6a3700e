"""The routes that generate text."""

import asyncio
from collections.abc import AsyncIterator, Awaitable
from functools import partial
from typing import TypeVar

from sse_starlette import EventSourceResponse
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive

from diglot.adapters.dialects.shared.call import Reply
from diglot.adapters.dialects.shared.encoding import event
from diglot.app.http.endpoints import parse_body
from diglot.app.http.exchange import JSON, HttpExchange
from diglot.app.http.headers import answer_headers, timing_headers
from diglot.app.pipeline.generation import Generation
from diglot.schemas.events import Delta

T = TypeVar("T")

# So that an early failure still gets its status, and `empty_output` its header.
_SECONDS_FOR_FIRST_OUTPUT = 5.0


async def generate(request: Request) -> Response:
    exchange = HttpExchange.of(request)
    exchange.is_counted = True
    parse = partial(parse_body, exchange, exchange.target.path)
    call, reply = await exchange.read(request.receive, parse)
    generation = await exchange.start(call)
    if call.stream:
        first_output = generation.wait_for_output(_SECONDS_FOR_FIRST_OUTPUT)
        await _unless_client_leaves(first_output, request.receive, generation)
        headers = answer_headers(exchange, generation)
        return EventSourceResponse(_events(exchange, generation, reply), headers=headers, sep="\n")
    choices = await _unless_client_leaves(generation.choices(), request.receive, generation)
    body = await exchange.gateway.pipeline.off_loop(
        generation.logprob_entries, lambda: reply.whole(choices, generation.usage)
    )
    headers = answer_headers(exchange, generation) | timing_headers(exchange, generation)
    return Response(body, headers=headers, media_type=JSON)


async def _unless_client_leaves(work: Awaitable[T], receive: Receive, generation: Generation) -> T:
    async def watch() -> None:
        await receive()  # The body is read, so only a disconnect can come.
        generation.close()

    watcher = asyncio.create_task(watch())
    try:
        return await work
    finally:
        watcher.cancel()


async def _events(
    exchange: HttpExchange, generation: Generation, reply: Reply
) -> AsyncIterator[bytes]:
    scores_prompt = generation.plan.request.score_prompt
    try:
        async for ready in generation:
            if scores_prompt and any(delta.opening for delta in ready):
                render = partial(_render, reply, ready)
                chunk = await exchange.gateway.pipeline.off_loop(generation.logprob_entries, render)
            else:
                chunk = _render(reply, ready)
            if chunk:
                yield chunk
    except Exception as error:
        ending = event(exchange.error_payload(error)[1])
    else:
        ending = reply.end(generation.usage)
    generation.close()  # The slots are free by the time that the client can ask again.
    if ending:
        yield ending


def _render(reply: Reply, deltas: list[Delta]) -> bytes:
    return b"".join(map(reply.events, deltas))
