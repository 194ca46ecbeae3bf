"""The server's routes, for a program that has a web server of its own."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from fenlei_serve.dispatch import Dispatcher
from fenlei_serve.models import Paths
from fenlei_serve.options import DispatchOptions, documents_options
from fenlei_serve.transports.asgi import make_app
from fenlei_serve.transports.asgi.call import Receive, Scope, Send

if TYPE_CHECKING:
    from fenlei_serve.monitoring.exporter import Collector


@documents_options
@dataclass(eq=False)
class Application(DispatchOptions):
    """An ASGI application with the JSON routes and the page, to mount in FastAPI or Starlette.

    Making one loads the models and starts watching their files. TLS is the web server's job.

    >>> app.mount("/fenlei", Application("model.onnx"))  # doctest: +SKIP

    Parameters
    ----------
    models
        Model files, run folders, or folders of numbered versions: one, or a list.
    """

    models: Paths

    def __post_init__(self) -> None:
        super().__post_init__()
        self.dispatcher = Dispatcher(self.models, self)
        self._app = make_app(self.dispatcher)
        self.dispatcher.start()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    def collector(self) -> "Collector":
        """The metrics, for `prometheus_client.REGISTRY.register`."""
        from fenlei_serve.monitoring.exporter import Collector

        return Collector(self.dispatcher.counts)

    def close(self) -> None:
        """Stop the threads that watch the files and run heavy models."""
        self.dispatcher.health.close()
        self.dispatcher.stop()
