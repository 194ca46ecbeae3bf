"""What an HTTP protocol gives a transport: routes, and their replies."""

from collections.abc import Mapping, MutableSequence, Sequence
from typing import Any, TypeVar

import msgspec
from google.protobuf.message import Message
from msgspec import Struct

from fenlei_serve.errors import BadRequest
from fenlei_serve.protocols.base import Method

T = TypeVar("T")
Headers = dict[bytes, bytes]
HeaderList = Sequence[tuple[bytes, bytes]]

JSON = b"application/json"
JSON_HEADERS = ((b"content-type", JSON), (b"x-content-type-options", b"nosniff"))


class Response(Struct, gc=False):
    body: bytes
    headers: HeaderList = JSON_HEADERS
    status: int = 200


class Error(Struct):
    """`error` says what is wrong, and `status` is the name that gRPC has for it."""

    error: str
    status: str


class Route(Struct, frozen=True):
    """Its method's reader takes the body, the headers, and the path's parameters in order."""

    verb: str
    path: str  # with parameters in braces
    method: Method
    summary: str
    reply: Any = dict[str, Any]  # the types that the OpenAPI document shows
    request: Any = None
    # Programs may send a body that is not marked as JSON, as Triton's client does.
    any_content_type: bool = False


def json_response(value: object) -> Response:
    return Response(msgspec.json.encode(value))


def read_json(decoder: "msgspec.json.Decoder[T]", body: bytes) -> T:
    try:
        return decoder.decode(body)
    except msgspec.DecodeError as error:
        # It can quote a key of any length.
        raise BadRequest(f"The request is not valid: {error!s:.200}.") from None
    except (UnicodeDecodeError, RecursionError):
        raise BadRequest("The request is not UTF-8, or is nested too deeply.") from None


def as_json(message: Message) -> dict[str, Any]:
    """Every field by its own name. Protobuf's own mapping would quote 64-bit numbers."""
    fields: dict[str, Any] = {}
    for name in message.DESCRIPTOR.fields_by_name:
        value = getattr(message, name)
        if isinstance(value, Mapping):
            value = dict(value)
        elif isinstance(value, MutableSequence):
            value = [as_json(item) if isinstance(item, Message) else item for item in value]
        fields[name] = as_json(value) if isinstance(value, Message) else value
    return fields
