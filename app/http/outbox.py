"""Puts off each socket's writes to the end of the event loop's turn.

A head and its body then share one system call. And the calls for a step's tokens come in a row,
not between the renderings of those tokens, where each would empty the processor's caches.
"""

import asyncio
from functools import partial
from typing import Any


class Outbox:
    """What the connections of one server have yet to write."""

    def __init__(self) -> None:
        self._unsent: dict[asyncio.Transport, list[bytes]] = {}

    def add(self, transport: asyncio.Transport, data: bytes) -> None:
        if not self._unsent:
            asyncio.get_running_loop().call_soon(self._flush_all)
        self._unsent.setdefault(transport, []).append(data)

    def flush(self, transport: asyncio.Transport) -> None:
        if (parts := self._unsent.pop(transport, None)) and not transport.is_closing():
            transport.write(b"".join(parts))

    def _flush_all(self) -> None:
        for transport in list(self._unsent):
            self.flush(transport)


class DeferringTransport:
    """A transport whose writes go by way of the outbox."""

    def __init__(self, transport: asyncio.Transport, outbox: Outbox) -> None:
        self._transport = transport
        self._outbox = outbox
        self.write = partial(outbox.add, transport)

    def close(self) -> None:
        self._outbox.flush(self._transport)
        self._transport.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)
