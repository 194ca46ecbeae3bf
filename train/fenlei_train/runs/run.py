"""A run: the trained network and all that is needed to export it. Its folder holds no text."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from fenlei import spec
from fenlei.errors import ModelError
from fenlei.evaluation.metrics import Evaluation
from fenlei_train import architectures
from fenlei_train.architectures.network import Network
from fenlei_train.runs import storage

FILE_NAME = "run.safetensors"


class Rows(NamedTuple):
    texts: list[str]
    labels: list[list[str]]


@dataclass(frozen=True)
class Run:
    network: Network
    info: spec.ModelInfo
    # Known only to the process that trained it, and never saved:
    dev: Evaluation | None = None
    unseen_rows: Rows | None = None  # dev rows that this network did not learn from


class _StoredRows(Struct):
    texts: list[str]
    labels: list[list[int]]


class _Header(Struct, omit_defaults=True):
    info: spec.ModelInfo
    shape: dict[str, Any]
    dev_rows: _StoredRows | None = None  # only in format 1


def save(run: Run, folder: Path) -> None:
    header = _Header(run.info, msgspec.to_builtins(run.network.shape))
    storage.write(folder / FILE_NAME, header, run.network.state_dict())


def load(folder: Path) -> Run:
    path = folder / FILE_NAME
    if not path.is_file():
        raise ModelError(f"{folder}: is not a finished run folder: it has no {FILE_NAME}.")
    header, weights, version = storage.read(path, _Header)
    info = spec.upgraded(header.info, version)
    network_type = architectures.find(info.architecture).network
    shape = {"counting": msgspec.to_builtins(info.counting)} | header.shape
    try:
        network = network_type(msgspec.convert(shape, network_type.shape_type))  # type: ignore[call-arg]
        network.load_state_dict(weights)
    except (msgspec.ValidationError, RuntimeError) as error:
        raise ModelError(f"{path}: is damaged (its weights do not fit its network).") from error
    unseen = None
    if header.dev_rows and not info.counting:  # format 1's n-gram head also learnt its dev rows
        names = [[info.labels[index] for index in row] for row in header.dev_rows.labels]
        unseen = Rows(header.dev_rows.texts, names)
    return Run(network.eval(), info, unseen_rows=unseen)
