"""A run folder: the trained network and all that is needed to export it again."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from fenlei.errors import ModelError
from fenlei.spec import ModelInfo
from fenlei_train import architectures
from fenlei_train.architectures.network import Network
from fenlei_train.runs import storage

FILE_NAME = "run.safetensors"


class Rows(Struct, frozen=True):
    """Some of the user's own rows, on which an export is checked or calibrated."""

    texts: list[str]
    labels: list[list[int]]


@dataclass(frozen=True)
class Run:
    network: Network
    info: ModelInfo
    train_rows: Rows
    dev_rows: Rows


class _Header(Struct):
    info: ModelInfo
    shape: dict[str, Any]
    train_rows: Rows
    dev_rows: Rows


def save(run: Run, folder: Path) -> None:
    header = _Header(run.info, msgspec.to_builtins(run.network.shape), run.train_rows, run.dev_rows)
    storage.write(folder / FILE_NAME, header, run.network.state_dict())


def load(folder: Path) -> Run:
    path = folder / FILE_NAME
    if not path.is_file():
        raise ModelError(f"{folder}: is not a finished run folder: it has no {FILE_NAME}.")
    header, weights = storage.read(path, _Header)
    network_type = architectures.find(header.info.architecture).network
    try:
        network = network_type(msgspec.convert(header.shape, network_type.shape_type))  # type: ignore[call-arg]
        network.load_state_dict(weights)
    except (msgspec.ValidationError, RuntimeError) as error:
        raise ModelError(f"{path}: is damaged (its weights do not fit its network).") from error
    return Run(network.eval(), header.info, header.train_rows, header.dev_rows)
