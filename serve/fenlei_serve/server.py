"""A server in this process."""

from contextlib import ExitStack
from dataclasses import dataclass

from fenlei._util.network import join_address
from fenlei_serve.dispatch import Dispatcher
from fenlei_serve.listening import bind, serve_metrics, serving
from fenlei_serve.models import Paths
from fenlei_serve.options import ServeOptions, documents_options
from fenlei_serve.security import check_ports_are_protected


@documents_options
@dataclass(eq=False)
class Server(ServeOptions):
    """Serves one or several models from `start` to `stop`, or for the length of a `with` block.

    Making one loads the models. Once it has started, a port that was 0 holds the one that it got.

    >>> with Server("model.onnx", port=0) as server:  # doctest: +SKIP
    ...     fenlei.Client(server.address).predict(["我们小区停电了"])

    Parameters
    ----------
    models
        Model files, run folders, or folders of numbered versions: one, or a list.
    """

    models: Paths

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ports_are_protected(self)
        self.dispatcher = Dispatcher(self.models, self)
        self._running: ExitStack | None = None

    @property
    def address(self) -> str:
        """The host and the port, as `fenlei.Client` takes them."""
        return join_address(self.host, self.port)

    def start(self) -> "Server":
        """Open the ports. The models are already loaded, checked and warm."""
        if self._running is None:
            with ExitStack() as stack:
                sockets = bind(self, stack)
                serve_metrics(self.dispatcher.counts, self, sockets, stack)
                stack.enter_context(serving(self.dispatcher, self, sockets))
                self._running = stack.pop_all()
        return self

    def stop(self) -> None:
        """Refuse new calls, and wait up to `drain_seconds` for the accepted ones."""
        if self._running is not None:
            self._running.close()
            self._running = None

    def __enter__(self) -> "Server":
        return self.start()

    def __exit__(self, *_: object) -> None:
        self.stop()
