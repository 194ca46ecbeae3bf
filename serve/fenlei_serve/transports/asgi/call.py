"""A call that an asyncio task serves."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any

from fenlei_serve.admission import SMALL_BYTES, Call
from fenlei_serve.dispatch import Dispatcher
from fenlei_serve.errors import Abandoned, Refusal
from fenlei_serve.protocols.base import Method
from fenlei_serve.transports.compression import inflate

Scope = MutableMapping[str, Any]
Event = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Event]]
Send = Callable[[Event], Awaitable[None]]
App = Callable[[Scope, Receive, Send], Awaitable[None]]


class TaskCall(Call):
    dispatcher: Dispatcher
    method: Method | None
    task: "asyncio.Task[Any] | None"  # None once it sends its last words, which nothing interrupts
    interrupted: bool = False

    def interrupt(self) -> None:
        if task := self.task:
            with suppress(RuntimeError):  # the loop has closed
                task.get_loop().call_soon_threadsafe(self._cancel)

    def _cancel(self) -> None:
        if self.task:
            self.interrupted = self.task.cancel()

    def refusal_for(self, error: Exception | asyncio.CancelledError) -> Refusal:
        """What to tell the caller. A cancellation that is not our own is raised again."""
        if not isinstance(error, asyncio.CancelledError):
            return self.dispatcher.refuse(self.method, error)
        refusal = self.dispatcher.refuse(self.method, self.refusal or Abandoned())
        if not self.interrupted:
            raise error
        if sys.version_info >= (3, 11) and self.task:
            self.task.uncancel()
        return refusal

    async def inflate(self, encoding: bytes, message: bytes) -> bytes:
        """A small message is inflated here, and a large one on a thread, with room set aside."""
        if len(small := inflate(encoding, message, SMALL_BYTES)) <= SMALL_BYTES:
            return small
        assert self.method
        limit = self.dispatcher.options.max_message_bytes
        self.dispatcher.receiving(self, self.method, limit, limit)
        return await asyncio.to_thread(inflate, encoding, message, limit)
