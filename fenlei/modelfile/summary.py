"""What a model file says about itself, as plain data."""

from typing import Annotated, Any

import msgspec

from fenlei.errors import ModelError
from fenlei.evaluation.intervals import wilson_interval
from fenlei.modelfile import ModelFile
from fenlei.spec import TEXT_JOINER, ModelInfo

_Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]


class Training(msgspec.Struct, frozen=True):
    """What training recorded. An older file lacks some of it.

    There are no dev figures if no row could be spared, or the model changed after they were taken.
    """

    fenlei: str | None = None
    data_fingerprint: str | None = None
    label_rows: dict[str, _Count] = {}
    train_rows: _Count | None = None
    dev_rows: _Count = 0
    cross_validated: bool = False
    dev_accuracy: _Share | None = None
    dev_macro_f1: _Share | None = None


def training_of(info: ModelInfo) -> Training:
    """`info.training`, with its types checked."""
    try:
        return msgspec.convert(info.training, Training)
    except msgspec.ValidationError as error:
        raise ModelError(f"The model's record of its training is damaged: {error}.") from error


def summarise(file: ModelFile) -> dict[str, Any]:
    """The file's metadata without its probes, and what follows from the file itself."""
    info: dict[str, Any] = msgspec.to_builtins(file.info)
    del info["probes"]
    training = training_of(file.info)
    accuracy = training.dev_accuracy
    interval = None if accuracy is None else wilson_interval(accuracy, training.dev_rows)
    return {
        "version": file.version,
        "format": file.format,
        "bytes": len(file.content),
        **info,
        "text_joiner": TEXT_JOINER,
        "dev_accuracy_interval": interval,
    }
