"""Sends a generation as server-sent events, and notices a client that leaves."""

import asyncio
from collections.abc import Mapping
from functools import partial

from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.types import Message, Receive, Scope, Send

from diglot.adapters.dialects.shared.call import Reply
from diglot.adapters.dialects.shared.encoding import event
from diglot.app.http.exchange import HttpExchange
from diglot.app.pipeline.generation import Generation
from diglot.schemas.events import Delta

_PING = ServerSentEvent(comment="ping", sep="\n").encode()


async def close_if_client_leaves(receive: Receive, generation: Generation) -> None:
    await receive()  # The body is read, so only a disconnect can come.
    generation.close()


class EventStream(EventSourceResponse):
    """sse-starlette's headers and pings with a leaner loop: its own costs four tasks a stream
    and a cancel scope a token. Stalled readers are `Connection`'s job, and shutdown `drain`'s.
    """

    def __init__(
        self,
        exchange: HttpExchange,
        generation: Generation,
        reply: Reply,
        headers: Mapping[str, str],
    ) -> None:
        super().__init__(generation, headers=headers)
        self._exchange = exchange
        self._generation = generation
        self._reply = reply

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        attendant = asyncio.create_task(self._attend(receive, send))
        try:
            ending = await self._send_deltas(send)
        except Exception as error:
            ending = event(self._exchange.error_payload(error)[1])
        finally:
            attendant.cancel()
        self._generation.close()  # The slots are free by the time that the client can ask again.
        await send({"type": "http.response.body", "body": ending})

    async def _send_deltas(self, send: Send) -> bytes:
        """Gives back the last of them with the closing events, so that they share one write."""
        generation = self._generation
        scores_prompt = generation.plan.request.score_prompt
        while True:
            ready = await anext(generation)
            if scores_prompt and any(delta.opening for delta in ready):
                off_loop = self._exchange.gateway.pipeline.off_loop
                chunk = await off_loop(generation.logprob_entries, partial(self._render, ready))
            else:
                chunk = self._render(ready)
            if generation.is_read:
                return chunk + self._reply.end(generation.usage)
            if chunk:
                await send(_more(chunk))

    def _render(self, deltas: list[Delta]) -> bytes:
        return b"".join(map(self._reply.events, deltas))

    async def _attend(self, receive: Receive, send: Send) -> None:
        while True:
            try:
                async with asyncio.timeout(self.ping_interval):
                    return await close_if_client_leaves(receive, self._generation)
            except TimeoutError:
                await send(_more(_PING))


def _more(body: bytes) -> Message:
    return {"type": "http.response.body", "body": body, "more_body": True}
