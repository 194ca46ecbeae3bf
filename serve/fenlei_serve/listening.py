"""Which transport serves which port, and the order in which they stop."""

import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from fenlei_serve.dispatch import Dispatcher
from fenlei_serve.monitoring.metrics import Counts
from fenlei_serve.options import ServeOptions
from fenlei_serve.security import Access
from fenlei_serve.transports.asgi import make_app
from fenlei_serve.transports.ports import Port, bound_socket, free_port, listening, port_of

# Bound sockets, by the option that names their port. grpcio cannot adopt one, so its have none.
Sockets = dict[str, socket.socket]

GRPC_PORTS = ("port", "health_port")


def bind(options: ServeOptions, stack: ExitStack) -> Sockets:
    """Take the ports of `options` until `stack` closes, and write there the ones that 0 picked."""
    sockets = {}
    for name in (*GRPC_PORTS, "http_port", "metrics_port"):
        if (port := getattr(options, name)) is None:
            continue
        if options.transport == "grpcio" and name in GRPC_PORTS:
            setattr(options, name, free_port(options.host, port))  # gRPC would not say why not
        else:
            sockets[name] = stack.enter_context(bound_socket(options.host, port))
            setattr(options, name, port_of(sockets[name]))
    return sockets


@contextmanager
def serving(
    dispatcher: Dispatcher, options: ServeOptions, sockets: Sockets, *, shared: bool = False
) -> Iterator[None]:
    """Serve for the length of the block, and then drain. A worker's ports are `shared`."""

    def open_port(name: str) -> Port:
        health_only = name == "health_port"
        # Each transport is imported only if it is used: they cost time and memory at the start.
        if name not in sockets:
            from fenlei_serve.transports.grpcio import GrpcioPort

            port = getattr(options, name)
            return GrpcioPort(dispatcher, port, options, health_only=health_only, shared=shared)
        app = make_app(dispatcher, health_only=health_only)
        listener = listening(sockets[name], options.host)
        if options.transport == "grpcio":
            from fenlei_serve.transports.uvicorn import UvicornPort

            return UvicornPort(app, listener, options)
        from fenlei_serve.transports.h2corn import H2cornPort

        return H2cornPort(app, listener, options, tls=not health_only)

    with ExitStack() as stack:
        dispatcher.start()
        stack.callback(dispatcher.stop)
        # Health is the last to stop, so that probes hear NOT_SERVING throughout the drain.
        for_probes: list[Port] = []
        for_calls: list[Port] = []
        stack.callback(_drain, for_probes)
        stack.callback(_drain, for_calls)
        stack.callback(dispatcher.health.close)
        for name in ("port", "http_port", "health_port"):
            if getattr(options, name) is not None:
                (for_probes if name == "health_port" else for_calls).append(open_port(name))
        yield


def serve_metrics(
    snapshot: Callable[[], Counts], options: ServeOptions, sockets: Sockets, stack: ExitStack
) -> None:
    """Take the metrics port out of `sockets`, if it is there, and serve it until `stack` closes."""
    if listener := sockets.pop("metrics_port", None):
        from fenlei_serve.transports.asgi.metrics import make_metrics_app
        from fenlei_serve.transports.uvicorn import UvicornPort

        app = make_metrics_app(snapshot, Access(options))
        stack.callback(_drain, [UvicornPort(app, listening(listener, options.host), options)])


def _drain(ports: list[Port]) -> None:
    for port in ports:
        port.drain()
    for port in ports:
        port.wait()
