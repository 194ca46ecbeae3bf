"""Which model file a path stands for: itself, a run folder's, or the newest numbered version."""

import logging
from pathlib import Path

from fenlei import modelfile
from fenlei.errors import ModelError

_log = logging.getLogger(__name__)


def scan(path: Path) -> tuple[list[Path], list[Path]]:
    """The files that `path` offers, best first, and those in it that have no version number."""
    if not path.is_dir():
        return [path], []
    if (path / modelfile.FILE_NAME).exists():
        return [path / modelfile.FILE_NAME], []
    named = [(file.stem, file) for file in path.glob("*.onnx")]
    named += [(file.parent.name, file) for file in path.glob(f"*/{modelfile.FILE_NAME}")]
    versions = sorted((int(name), file) for name, file in named if name.isdecimal())
    # A hidden name is how programs mark a copy that is not finished.
    ignored = sorted(file for name, file in named if not (name.isdecimal() or name.startswith(".")))
    return [file for _, file in reversed(versions)], ignored


def newest(path: Path) -> Path:
    """The file to load for `path`. Files that have no version number are logged as ignored."""
    files, ignored = scan(path)
    if not files:
        raise no_model(path, ignored)
    for file in ignored:
        _log.warning("%s: ignored, because its name is not a number, as in 2.onnx.", file)
    return files[0]


def no_model(folder: Path, ignored: list[Path]) -> ModelError:
    advice = f" Rename {ignored[0].relative_to(folder)}, or give its own path." if ignored else ""
    return ModelError(f"{folder}: holds no model.onnx, and no versions such as 1.onnx.{advice}")
