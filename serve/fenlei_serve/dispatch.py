"""The serving policy: token, admission, limits, statuses and metrics. Transports only move bytes.

A transport calls `open` when a call's headers are here, `answer` or `answer_async` for each of its
messages, `refuse` for whatever goes wrong, and `close` in any case.
"""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from time import perf_counter
from typing import Any

from google.protobuf.message import DecodeError

from fenlei_serve.admission import SMALL_BYTES, Admission, Call
from fenlei_serve.errors import Abandoned, BadRequest, Refusal, TooLarge
from fenlei_serve.merging import Merger
from fenlei_serve.models import ModelSet, Paths
from fenlei_serve.monitoring.logs import log_fault
from fenlei_serve.monitoring.metrics import Counts, Metrics
from fenlei_serve.options import DispatchOptions
from fenlei_serve.protocols.base import Method, Query
from fenlei_serve.protocols.classifier import ClassifierService
from fenlei_serve.protocols.health import HealthService
from fenlei_serve.protocols.inference import InferenceService
from fenlei_serve.protocols.reflection import ReflectionService
from fenlei_serve.security import Access
from fenlei_serve.served import ServedModel

_SWEEP_SECONDS = 0.1
_MOST_PUBLIC_BYTES = 1024  # anybody may call a public method, so its request must be tiny


class Dispatcher:
    """Making one loads the models. `processes` is how many share the profile's memory."""

    def __init__(self, paths: Paths, options: DispatchOptions, processes: int = 1) -> None:
        self.options = options
        self.access = Access(options)
        self._metrics = metrics = Metrics()
        profile = options.budget(processes)
        load = partial(ServedModel, options=options, profile=profile, metrics=metrics)
        self.models = ModelSet(paths, load, metrics)
        self.admission = Admission(options, profile)
        self.close = self.admission.close

        self.classifier = ClassifierService(self.models, options)
        self.inference = InferenceService(self.models, options)
        self.health = HealthService()
        reflection = ReflectionService([self.classifier.name, self.health.name])
        self.grpc_methods = {
            f"/{service.name}/{method.name}": method
            for service in (self.classifier, self.inference, self.health, reflection)
            for method in service.methods
        }
        self._timer = cache(partial(metrics.histogram, "call_seconds"))
        self._merger = Merger()

    def start(self) -> None:
        """Start watching the clock and the models' files."""
        self.health.serving = True
        self._threads = ThreadPoolExecutor(self.options.max_calls, "fenlei")
        self._stopping = threading.Event()
        self._repeat(self.admission.sweep, _SWEEP_SECONDS)
        if self.options.reload_seconds:
            self._repeat(self.models.refresh, self.options.reload_seconds)

    def stop(self) -> None:
        self._stopping.set()
        self._threads.shutdown(wait=False)

    def counts(self) -> Counts:
        in_progress: Counts = {("calls_in_progress",): len(self.admission)}
        return self._metrics.snapshot() | self.models.gauges() | in_progress

    def open(self, call: Call, method: Method, authorization: bytes) -> None:
        """Admit a call, or refuse it before its message is read."""
        if self.access.needs_token and not method.public:
            self.access.check_token(authorization)
        self.admission.open(call, method.streams, method.public)

    def receiving(self, call: Call, method: Method, received: int, size: int) -> None:
        """Say that `received` bytes are here, of a message that has `size` at least."""
        if method.public and size > _MOST_PUBLIC_BYTES:
            raise TooLarge(size, _MOST_PUBLIC_BYTES)
        self.admission.receiving(call, received, size)

    def answer(self, call: Call, method: Method, message: bytes) -> Any:
        """The reply to one message, worked out on this thread."""
        if method.public:
            return method.read(message)
        started = perf_counter()
        self.admission.begin(call, len(message))
        try:
            reply = self._read_and_reply(call, method, message, ())
        finally:
            self.admission.end(call)
        self._timer(method.name)(perf_counter() - started)
        return reply

    async def answer_async(
        self, call: Call, method: Method, message: bytes, arguments: tuple[Any, ...] = ()
    ) -> Any:
        """The same on an event loop, which does only what is quick and leaves the rest to threads.

        `arguments` go to the method's reader.
        """
        if method.public:
            return method.read(message, *arguments)
        started = perf_counter()
        self.admission.begin(call, len(message))
        slow = None
        try:
            if len(message) > SMALL_BYTES:
                slow = partial(self._read_and_reply, call, method, message, arguments)
            elif type(reply := method.read(message, *arguments)) is Query:
                query = reply
                if not query.check(self.options, len(message)):
                    slow = partial(self._reply, call, query)
                elif query.row is None or query.threshold is not None:
                    reply = self._reply(call, query)
                else:
                    batch = self._merger.join(query)
                    await batch
                    reply = query.write(query, batch.answers or batch.answer(query))
        finally:
            if slow is None:
                self.admission.end(call)
        if slow is not None:
            future = self._threads.submit(slow)
            # The place is kept while the thread works, even if the call is cancelled meanwhile.
            future.add_done_callback(lambda _: self.admission.end(call))
            reply = await asyncio.wrap_future(future)
        self._timer(method.name)(perf_counter() - started)
        return reply

    def refuse(self, method: Method | None, error: Exception) -> Refusal:
        """Count a failed call, and give what its caller is told."""
        name = method.name if method else "unknown"
        if isinstance(error, Refusal):
            refusal = error
        elif isinstance(error, DecodeError):
            refusal = BadRequest("The request is malformed or not UTF-8.")
        else:
            log_fault("call failed", error, method=name)
            refusal = Refusal("The server failed. Its log says where.")
        if not (method and method.public):
            self._metrics.count("calls", name, refusal.status)
        # Its traceback holds the request, in a cycle that only the garbage collector would free.
        error.__traceback__ = error.__context__ = None
        return refusal

    def _read_and_reply(
        self, call: Call, method: Method, message: bytes, arguments: tuple[Any, ...]
    ) -> Any:
        query = method.read(message, *arguments)
        if type(query) is not Query:
            return query
        query.check(self.options, len(message))
        return self._reply(call, query)

    def _reply(self, call: Call, query: Query) -> Any:
        if not call.alive():
            raise call.refusal or Abandoned()
        answers = query.model.answer(query.texts, call.alive, query.explain, query.threshold)
        return query.write(query, answers)

    def _repeat(self, action: Callable[[], None], seconds: float) -> None:
        stopping = self._stopping

        def repeat() -> None:
            while not stopping.wait(seconds):
                action()

        threading.Thread(target=repeat, daemon=True).start()
