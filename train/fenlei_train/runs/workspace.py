"""The part of a run folder that exists only until training ends: what `--resume` goes on from."""

import hashlib
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from fenlei import modelfile
from fenlei._util.files import write_whole
from fenlei.data import Dataset
from fenlei.errors import OutputError
from fenlei_train.settings import Settings

FOLDER_NAME = "unfinished"
_STAMP = "inputs.sha256"


def check(output: Path, *, force: bool, resume: bool) -> None:
    """Refuse, before any work, to train into a folder that holds something."""
    if output.exists() and not output.is_dir():
        raise OutputError(f"{output}: is a file, but a run needs a folder. Choose another name.")
    stamp = output / FOLDER_NAME / _STAMP
    # A run that stopped before its first checkpoint left nothing worth keeping.
    if force or all(path in (stamp, stamp.parent) for path in output.rglob("*")):
        return
    if not (output / FOLDER_NAME).is_dir():
        raise OutputError(f"{output}: already exists. Choose another name, or add --force.")
    if not resume:
        raise OutputError(
            f"{output}: holds an unfinished run. Add --resume to go on, or --force to start again."
        )


def prepare(output: Path, settings: Settings, datasets: Iterable[Dataset], *, resume: bool) -> Path:
    """The folder for checkpoints. An older run's files stay until the new ones are whole."""
    digest = hashlib.sha256(repr(settings).encode())
    for dataset in datasets:
        digest.update(msgspec.json.encode([dataset.texts, dataset.labels]))
    if settings.unlabelled and settings.unlabelled.is_file():
        digest.update(settings.unlabelled.read_bytes())
    folder = output / FOLDER_NAME
    stamp = folder / _STAMP
    if resume and stamp.exists() and any(folder.rglob("*.safetensors")):
        if stamp.read_bytes() != digest.hexdigest().encode():
            raise OutputError(
                f"{output}: was started with other data or options. Repeat those to resume it, "
                "or start again with --force."
            )
        return folder
    if stamp.exists():
        shutil.rmtree(folder)
    elif folder.exists() and any(not path.name.endswith(".part") for path in folder.iterdir()):
        raise OutputError(f"{folder}: is in the way, and is not fenlei's. Move it.")
    write_whole(stamp, digest.hexdigest().encode())
    return folder


@contextmanager
def finishing(output: Path) -> Iterator[Path]:
    """Yield a folder for the run's files. On success they replace those of an older run."""
    draft = output / FOLDER_NAME / "draft"
    shutil.rmtree(draft, ignore_errors=True)
    yield draft
    names = {path.name for path in draft.iterdir()}
    for name in sorted(names, reverse=True):
        (draft / name).replace(output / name)
    if modelfile.FILE_NAME not in names:
        (output / modelfile.FILE_NAME).unlink(missing_ok=True)  # it is the older run's
    shutil.rmtree(output / FOLDER_NAME)
