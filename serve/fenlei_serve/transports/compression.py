"""Compressed requests."""

import zlib

from fenlei_serve.errors import BadFraming, Unsupported

_WINDOW_BITS = {b"gzip": 16 + zlib.MAX_WBITS, b"deflate": zlib.MAX_WBITS}
ENCODINGS = b",".join([b"identity", *_WINDOW_BITS])


def inflate(encoding: bytes, message: bytes, limit: int) -> bytes:
    """The inflated message, or its first `limit` + 1 bytes if it has more than `limit`."""
    if encoding not in _WINDOW_BITS:
        raise Unsupported("That compression is not served. Use gzip, deflate or none.")
    inflater = zlib.decompressobj(_WINDOW_BITS[encoding])
    try:
        inflated = inflater.decompress(message, limit + 1)
    except zlib.error:
        raise BadFraming("The compressed message is damaged.") from None
    if len(inflated) <= limit and (not inflater.eof or inflater.unused_data):
        raise BadFraming("The compressed message is cut off, or has bytes after its end.")
    return inflated
