"""Tensors with a typed header, in one safetensors file that is checked when it is read."""

import hashlib
from pathlib import Path
from typing import TypeVar

import msgspec
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fenlei._util.files import write_whole
from fenlei.errors import ModelError

FORMAT_VERSION = 2

Header = TypeVar("Header")


def write(path: Path, header: object, tensors: dict[str, Tensor]) -> None:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    encoded = msgspec.json.encode(header).decode()
    metadata = {
        "format": str(FORMAT_VERSION),
        "header": encoded,
        "sha256": _digest(encoded, tensors),
    }
    write_whole(path, save(tensors, metadata))


def read(path: Path, header_type: type[Header]) -> tuple[Header, dict[str, Tensor], int]:
    """The header, the tensors and the format version."""
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
        if metadata["format"] not in map(str, range(1, FORMAT_VERSION + 1)):
            raise ModelError(
                f"{path}: has format version {metadata['format'][:20]!r}, and this fenlei reads "
                f"up to {FORMAT_VERSION}. Upgrade fenlei."
            )
        if metadata["sha256"] != _digest(metadata["header"], tensors):
            raise ModelError(f"{path}: is damaged (its checksum does not match).")
        header = msgspec.json.decode(metadata["header"], type=header_type)
        return header, tensors, int(metadata["format"])
    except (SafetensorError, KeyError, msgspec.DecodeError) as error:
        raise ModelError(f"{path}: is damaged, or was not written by fenlei.") from error


def _digest(header: str, tensors: dict[str, Tensor]) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(tensors):
        digest.update(name.encode())
        digest.update(tensors[name].flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()
