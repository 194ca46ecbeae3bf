"""The metrics port: prometheus_client's application, behind the token and the check of Host."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, make_asgi_app

from fenlei_serve.errors import Refusal
from fenlei_serve.monitoring.exporter import Collector
from fenlei_serve.monitoring.metrics import Counts
from fenlei_serve.security import Access
from fenlei_serve.transports.asgi.call import App, Receive, Scope, Send
from fenlei_serve.transports.asgi.http import error_response


def make_metrics_app(snapshot: Callable[[], Counts], access: Access) -> App:
    registry = CollectorRegistry()
    registry.register(Collector(snapshot))
    scrape = make_asgi_app(registry)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        headers = dict(scope["headers"])
        try:
            access.check_host(headers.get(b"host", b"localhost"), scope["server"][0])
            access.check_token(headers.get(b"authorization", b""))
        except Refusal as refusal:
            reply = error_response(refusal)
            start = {"status": reply.status, "headers": reply.headers}
            await send({"type": "http.response.start", **start})
            await send({"type": "http.response.body", "body": reply.body})
        else:
            await scrape(scope, receive, send)

    return app
