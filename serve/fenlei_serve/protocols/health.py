"""gRPC's standard health service."""

import threading
from collections.abc import Callable

from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from fenlei._util.network import SERVICE
from fenlei_serve.errors import NotFound
from fenlei_serve.protocols.base import Method

# Takes each reply of a watch, and then None.
Watcher = Callable[[bytes | None], object]

_STATUS = {
    name: HealthCheckResponse(status=number).SerializeToString()
    for name, number in HealthCheckResponse.ServingStatus.items()
}


class HealthService:
    name = "grpc.health.v1.Health"

    def __init__(self) -> None:
        self.serving = True
        self._lock = threading.Lock()
        self._watchers: set[Watcher] = set()
        # Gives the first reply. The transport hands that to `subscribe`, for the rest.
        self.watch = Method("Watch", self._status, public=True)
        self.methods = [Method("Check", self._check, public=True), self.watch]

    def subscribe(self, watcher: Watcher, first: bytes) -> None:
        with self._lock:
            watcher(first)
            if self.serving:
                self._watchers.add(watcher)
            else:
                watcher(None)

    def unsubscribe(self, watcher: Watcher) -> None:
        self._watchers.discard(watcher)

    def close(self) -> None:
        """Say NOT_SERVING, then end the watches, which would hold the drain to its deadline."""
        with self._lock:
            self.serving = False
        for watcher in list(self._watchers):
            self.unsubscribe(watcher)
            watcher(_STATUS["NOT_SERVING"])
            watcher(None)

    def _status(self, message: bytes) -> bytes:
        if HealthCheckRequest.FromString(message).service not in ("", SERVICE):
            return _STATUS["SERVICE_UNKNOWN"]
        return _STATUS["SERVING" if self.serving else "NOT_SERVING"]

    def _check(self, message: bytes) -> bytes:
        if (status := self._status(message)) is _STATUS["SERVICE_UNKNOWN"]:
            raise NotFound("No service has that name.")
        return status
