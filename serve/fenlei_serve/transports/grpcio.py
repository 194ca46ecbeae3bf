"""grpcio in front of the dispatcher. Each call has a thread."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, cast

import grpc

from fenlei._util.network import join_address
from fenlei_serve.admission import Call
from fenlei_serve.dispatch import Dispatcher
from fenlei_serve.errors import Abandoned, BadFraming
from fenlei_serve.options import ServeOptions
from fenlei_serve.protocols.base import Method
from fenlei_serve.protocols.health import Watcher
from fenlei_serve.transports.ports import cannot_listen
from fenlei_serve.transports.threads import CallThreads

_SPARE_THREADS = 64  # beyond the calls that can be open: for sending refusals


class GrpcioPort:
    """Serves from construction until it has drained. Only workers' ports are `shared`."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        port: int,
        options: ServeOptions,
        *,
        health_only: bool,
        shared: bool,
    ) -> None:
        settings = {
            "grpc.so_reuseport": int(shared),
            "grpc.max_receive_message_length": options.max_message_bytes,
            # Clients may ping every 10 s, even when idle. The server pings to find dead peers.
            "grpc.keepalive_permit_without_calls": 1,
            "grpc.http2.min_ping_interval_without_data_ms": 5000,
            "grpc.keepalive_time_ms": 60_000,
            "grpc.enable_channelz": 0,
        }
        methods = {p: m for p, m in dispatcher.grpc_methods.items() if m.public or not health_only}
        self._grace = options.drain_seconds
        self._threads = CallThreads(dispatcher.admission.most_open + _SPARE_THREADS)
        self._server = grpc.server(
            cast(ThreadPoolExecutor, self._threads),
            [_Handlers(dispatcher, methods)],
            options=list(settings.items()),
        )
        address = join_address(options.host, port)
        credentials = _credentials(options) if options.tls_cert and not health_only else None
        try:
            if credentials:
                self._server.add_secure_port(address, credentials)
            else:
                self._server.add_insecure_port(address)
        except RuntimeError as error:
            raise cannot_listen(options.host, port, "gRPC could not bind") from error
        self._server.start()

    def drain(self) -> None:
        self._stopped = self._server.stop(self._grace)

    def wait(self) -> None:
        self._stopped.wait()
        self._threads.shutdown()


def _credentials(options: ServeOptions) -> grpc.ServerCredentials:
    files = (options.tls_key, options.tls_cert, options.tls_client_ca)
    key, cert, client_ca = (Path(file).read_bytes() if file else b"" for file in files)
    return grpc.ssl_server_credentials([(key, cert)], client_ca or None, bool(client_ca))


class _ContextCall(Call):
    context: grpc.ServicerContext

    def alive(self) -> bool:
        return self.context.is_active()

    def interrupt(self) -> None:
        self.context.cancel()  # the only way to wake a thread that waits for a message

    def next_message(self, requests: Iterator[bytes]) -> bytes | None:
        try:
            return next(requests, None)
        except grpc.RpcError:
            raise self.refusal or Abandoned() from None


class _Handlers(grpc.GenericRpcHandler):
    """Every request is taken as a stream, or grpcio would wait for its message with no limit."""

    def __init__(self, dispatcher: Dispatcher, methods: Mapping[str, Method]) -> None:
        self._dispatcher = dispatcher
        self._handlers = {path: self._handler(method) for path, method in methods.items()}

    def service(self, details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        return self._handlers.get(details.method)

    def _handler(self, method: Method) -> "grpc.RpcMethodHandler[Any, Any]":
        if method is self._dispatcher.health.watch:
            watch: Any = partial(self._watch, method)
            watch.experimental_non_blocking = True  # as in gRPC's own service: it keeps no thread
            return grpc.stream_stream_rpc_method_handler(watch)
        if method.streams:
            return grpc.stream_stream_rpc_method_handler(partial(self._answer_each, method))
        return grpc.stream_unary_rpc_method_handler(partial(self._answer, method))

    def _answer(
        self, method: Method, requests: Iterator[bytes], context: grpc.ServicerContext
    ) -> Any:
        call = _ContextCall(context)
        try:
            self._open(call, method)
            if (message := call.next_message(requests)) is None:
                raise BadFraming("The request holds no message.")
            return self._dispatcher.answer(call, method, message)
        except Exception as error:
            self._refuse(method, error, context)
        finally:
            self._dispatcher.close(call)

    def _answer_each(
        self, method: Method, requests: Iterator[bytes], context: grpc.ServicerContext
    ) -> Iterator[bytes]:
        call = _ContextCall(context)
        # grpcio drops this generator unfinished if the caller leaves while a reply is being sent.
        context.add_callback(partial(self._dispatcher.close, call))
        try:
            self._open(call, method)
            while (message := call.next_message(requests)) is not None:
                reply = self._dispatcher.answer(call, method, message)
                del message  # an idle stream must not keep its last one
                yield reply
        except Exception as error:
            self._refuse(method, error, context)
        finally:
            self._dispatcher.close(call)

    def _watch(
        self,
        method: Method,
        requests: Iterator[bytes],
        context: grpc.ServicerContext,
        send: Watcher,
    ) -> None:
        health = self._dispatcher.health
        health.subscribe(send, self._answer(method, requests, context))
        if not context.add_callback(partial(health.unsubscribe, send)):
            health.unsubscribe(send)

    def _open(self, call: _ContextCall, method: Method) -> None:
        authorization = ""
        if self._dispatcher.access.needs_token:
            authorization = str(dict(call.context.invocation_metadata()).get("authorization", ""))
        self._dispatcher.open(call, method, authorization.encode(errors="replace"))

    def _refuse(self, method: Method, error: Exception, context: grpc.ServicerContext) -> NoReturn:
        refusal = self._dispatcher.refuse(method, error)
        context.abort(grpc.StatusCode[refusal.status], str(refusal))
