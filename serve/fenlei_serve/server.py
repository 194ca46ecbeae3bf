"""A server in this process."""

import dataclasses
import os
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from fenlei._util.files import StrPath
from fenlei._util.network import join_address
from fenlei_serve.models import ModelSet
from fenlei_serve.monitoring.metrics import Counts, Metrics
from fenlei_serve.options import ServeOptions
from fenlei_serve.protocols.classifier import ClassifierService
from fenlei_serve.protocols.inference import InferenceService
from fenlei_serve.security import Security
from fenlei_serve.transports.grpcio import Transport


class Server:
    """Serves one or several models from `start` to `stop`, or for the length of a `with` block.

    Keyword arguments are the fields of `ServeOptions`:

        with Server("model.onnx", port=0) as server:
            fenlei.Client(server.address).predict(["..."])
    """

    # Known once started.
    port: int
    health_port: int | None
    metrics_port: int | None = None

    # Only for workers, whose supervisor has made sure that the ports are theirs.
    share_ports = False

    def __init__(
        self,
        models: StrPath | Iterable[StrPath],
        options: ServeOptions | None = None,
        **changes: Any,
    ) -> None:
        self.options = dataclasses.replace(options or ServeOptions(), **changes)
        paths = [models] if isinstance(models, str | os.PathLike) else models
        self._security = Security(self.options)
        self._metrics = Metrics()
        self.models = ModelSet([Path(path) for path in paths], self.options, self._metrics)
        self._running: ExitStack | None = None

    @property
    def address(self) -> str:
        return join_address(self.options.host, self.port)

    def start(self) -> "Server":
        """Open the ports. The models are already loaded, checked and warm."""
        if self._running is None:
            with ExitStack() as stack:
                self._listen(stack)
                if self.options.reload_seconds:
                    stopping = threading.Event()
                    watcher = threading.Thread(target=self._watch, args=(stopping,), daemon=True)
                    watcher.start()
                    stack.callback(stopping.set)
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

    def counts(self) -> Counts:
        in_progress: Counts = {("calls_in_progress",): self._transport.threads.busy()}
        return self._metrics.snapshot() | self.models.gauges() | in_progress

    def _listen(self, stack: ExitStack) -> None:
        options = self.options
        services = {
            service.name: service.methods
            for service in (
                ClassifierService(self.models, options),
                InferenceService(self.models, options),
            )
        }
        self._transport = Transport(
            services, options, self._security, self._metrics, share_ports=self.share_ports
        )
        stack.callback(self._transport.stop, options.drain_seconds)
        self.port, self.health_port = self._transport.port, self._transport.health_port
        if options.metrics_port is not None:
            from fenlei_serve.monitoring.exporter import Exporter

            exporter = Exporter(options.host, options.metrics_port, self._security, self.counts)
            stack.callback(exporter.close)
            self.metrics_port = exporter.port

    def _watch(self, stopping: threading.Event) -> None:
        while not stopping.wait(self.options.reload_seconds):
            self.models.refresh()
