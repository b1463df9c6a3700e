"""One HTTP connection: uvicorn's, with what it lacks for clients that stall, flood or upgrade."""

import asyncio
from typing import Any

import httptools
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from diglot.app.http.outbox import DeferringTransport, Outbox

_MAX_HEAD_BYTES = 64 * 1024


def connection_class(send_timeout: float) -> type["Connection"]:
    return type("Connection", (Connection,), {"send_timeout": send_timeout, "outbox": Outbox()})


class Connection(HttpToolsProtocol):
    send_timeout: float
    outbox: Outbox
    _stall_timer: asyncio.TimerHandle | None = None
    _head_bytes: int | None = None
    """How much of the current request's head has arrived; None outside one."""

    def connection_made(self, transport: Any) -> None:
        deferring: Any = DeferringTransport(transport, self.outbox)
        super().connection_made(deferring)

    def data_received(self, data: bytes) -> None:
        self._unset_keepalive_if_required()
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as offer:
            self._decline_upgrade(data[offer.args[0] :])
        except httptools.HttpParserError:
            self.send_400_response("Invalid HTTP request received.")
        if (self._head_bytes or 0) > _MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are over the limit of {_MAX_HEAD_BYTES} bytes.")

    def on_message_begin(self) -> None:
        self._head_bytes = 0
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        if not self.parser.should_upgrade():
            super().on_headers_complete()

    def on_message_complete(self) -> None:
        if not self.parser.should_upgrade():
            super().on_message_complete()

    def pause_writing(self) -> None:
        super().pause_writing()
        self._watch_reader()

    def resume_writing(self) -> None:
        super().resume_writing()
        self._stop_watching()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._stop_watching()

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java's HttpClient offers HTTP/2 on every call, and the parser then skips the body."""
        headers = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):
            self.send_400_response("This server is no proxy.")  # It was a CONNECT.
            return
        line = b"%b %b HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
        self.data_received(b"".join([line, *headers, b"\r\n", rest]))

    def _watch_reader(self, unsent_before: int | None = None) -> None:
        unsent = self.transport.get_write_buffer_size()
        if unsent_before is not None and unsent >= unsent_before:
            self.transport.abort()  # Closing would keep the buffer until the client had read it.
        else:
            self._stall_timer = self.loop.call_later(self.send_timeout, self._watch_reader, unsent)

    def _stop_watching(self) -> None:
        if self._stall_timer:
            self._stall_timer.cancel()
