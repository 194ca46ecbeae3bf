"""The Open Inference Protocol's BYTES tensors. A cell is a 4-byte length and that many bytes."""

import struct
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import lru_cache

import msgspec

from fenlei._util.arrays import Floats, Ints, regroup
from fenlei.inference.v1 import inference_pb2 as pb
from fenlei_serve.errors import BadRequest
from fenlei_serve.options import Limits
from fenlei_serve.protocols.base import check_count

INPUT = "text"

_LENGTH = struct.Struct("<I")
_SCORE = b"0.000000"  # as wide as any other


def _cell(content: bytes) -> bytes:
    return _LENGTH.pack(len(content)) + content


def json_cells(rows: Iterable[object]) -> bytes:
    return b"".join(map(_cell, map(msgspec.json.encode, rows)))


class LabelCells:
    """A model's labels as cells, packed once, so that a reply only has to join them."""

    def __init__(self, labels: Sequence[str]) -> None:
        self.names = msgspec.json.encode(labels).decode()
        self._labels = labels
        self._cells = [_cell(label.encode()) for label in (*labels, "")]  # NO_LABEL is -1
        self._formats = [_ranked_format(*pair) for pair in enumerate(labels)]

    def single(self, ids: list[int]) -> bytes:
        return b"".join([self._cells[label] for label in ids])

    def lists(self, ids: list[int], counts: list[int]) -> bytes:
        """A JSON list in each cell."""
        return json_cells(regroup([self._labels[label] for label in ids], counts))

    def ranked(self, ids: Ints, scores: Floats) -> bytes:
        """Cells of `score:id:label`, as Triton's classification extension has them."""
        formats: list[bytes] = [self._formats[label] for label in ids.ravel().tolist()]
        return b"".join(formats) % tuple(scores.ravel().tolist())


label_cells = lru_cache(maxsize=256)(LabelCells)


def _ranked_format(label: int, name: str) -> bytes:
    cell = _cell(_SCORE + f":{label}:{name}".encode())
    return cell.replace(b"%", b"%%").replace(_SCORE, b"%8f", 1)


def read_texts(request: pb.ModelInferRequest, limits: Limits) -> list[str]:
    if [(tensor.name, tensor.datatype) for tensor in request.inputs] != [(INPUT, "BYTES")]:
        raise BadRequest(f'Send one input, named "{INPUT}", of type BYTES.')
    (tensor,) = request.inputs
    if not tensor.shape or tensor.shape[1:] not in ([], [1]):
        raise BadRequest("The input's shape must be [N] or [N, 1].")
    count = tensor.shape[0]
    check_count(count, limits)
    cells = tensor.contents.bytes_contents[:]
    if request.raw_input_contents:
        if cells or len(request.raw_input_contents) > 1:
            raise BadRequest("Send the input once: raw, or in its contents.")
        cells = unpack_cells(request.raw_input_contents[0], count)
    if len(cells) != count:
        raise BadRequest(f"The input's shape says {count:,} texts, but it holds {len(cells):,}.")
    try:
        return [cell.decode() for cell in cells]
    except UnicodeDecodeError as error:
        raise BadRequest(f"Text {cells.index(error.object)} is not UTF-8.") from None


def unpack_cells(raw: bytes, count: int) -> list[bytes]:
    cells: list[bytes] = []
    end, length_at = 0, _LENGTH.unpack_from
    with suppress(struct.error):  # no room is left for a length
        for _ in range(count):
            start = end + 4
            end = start + length_at(raw, end)[0]
            cells.append(raw[start:end])
    if end != len(raw):
        raise BadRequest("The input's length prefixes do not match its shape and its size.")
    return cells
