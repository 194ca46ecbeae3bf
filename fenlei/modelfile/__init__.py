"""Reading `model.onnx`. Nothing in the file is trusted, and nothing in it is run as code."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from fenlei import spec
from fenlei.errors import ModelError
from fenlei.modelfile.v1 import modelfile_pb2

FILE_NAME = "model.onnx"
MAX_BYTES = 2**31 - 1  # protobuf's own limit

_DTYPES = {1: "<f4", 2: "u1", 6: "<i4", 10: "<f2"}  # by ONNX's type code


@dataclass(frozen=True)
class ModelFile:
    path: Path
    content: bytes
    info: spec.ModelInfo
    checksum: str
    tables: dict[str, NDArray[Any]]
    format: int = spec.FORMAT_VERSION

    @property
    def version(self) -> str:
        return self.checksum[:12]

    @property
    def outputs(self) -> dict[str, int]:
        """The width of each of the graph's outputs."""
        widths = {spec.OUTPUT_NAME: len(self.info.labels)}
        if self.format == 1 and self.info.counting:  # an engine needs room for it, though unused
            widths["features"] = len(self.table("head_weight", None, None))
        return widths

    def has_table(self, name: str) -> bool:
        return name in self.tables

    def table(self, name: str, *shape: int | None) -> NDArray[Any]:
        """A named tensor, which must have `shape`. None stands for any size but zero."""
        if (table := self.tables.get(name)) is None:
            raise self.damaged(f"table {name} is missing or cut off")
        fits = table.ndim == len(shape) and all(
            wanted in (None, size) for wanted, size in zip(shape, table.shape, strict=True)
        )
        if not fits or table.size == 0:
            raise self.damaged(f"table {name} has the shape {table.shape}")
        return table

    def damaged(self, reason: str) -> ModelError:
        return _damaged(self.path, reason)


def checksum(graph: bytes, info: bytes) -> str:
    digest = hashlib.sha256(graph)
    digest.update(info)
    return digest.hexdigest()


def model_name(path: Path) -> str:
    """A model is named after its file, or after its folder when the file is model.onnx."""
    path = Path(os.path.abspath(path))  # noqa: PTH100  (a link keeps its own name)
    if path.is_dir():
        return path.name
    return path.parent.name if path.name == FILE_NAME else path.stem


def read(path: Path) -> ModelFile:
    if path.is_dir():
        path = path / FILE_NAME
    try:
        if path.stat().st_size > MAX_BYTES:
            raise ModelError(f"{path}: is over 2 GB, so it is not a model file.")
        return parse(path.read_bytes(), path)
    except OSError as error:
        raise ModelError(f"{path}: {error.strerror}.") from error


def parse(content: bytes, path: Path) -> ModelFile:
    try:
        model = modelfile_pb2.Model.FromString(content)
        graph_bytes = model.graph
        graph = modelfile_pb2.Graph.FromString(graph_bytes)
    except DecodeError as error:
        raise _damaged(path, "it is cut off, or is not an ONNX file") from error
    metadata = {entry.key.decode(errors="replace"): entry.value for entry in model.metadata}
    if spec.VERSION_KEY not in metadata:
        raise ModelError(f"{path}: is cut off, or is not a model file that fenlei exported.")
    version = metadata[spec.VERSION_KEY].decode(errors="replace")
    if version not in map(str, range(1, spec.FORMAT_VERSION + 1)):
        raise ModelError(
            f"{path}: has format version {version[:20]!r}, and this fenlei reads up to "
            f"{spec.FORMAT_VERSION}. Upgrade fenlei."
        )
    info = metadata.get(spec.INFO_KEY, b"")
    digest = checksum(graph_bytes, info)
    if digest.encode() != metadata.get(spec.CHECKSUM_KEY):
        raise _damaged(path, "its checksum does not match")
    if not _is_self_contained(model, graph):
        raise ModelError(f"{path}: points at outside data or operators, which ours never do.")
    try:
        decoded = msgspec.json.decode(info, type=spec.ModelInfo)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise _damaged(path, f"its metadata is wrong: {error}") from error
    decoded = spec.upgraded(decoded, int(version))
    return ModelFile(path, content, decoded, digest, _tables(graph), int(version))


def _tables(graph: modelfile_pb2.Graph) -> dict[str, NDArray[Any]]:
    tables = {}
    for tensor in graph.initializers:
        with suppress(KeyError, ValueError):  # `ModelFile.table` reports one that is needed
            table = np.frombuffer(tensor.raw_data, _DTYPES[tensor.data_type])
            tables[tensor.name.decode()] = table.reshape(tensor.dims)
    return tables


def _is_self_contained(model: modelfile_pb2.Model, graph: modelfile_pb2.Graph) -> bool:
    """No tensor names another file, and there is no nested place where one could hide."""
    tensors = list(graph.initializers)
    for node in graph.nodes:
        for held in node.attributes:
            if held.graph or held.graphs or held.sparse_tensor or held.sparse_tensors:
                return False
            tensors += [held.tensor, *held.tensors]
    return not (
        model.training_info
        or model.functions
        or graph.sparse_initializers
        or any(node.domain for node in graph.nodes)
        or any(tensor.external_data or tensor.data_location for tensor in tensors)
    )


def _damaged(path: Path, reason: str) -> ModelError:
    return ModelError(f"{path}: is damaged ({reason}). Copy or export it again.")
