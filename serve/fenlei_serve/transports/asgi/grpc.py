"""gRPC calls on ASGI. HTTP/2 is the server's job, and policy the dispatcher's."""

import asyncio
from collections.abc import Mapping
from time import monotonic

from fenlei_serve.dispatch import Dispatcher
from fenlei_serve.errors import Abandoned, BadFraming, NoSuchMethod, Refusal
from fenlei_serve.protocols.base import Method
from fenlei_serve.protocols.routes import Headers
from fenlei_serve.transports.asgi.call import Event, Receive, Scope, Send, TaskCall
from fenlei_serve.transports.asgi.framing import (
    PREFIX,
    Deframer,
    frame,
    status_headers,
    timeout_seconds,
)
from fenlei_serve.transports.compression import ENCODINGS

_CONTENT_TYPE = (b"content-type", b"application/grpc")
_START = {
    "type": "http.response.start",
    "status": 200,
    "headers": [_CONTENT_TYPE],
    "trailers": True,
}
_END_OF_BODY = {"type": "http.response.body"}
_OK = {"type": "http.response.trailers", "headers": [(b"grpc-status", b"0")]}


class GrpcHandler:
    def __init__(self, dispatcher: Dispatcher, methods: Mapping[str, Method]) -> None:
        self._dispatcher, self._methods = dispatcher, methods

    async def serve(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        dispatcher, method = self._dispatcher, self._methods.get(scope["path"])
        call, stream = TaskCall(dispatcher, method, asyncio.current_task()), None
        try:
            if method is None or scope["method"] != "POST":
                raise NoSuchMethod("No method has that name.")
            if "http.response.trailers" not in scope.get("extensions", ()):
                raise BadFraming('gRPC needs the header "te: trailers".')
            if b"grpc-timeout" in headers:
                call.deadline = monotonic() + timeout_seconds(headers[b"grpc-timeout"])
            dispatcher.open(call, method, headers.get(b"authorization", b""))
            if method.streams:
                stream = _Stream(dispatcher, call, method, headers, receive, send)
                await stream.answer_each()
            else:
                event = await receive()
                body = event.get("body", b"")
                message = body[PREFIX.size :]
                # The usual request begins with a chunk that is one whole, plain message.
                if body[: PREFIX.size] != PREFIX.pack(0, len(message)):
                    stream = _Stream(dispatcher, call, method, headers, receive, send)
                    message = await stream.first_message(event)
                reply = await dispatcher.answer_async(call, method, message)
                if method is dispatcher.health.watch:
                    stream = _Stream(dispatcher, call, method, headers, receive, send)
                    await stream.watch_health(reply)
        except (Exception, asyncio.CancelledError) as error:
            refusal: Refusal | None = call.refusal_for(error)
        else:
            refusal = None
        finally:
            call.task = None
            dispatcher.close(call)

        if stream is not None and stream.started:
            await send(_END_OF_BODY)
            await send({**_OK, "headers": status_headers(refusal)} if refusal else _OK)
        elif refusal is not None:  # the protocol's "Trailers-Only"
            accepted = (b"grpc-accept-encoding", ENCODINGS)
            only = [_CONTENT_TYPE, accepted, *status_headers(refusal)]
            await send({**_START, "headers": only, "trailers": False})
            await send(_END_OF_BODY)
        else:
            await send(_START)
            await send({"type": "http.response.body", "body": frame(reply)})
            await send(_OK)


class _Stream:
    """The messages of a call that has several, or whose one comes in pieces."""

    def __init__(
        self,
        dispatcher: Dispatcher,
        call: TaskCall,
        method: Method,
        headers: Headers,
        receive: Receive,
        send: Send,
    ) -> None:
        self._dispatcher, self._call, self._method = dispatcher, call, method
        self._encoding = headers.get(b"grpc-encoding", b"identity")
        self._receive, self._send = receive, send
        self._deframer = Deframer()
        self._more = True
        self.started = False  # the reply's headers have been sent

    async def first_message(self, first: Event) -> bytes:
        """As in grpcio, whatever follows it is not waited for, or read."""
        self._accept(first)
        if (message := await self._next_message()) is None:
            raise BadFraming("The request holds no message.")
        return message

    async def answer_each(self) -> None:
        while (message := await self._next_message()) is not None:
            reply = await self._dispatcher.answer_async(self._call, self._method, message)
            del message  # an idle stream must not keep its last one
            await self._reply(reply)
            if self._deframer:
                await asyncio.sleep(0)  # a backlog of messages takes turns with other calls
        await self._start()

    async def watch_health(self, first: bytes) -> None:
        self._dispatcher.close(self._call)  # a watch holds nothing, and has no time limit
        health, replies = self._dispatcher.health, asyncio.Queue[bytes | None]()
        loop = asyncio.get_running_loop()

        def watcher(reply: bytes | None) -> None:
            loop.call_soon_threadsafe(replies.put_nowait, reply)

        health.subscribe(watcher, first)
        try:
            while (reply := await replies.get()) is not None:
                await self._reply(reply)
        finally:
            health.unsubscribe(watcher)

    async def _next_message(self) -> bytes | None:
        deframer = self._deframer
        while (taken := deframer.take()) is None:
            if deframer:
                size = deframer.next_size()
                self._dispatcher.receiving(self._call, self._method, len(deframer), size)
            if self._more:
                self._accept(await self._receive())
            elif deframer:
                raise BadFraming("The request ends inside a message.")
            else:
                return None
        compressed, message = taken
        self._dispatcher.receiving(self._call, self._method, len(message), len(message))
        if not compressed:
            return message
        if self._encoding == b"identity":
            raise BadFraming("A message is compressed, but grpc-encoding names no compression.")
        return await self._call.inflate(self._encoding, message)

    def _accept(self, event: Event) -> None:
        if event["type"] != "http.request":
            raise Abandoned()
        self._deframer.feed(event.get("body", b""))
        self._more = event.get("more_body", False)

    async def _start(self) -> None:
        if not self.started:
            self.started = True
            await self._send(_START)

    async def _reply(self, message: bytes) -> None:
        try:
            await self._start()
            await self._send({**_END_OF_BODY, "body": frame(message), "more_body": True})
        except OSError:  # ASGI's sign that the caller has gone
            raise Abandoned() from None
