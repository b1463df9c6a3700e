"""The life of the process: start, serve, drain, stop."""

import asyncio
import gc
import logging
import signal
import socket
from contextlib import suppress

import uvloop

from diglot.app.engines import start_engine
from diglot.app.gateway import Gateway, build_gateway
from diglot.app.grpc_server import GrpcServer
from diglot.app.http.app import create_app
from diglot.app.listening import HttpServer, address, check_listeners, is_loopback, listen
from diglot.app.logs import configure_logging
from diglot.app.settings import Settings
from diglot.app.tgi_launcher import Translation

logger = logging.getLogger("diglot")

_WATCH_SECONDS = 0.25
_LAST_WORDS_SECONDS = 2.0
_EXAMPLE = '{"inputs": "The sky is", "parameters": {"max_new_tokens": 20}}'


def serve(settings: Settings, translation: Translation) -> int:
    """Run until a signal or the engine's death, and give the exit status."""
    configure_logging(settings.log_level)
    for warning in translation.warnings:
        logger.warning(warning)
    if not settings.api_key and not is_loopback(settings.host):
        logger.warning("Listening on %s with no --api-key: anyone there can call", settings.host)
    check_listeners(settings)
    # While the model loads, SIGTERM must unwind as Ctrl-C does, or the engine's children stay.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    return uvloop.run(_serve(settings, translation))


async def _serve(settings: Settings, translation: Translation) -> int:
    engine = await start_engine(settings, translation)
    try:
        gateway = build_gateway(settings, engine)
        stop = asyncio.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
        gc.freeze()  # What is loaded by now stays, so collections need not walk it again.
        await Servers(gateway).run(stop)
        return 1 if engine.health == "dead" else 0
    finally:
        await engine.close()


class Servers:
    """HTTP, and gRPC if it has a port."""

    def __init__(self, gateway: Gateway) -> None:
        self.ready = asyncio.Event()
        self.url = ""
        self.grpc_address = ""
        self._gateway = gateway
        self._http = HttpServer(create_app(gateway), gateway.settings)
        self._grpc = None if gateway.settings.grpc_port is None else GrpcServer(gateway)

    async def run(self, stop: asyncio.Event) -> None:
        settings, pipeline = self._gateway.settings, self._gateway.pipeline
        listener = listen(settings.host, settings.port, "--port")
        await self._announce(listener)
        serving = asyncio.create_task(self._http.serve([listener]))
        while not stop.is_set() and not serving.done() and pipeline.engine.health != "dead":
            await self._report_health()
            with suppress(TimeoutError):
                await asyncio.wait_for(stop.wait(), _WATCH_SECONDS)
        if pipeline.engine.health == "dead":
            logger.error("The engine died, so the server stops")
            seconds = _LAST_WORDS_SECONDS
        else:
            seconds = settings.graceful_termination_timeout
            logger.info("Draining for up to %g s", seconds)
        await asyncio.gather(pipeline.drain(seconds), self._report_health())
        self._http.should_exit = True
        if self._grpc:
            await self._grpc.stop(_LAST_WORDS_SECONDS)
        await serving

    async def _report_health(self) -> None:
        if self._grpc:
            await self._grpc.report_health()

    async def _announce(self, listener: socket.socket) -> None:
        settings = self._gateway.settings
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        scheme = "https" if settings.ssl_certfile else "http"
        self.url = f"{scheme}://{address(host, listener.getsockname()[1])}"
        if self._grpc:
            port = await self._grpc.start(address(settings.host, settings.grpc_port or 0))
            self.grpc_address = address(host, port)
            logger.info("gRPC is at %s", self.grpc_address)
        key = ' -H "Authorization: Bearer $API_KEY"' if settings.api_key else ""
        logging.getLogger("diglot.ready").info(
            f"Diglot is ready at {self.url}, serving {self._gateway.site.names[0]}. "
            f"Open it in a browser, or try:\n  curl {self.url}/generate{key} -d '{_EXAMPLE}'"
        )
        self.ready.set()
