"""Metrics over HTTP, behind the same TLS and token as the gRPC port."""

import socket
import threading
from collections.abc import Callable, Iterator
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from itertools import accumulate
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
)

from fenlei_serve.monitoring.metrics import METRICS, Counts
from fenlei_serve.security import Security
from fenlei_serve.transports.ports import listening_socket


class Exporter(ThreadingTCPServer):
    daemon_threads = True

    def __init__(
        self, host: str, port: int, security: Security, snapshot: Callable[[], Counts]
    ) -> None:
        super().__init__((host, port), _Scrape, bind_and_activate=False)
        self.socket.close()
        self.socket = listening_socket(host, port)
        self.port: int = self.socket.getsockname()[1]
        self.security = security
        self.registry = CollectorRegistry()
        self.registry.register(self)
        self._snapshot = snapshot
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def collect(self) -> Iterator[Metric]:
        counts = self._snapshot()
        for name, (kind, labels, text, buckets) in METRICS.items():
            mine = {series[1:]: value for series, value in counts.items() if series[0] == name}
            if kind == "histogram":
                histogram = HistogramMetricFamily(f"fenlei_{name}", text, labels=labels)
                bounds = [*map(str, map(float, buckets)), "+Inf"]
                for label in dict.fromkeys(label for label, _ in mine):
                    below = accumulate(mine.get((label, i), 0) for i in range(len(bounds)))
                    pairs = list(zip(bounds, below, strict=True))
                    histogram.add_metric([str(label)], pairs, mine[label, "sum"])
                yield histogram
            else:
                make = CounterMetricFamily if kind == "counter" else GaugeMetricFamily
                family = make(f"fenlei_{name}", text, labels=labels)
                for values, value in mine.items():
                    family.add_metric([*map(str, values)], value)
                yield family

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, peer = self.socket.accept()
        if context := self.security.tls_context:
            # The handshake is left to the request's thread, where a slow peer holds nobody up.
            connection = context.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        return connection, peer

    def handle_error(self, request: object, client_address: object) -> None:
        """A scraper that hangs up or fails its handshake is not worth a traceback."""


class _Scrape(BaseHTTPRequestHandler):
    server: Exporter
    timeout = 10

    def do_GET(self) -> None:
        if not self.server.security.allows(self.headers.get("Authorization", "")):
            self.send_error(HTTPStatus.UNAUTHORIZED)
            return
        body = generate_latest(self.server.registry)
        self.send_response(HTTPStatus.OK)
        self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Scrapes are not logged."""
