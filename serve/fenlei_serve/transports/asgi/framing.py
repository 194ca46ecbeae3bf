"""gRPC over HTTP/2, as PROTOCOL-HTTP2.md in gRPC's repository gives it: frames and headers."""

import re
import struct
from urllib.parse import quote

from fenlei_serve.errors import BadFraming, Refusal

PREFIX = struct.Struct(">BI")  # whether the message is compressed, and its length

# Those that we give. Importing grpcio for them would cost this transport 7 MB.
STATUS_CODES = {
    "CANCELLED": 1,
    "INVALID_ARGUMENT": 3,
    "DEADLINE_EXCEEDED": 4,
    "NOT_FOUND": 5,
    "PERMISSION_DENIED": 7,
    "RESOURCE_EXHAUSTED": 8,
    "FAILED_PRECONDITION": 9,
    "UNIMPLEMENTED": 12,
    "INTERNAL": 13,
    "UNAVAILABLE": 14,
    "UNAUTHENTICATED": 16,
}

_TIMEOUT = re.compile(rb"(\d{1,8})([HMSmun])")
_UNIT_SECONDS = {b"H": 3600, b"M": 60, b"S": 1, b"m": 1e-3, b"u": 1e-6, b"n": 1e-9}
_UNESCAPED = "".join(map(chr, range(0x20, 0x7F))).replace("%", "")
_MOST_MESSAGE_CHARACTERS = 600  # escaped, they stay within the 8 KB of headers that clients take


def frame(message: bytes) -> bytes:
    return PREFIX.pack(0, len(message)) + message


class Deframer:
    """From bytes, cut anywhere, to messages."""

    def __init__(self) -> None:
        self._buffer = bytearray()

    def __len__(self) -> int:
        """The bytes that have not been taken."""
        return len(self._buffer)

    def feed(self, chunk: bytes) -> None:
        self._buffer += chunk

    def next_size(self) -> int:
        """The length of the next message, or 0 while that is not known."""
        return PREFIX.unpack_from(self._buffer)[1] if len(self) >= PREFIX.size else 0

    def take(self) -> tuple[bool, bytes] | None:
        """Whether the next message is compressed, and its bytes, once all of them are here."""
        end = PREFIX.size + self.next_size()
        if self._buffer and self._buffer[0] > 1:
            raise BadFraming("A message's compression flag must be 0 or 1.")
        if len(self) < end:
            return None
        compressed = bool(self._buffer[0])
        with memoryview(self._buffer) as view:
            message = bytes(view[PREFIX.size : end])
        del self._buffer[:end]
        return compressed, message


def timeout_seconds(header: bytes) -> float:
    if not (match := _TIMEOUT.fullmatch(header)):
        raise BadFraming("grpc-timeout is malformed.")
    return int(match[1]) * _UNIT_SECONDS[match[2]]


def status_headers(refusal: Refusal) -> list[tuple[bytes, bytes]]:
    message = str(refusal)[:_MOST_MESSAGE_CHARACTERS].strip()
    return [
        (b"grpc-status", b"%d" % STATUS_CODES[refusal.status]),
        (b"grpc-message", quote(message, _UNESCAPED, errors="replace").encode()),
    ]
