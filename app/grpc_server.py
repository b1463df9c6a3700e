"""The gRPC services, in the same process and pipeline as HTTP."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, TypeAlias

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from diglot.adapters.dialects.grpc.parse import parse_message
from diglot.adapters.dialects.grpc.render import render_response, status_code
from diglot.app.exchange import Exchange
from diglot.app.gateway import Gateway
from diglot.app.pipeline.fold import fold
from diglot.app.pipeline.generation import Generation
from diglot.app.settings import Settings
from diglot.schemas.errors import ClientLeft, StartupError, Unauthorized
from diglot.schemas.grpc import completion_pb2 as pb

Context: TypeAlias = "grpc.aio.ServicerContext[Any, Any]"

_UNARY, _STREAM = "completion.CompletionService", "completion.CompletionStreamService"


class GrpcServer:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        options = [
            ("grpc.max_receive_message_length", gateway.settings.payload_limit),
            ("grpc.so_reuseport", 0),  # Or a second server would silently share the port.
        ]
        self._server = grpc.aio.server(interceptors=[_KeyCheck(gateway)], options=options)
        self._health = health.aio.HealthServicer()
        serialize = pb.CompletionResponse.SerializeToString
        unary: Any = grpc.unary_unary_rpc_method_handler(self._complete, None, serialize)
        stream: Any = grpc.unary_stream_rpc_method_handler(self._complete_stream, None, serialize)
        self._server.add_generic_rpc_handlers(
            [
                grpc.method_handlers_generic_handler(_UNARY, {"Complete": unary}),
                grpc.method_handlers_generic_handler(_STREAM, {"CompleteStream": stream}),
            ]
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        services = (_UNARY, _STREAM, health.SERVICE_NAME, reflection.SERVICE_NAME)
        reflection.enable_server_reflection(services, self._server)

    async def start(self, address: str) -> int:
        """Listen, and give the port."""
        try:
            if credentials := _credentials(self._gateway.settings):
                port = self._server.add_secure_port(address, credentials)
            else:
                port = self._server.add_insecure_port(address)
        except RuntimeError as error:
            raise StartupError(f"cannot listen on {address}: choose another --grpc-port") from error
        await self.report_health()
        await self._server.start()
        return port

    async def report_health(self) -> None:
        states = health_pb2.HealthCheckResponse
        state = states.SERVING if self._gateway.pipeline.is_healthy else states.NOT_SERVING
        for service in ("", _UNARY, _STREAM):
            await self._health.set(service, state)

    async def stop(self, grace: float) -> None:
        await self._server.stop(grace)

    async def _complete(self, raw: bytes, context: Context) -> pb.CompletionResponse:
        async with self._running(raw, context, stream=False) as (exchange, generation):
            choices, request = await generation.choices(), generation.plan.request
            return await self._gateway.pipeline.off_loop(
                generation.logprob_entries,
                lambda: render_response(request, choices, exchange.notices, generation.usage),
            )

    async def _complete_stream(self, raw: bytes, context: Context) -> None:
        async with self._running(raw, context, stream=True) as (exchange, generation):
            reported = 0
            async for ready in generation:
                notices, reported = exchange.notices[reported:], len(exchange.notices)
                usage = generation.usage if generation.finished_at else None
                response = render_response(generation.plan.request, fold(ready), notices, usage)
                await _write(context, response, self._gateway.settings.send_timeout)

    @asynccontextmanager
    async def _running(
        self, raw: bytes, context: Context, *, stream: bool
    ) -> AsyncIterator[tuple[Exchange, Generation]]:
        """A deadline or a cancel arrives as `CancelledError`, and so ends the generation."""
        sent = {key: str(value) for key, value in context.invocation_metadata() or ()}
        route = "gRPC CompleteStream" if stream else "gRPC Complete"
        gateway = self._gateway
        exchange = Exchange(
            gateway, route, sent.get("x-request-id", ""), sent.get("traceparent", "")
        )
        exchange.is_counted = True
        code = grpc.StatusCode.CANCELLED
        try:
            call = await gateway.pipeline.off_loop(
                len(raw), lambda: parse_message(raw, gateway.site, stream=stream)
            )
            generation = await exchange.start(call)
            metadata = [("x-request-id", exchange.id)]
            if (seed := generation.plan.request.seed) is not None:
                metadata.append(("x-diglot-seed", str(seed)))
            await context.send_initial_metadata(metadata)
            yield exchange, generation
            code = grpc.StatusCode.OK
        except Exception as error:
            failure = exchange.failed(ClientLeft(str(error)) if context.done() else error)
            code = status_code(failure)
            await context.abort(code, failure.message)
        finally:
            exchange.finish(code.name)


class _KeyCheck(grpc.aio.ServerInterceptor):
    """Guards every method but health, before its message is read."""

    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def intercept_service(self, continuation: Any, handler_call_details: Any) -> Any:
        if not handler_call_details.method.startswith(f"/{health.SERVICE_NAME}/"):
            sent = dict(handler_call_details.invocation_metadata).get("authorization", "")
            try:
                self._gateway.check_key(sent.encode())
            except Unauthorized as error:
                return _refusal(error)
        return await continuation(handler_call_details)


def _refusal(error: Unauthorized) -> Any:
    async def refuse(requests: Any, context: Context) -> None:
        await context.abort(status_code(error), error.message)

    return grpc.stream_stream_rpc_method_handler(refuse)


async def _write(context: Context, response: pb.CompletionResponse, seconds: float) -> None:
    try:
        async with asyncio.timeout(seconds):
            await context.write(response)
    except TimeoutError as error:
        raise ClientLeft("the client stopped reading") from error


def _credentials(settings: Settings) -> grpc.ServerCredentials | None:
    if not settings.ssl_certfile:
        return None
    key = Path(settings.ssl_keyfile or settings.ssl_certfile).read_bytes()
    return grpc.ssl_server_credentials([(key, Path(settings.ssl_certfile).read_bytes())])
