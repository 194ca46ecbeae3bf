"""HTTP requests on ASGI: routing, bodies, errors as JSON, and CORS."""

import asyncio
import re

import msgspec

from fenlei_serve.dispatch import Dispatcher
from fenlei_serve.errors import (
    Abandoned,
    Forbidden,
    NoSuchMethod,
    Refusal,
    Unsupported,
    WrongVerb,
)
from fenlei_serve.protocols.inference_rest import JSON_LENGTH
from fenlei_serve.protocols.routes import JSON, JSON_HEADERS, Error, Headers, Response, Route
from fenlei_serve.transports.asgi.call import Event, Receive, Scope, Send, TaskCall

_ADVICE = {401: (b"www-authenticate", b"Bearer"), 429: (b"retry-after", b"1")}
_PREFLIGHT = Response(
    b"",
    [
        (b"access-control-allow-methods", b"GET, POST"),
        (
            b"access-control-allow-headers",
            b"authorization, content-type, content-encoding, " + JSON_LENGTH,
        ),
        (b"access-control-max-age", b"600"),
    ],
)


def error_response(refusal: Refusal) -> Response:
    advice = _ADVICE.get(refusal.http_status)
    body = msgspec.json.encode(Error(str(refusal), refusal.status))
    return Response(body, [*JSON_HEADERS, advice] if advice else JSON_HEADERS, refusal.http_status)


class HttpHandler:
    def __init__(self, dispatcher: Dispatcher, routes: list[Route]) -> None:
        self._dispatcher = dispatcher
        self._fixed = {route.path: route for route in routes if "{" not in route.path}
        self._patterns = [
            (re.compile(re.sub(r"{\w+}", "([^/]+)", route.path)), route)
            for route in routes
            if "{" in route.path
        ]

    async def serve(self, scope: Scope, headers: Headers, receive: Receive, send: Send) -> None:
        dispatcher, access, path = self._dispatcher, self._dispatcher.access, scope["path"]
        if mounted_at := scope.get("root_path"):
            path = path.removeprefix(mounted_at)
        route, parameters = (self._fixed[path], ()) if path in self._fixed else self._match(path)
        call = TaskCall(dispatcher, route.method if route else None, asyncio.current_task())
        try:
            access.check_host(headers.get(b"host", b"localhost"), (scope.get("server") or ("",))[0])
            if route is None:
                raise NoSuchMethod("Nothing is at that path. /openapi.json lists the routes.")
            verb = scope["method"]
            if verb == "OPTIONS" and b"origin" in headers:
                if not access.allows_origin(headers[b"origin"]):
                    raise Forbidden("Pages of that site may not call this server.")
                response = _PREFLIGHT
            elif verb != route.verb and (verb, route.verb) != ("HEAD", "GET"):
                raise WrongVerb(f"That path takes {route.verb}.")
            else:
                dispatcher.open(call, route.method, headers.get(b"authorization", b""))
                body = b""
                if route.request:
                    if headers.get(b"content-type") != JSON:
                        _check_content_type(route, headers)
                    event = await receive()
                    body = event.get("body", b"")
                    if event.get("more_body") or not body or b"content-encoding" in headers:
                        body = await self._read(call, route, headers, event, receive)
                response = await dispatcher.answer_async(
                    call, route.method, body, (headers, *parameters)
                )
        except (Exception, asyncio.CancelledError) as error:
            response = error_response(call.refusal_for(error))
            if route and isinstance(error, WrongVerb):
                response.headers = [*response.headers, (b"allow", route.verb.encode())]
        finally:
            call.task = None
            dispatcher.close(call)

        sent = [*response.headers, (b"content-length", b"%d" % len(response.body))]
        if access.origins:
            sent.append((b"vary", b"origin"))
            if (origin := headers.get(b"origin")) and access.allows_origin(origin):
                sent.append((b"access-control-allow-origin", origin))
                sent.append((b"access-control-expose-headers", JSON_LENGTH))
        await send({"type": "http.response.start", "status": response.status, "headers": sent})
        await send({"type": "http.response.body", "body": response.body})

    def _match(self, path: str) -> tuple[Route | None, tuple[str, ...]]:
        for pattern, route in self._patterns:
            if match := pattern.fullmatch(path):
                return route, match.groups()
        return None, ()

    async def _read(
        self, call: TaskCall, route: Route, headers: Headers, event: Event, receive: Receive
    ) -> bytes:
        """The whole of a body that begins with `event`."""
        declared = int(headers.get(b"content-length", 0))  # the server has checked its form
        body = bytearray()
        while event["type"] == "http.request":
            body += event.get("body", b"")
            self._dispatcher.receiving(call, route.method, len(body), max(declared, len(body)))
            if not event.get("more_body"):
                encoding = headers.get(b"content-encoding", b"identity").lower()
                plain = encoding == b"identity"
                return bytes(body) if plain else await call.inflate(encoding, bytes(body))
            event = await receive()
        raise Abandoned()


def _check_content_type(route: Route, headers: Headers) -> None:
    """A page on another site can send any body unasked, but cannot mark it as JSON."""
    media_type = headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
    # Browsers send Origin with every POST, and other programs have no reason to.
    unmarked = media_type in (b"", b"application/octet-stream") and b"origin" not in headers
    if media_type != JSON and not (unmarked and route.any_content_type):
        raise Unsupported("Send the header Content-Type: application/json.")
