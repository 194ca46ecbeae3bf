"""grpcio in front of the services: admission, statuses, health, reflection and ports."""

import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NoReturn, cast

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2

from fenlei._util.network import SERVICE, join_address
from fenlei_serve.errors import BadRequest, Busy, Refusal, Unauthenticated
from fenlei_serve.monitoring.logs import log_fault
from fenlei_serve.monitoring.metrics import Metrics
from fenlei_serve.options import ServeOptions
from fenlei_serve.protocols.classifier import Method
from fenlei_serve.security import Security
from fenlei_serve.transports.ports import cannot_listen, free_port
from fenlei_serve.transports.threads import CallThreads

# Beyond --max-calls: for health checks, and for sending refusals.
_SPARE_THREADS = 64
_REFLECTION = f"/{reflection.SERVICE_NAME}/ServerReflectionInfo"


class Transport:
    """Listening from construction until `stop`."""

    def __init__(
        self,
        services: Mapping[str, Mapping[str, Method]],
        options: ServeOptions,
        security: Security,
        metrics: Metrics,
        *,
        share_ports: bool,
    ) -> None:
        self._options, self._share_ports = options, share_ports
        self._health = _Health()
        self._health.set(SERVICE, health_pb2.HealthCheckResponse.SERVING)
        self._servers: list[tuple[grpc.Server, CallThreads]] = []
        self.threads = CallThreads(options.max_calls + _SPARE_THREADS)
        gate = _Gate(services, options, security, metrics, self.threads)
        credentials = None
        if security.cert:
            credentials = grpc.ssl_server_credentials(
                [(security.key, security.cert)],
                security.client_ca or None,
                bool(security.client_ca),
            )
        self.health_port = None
        try:
            self.port = self._listen(options.port, self.threads, [gate], credentials)
            if options.health_port is not None:
                self.health_port = self._listen(options.health_port, CallThreads(4), [], None)
        except BaseException:
            self.stop(0)
            raise

    def stop(self, grace: float) -> None:
        """Take no more calls, and give the accepted ones `grace` seconds."""
        self._health.close()
        for server, threads in self._servers:
            server.stop(grace).wait()
            threads.shutdown()

    def _listen(
        self,
        port: int,
        threads: CallThreads,
        gates: list[grpc.GenericRpcHandler],
        credentials: grpc.ServerCredentials | None,
    ) -> int:
        settings = {
            "grpc.so_reuseport": int(self._share_ports),
            "grpc.max_receive_message_length": self._options.max_message_bytes,
            # Clients may ping every 10 s, even when idle. The server pings to find dead peers.
            "grpc.keepalive_permit_without_calls": 1,
            "grpc.http2.min_ping_interval_without_data_ms": 5000,
            "grpc.keepalive_time_ms": 60_000,
            "grpc.enable_channelz": 0,
        }
        server = grpc.server(
            cast(ThreadPoolExecutor, threads),
            gates,
            options=list(settings.items()),
        )
        health_pb2_grpc.add_HealthServicer_to_server(self._health, server)
        host = self._options.host
        if not self._share_ports:
            port = free_port(host, port)  # gRPC would not say why it cannot bind
        address = join_address(host, port)
        try:
            if credentials:
                server.add_secure_port(address, credentials)
            else:
                server.add_insecure_port(address)
        except RuntimeError as error:
            raise cannot_listen(host, port, "gRPC could not bind") from error
        server.start()
        self._servers.append((server, threads))
        return port


class _Gate(grpc.GenericRpcHandler):
    """Every call but health's comes through here, and is refused before its message is read."""

    def __init__(
        self,
        services: Mapping[str, Mapping[str, Method]],
        options: ServeOptions,
        security: Security,
        metrics: Metrics,
        threads: CallThreads,
    ) -> None:
        self._options, self._security, self._metrics = options, security, metrics
        self._threads = threads
        self._streams = threading.Semaphore(options.max_streams)
        names = [SERVICE, health.SERVICE_NAME, reflection.SERVICE_NAME]
        mirror = reflection.ReflectionServicer(names)
        self._handlers: dict[str, grpc.RpcMethodHandler[Any, Any]] = {
            _REFLECTION: grpc.stream_stream_rpc_method_handler(
                mirror.ServerReflectionInfo,
                reflection_pb2.ServerReflectionRequest.FromString,
                reflection_pb2.ServerReflectionResponse.SerializeToString,
            )
        }
        for service, methods in services.items():
            for name, method in methods.items():
                self._handlers[f"/{service}/{name}"] = self._handler(name, method)

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        if (handler := self._handlers.get(details.method)) is None:
            return None
        if self._security.needs_token:
            authorization = dict(details.invocation_metadata).get("authorization", "")
            if not self._security.allows(str(authorization)):
                return self._refuser(details, Unauthenticated("The token is missing or wrong."))
        if self._threads.busy() >= self._options.max_calls:
            return self._refuser(details, Busy("The server is full. Try again later."))
        return handler

    def _refuser(
        self, details: grpc.HandlerCallDetails, refusal: Refusal
    ) -> "grpc.RpcMethodHandler[Any, Any]":
        name = details.method.rpartition("/")[2]
        # As a stream, whatever the method is, so that gRPC does not wait for a request.
        return grpc.stream_stream_rpc_method_handler(
            lambda requests, context: self._refuse(name, refusal, context)
        )

    def _refuse(self, name: str, refusal: Refusal, context: grpc.ServicerContext) -> NoReturn:
        self._metrics.count("calls", name, refusal.status)
        context.abort(grpc.StatusCode[refusal.status], str(refusal))

    def _handler(self, name: str, method: Method) -> "grpc.RpcMethodHandler[Any, Any]":
        # Messages are parsed here, not by gRPC: it would do so on its one polling thread, and
        # call a malformed one an internal error.
        def answer(request: bytes, context: grpc.ServicerContext) -> bytes:
            started = time.perf_counter()
            try:
                reply = method.answer(method.request.FromString(request), context.is_active)
            except Refusal as refusal:
                self._refuse(name, refusal, context)
            except DecodeError:
                self._refuse(name, BadRequest("The request is malformed or not UTF-8."), context)
            except Exception as error:
                log_fault("call failed", error, method=name)
                self._refuse(name, Refusal("The server failed. Its log says where."), context)
            self._metrics.observe("call_seconds", name, time.perf_counter() - started)
            return reply.SerializeToString()

        def answer_each(
            requests: Iterator[bytes], context: grpc.ServicerContext
        ) -> Iterator[bytes]:
            if not self._streams.acquire(blocking=False):
                limit = self._options.max_streams
                self._refuse(name, Busy(f"The limit of {limit} open streams is reached."), context)
            try:
                for request in requests:
                    yield answer(request, context)
            finally:
                self._streams.release()

        if method.streams:
            return grpc.stream_stream_rpc_method_handler(answer_each)
        return grpc.unary_unary_rpc_method_handler(answer)


class _Health(health.HealthServicer):
    def __init__(self) -> None:
        super().__init__()
        self._watchers: set[grpc.ServicerContext] = set()

    def Watch(self, request: Any, context: Any, send_response_callback: Any = None) -> Any:
        self._watchers.add(context)
        if not context.add_callback(lambda: self._watchers.discard(context)):
            self._watchers.discard(context)
        return super().Watch(request, context, send_response_callback)

    def close(self) -> None:
        """Say NOT_SERVING, then end the watches, which would hold the drain to its deadline."""
        self.enter_graceful_shutdown()
        for context in self._watchers.copy():
            context.cancel()
