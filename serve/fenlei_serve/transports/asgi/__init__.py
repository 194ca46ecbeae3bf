"""One ASGI application over the dispatcher: gRPC on HTTP/2, and JSON on any HTTP."""

from collections.abc import Awaitable

from fenlei_serve.dispatch import Dispatcher
from fenlei_serve.protocols.inference_rest import inference_routes
from fenlei_serve.protocols.openapi import openapi_route
from fenlei_serve.protocols.rest import classifier_routes, health_route, page_route
from fenlei_serve.transports.asgi.call import App, Receive, Scope, Send
from fenlei_serve.transports.asgi.grpc import GrpcHandler
from fenlei_serve.transports.asgi.http import HttpHandler

_GRPC_TYPES = {b"application/grpc", b"application/grpc+proto"}


def make_app(dispatcher: Dispatcher, *, health_only: bool = False) -> App:
    methods = dispatcher.grpc_methods
    routes = [health_route("/healthz", dispatcher.health, {"status": "SERVING"})]
    if health_only:
        methods = {path: method for path, method in methods.items() if method.public}
    else:
        routes += classifier_routes(dispatcher.models, dispatcher.options, dispatcher.classifier)
        routes += inference_routes(dispatcher.inference, dispatcher.health)
        routes = [*routes, openapi_route(routes, dispatcher.access.needs_token), page_route()]
    grpc, http = GrpcHandler(dispatcher, methods).serve, HttpHandler(dispatcher, routes).serve

    # Not a coroutine itself, which would be one more for every call to make and step through.
    def app(scope: Scope, receive: Receive, send: Send) -> Awaitable[None]:
        if scope["type"] != "http":
            return _decline(scope, send)
        headers = dict(scope["headers"])
        # Only HTTP/2, which browsers never speak without TLS: so gRPC needs no check of Host.
        if headers.get(b"content-type") in _GRPC_TYPES and scope["http_version"] == "2":
            return grpc(scope, headers, receive, send)
        return http(scope, headers, receive, send)

    return app


async def _decline(scope: Scope, send: Send) -> None:
    """There are no WebSockets, and nothing to do at the start or the end of a lifespan."""
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
