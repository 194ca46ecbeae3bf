"""The models being served, by name, kept up to date with their files."""

import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from fenlei.errors import FenleiError, InputError, ModelError
from fenlei.modelfile import FILE_NAME, model_name
from fenlei_serve.errors import NoSuchModel, NoSuchVersion
from fenlei_serve.monitoring.logs import log
from fenlei_serve.monitoring.metrics import Counts, Metrics
from fenlei_serve.options import ServeOptions
from fenlei_serve.served import ServedModel

# A replaced version stays this long, for clients that are part-way through a split input.
KEEP_REPLACED_SECONDS = 30

Stamp = tuple[int, ...]


def model_files(path: Path) -> list[Path]:
    """What `path` offers, best first: itself, its model.onnx, or its numbered versions."""
    if not path.is_dir():
        return [path]
    if (path / FILE_NAME).exists():
        return [path / FILE_NAME]
    numbered = [(file.stem, file) for file in path.glob("*.onnx")]
    numbered += [(file.parent.name, file) for file in path.glob(f"*/{FILE_NAME}")]
    versions = sorted((int(number), file) for number, file in numbered if number.isdecimal())
    return [file for _, file in reversed(versions)]


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Slot:
    """One name, and the best version that its path has offered."""

    current: ServedModel

    def __init__(self, name: str, path: Path, options: ServeOptions, metrics: Metrics) -> None:
        self.name = name
        self.replaced: ServedModel | None = None
        self._path, self._options, self._metrics = path, options, metrics
        self._replaced_at = 0.0
        self._seen = self._look()
        self._tried: dict[Path, Stamp] = {}
        errors = []
        for file, stamp in self._seen.items():
            try:
                self.current, self._file = self._load(file, stamp), file
                break
            except FenleiError as error:
                errors.append((file, error))
        else:
            empty = ModelError(f"{path}: holds no model.onnx, and no versions such as 1.onnx.")
            raise errors[0][1] if errors else empty
        for file, failure in errors:
            self._reject(file, failure)

    def refresh(self) -> None:
        if time.monotonic() > self._replaced_at + KEEP_REPLACED_SECONDS:
            self.replaced = None
        before, self._seen = self._seen, self._look()
        self._tried = {file: stamp for file, stamp in self._tried.items() if file in self._seen}
        for file, stamp in self._seen.items():
            # A file that has changed since the last look may still be being copied.
            if stamp == before.get(file) and stamp != self._tried.get(file):
                self.replaced = None  # never three versions in memory at once
                try:
                    self._swap(self._load(file, stamp), file)
                except Exception as error:
                    self._reject(file, error)
            if file == self._file:  # the rest are older, and wanted only if this one is removed
                return

    def _look(self) -> dict[Path, Stamp]:
        return {file: _stamp(file) for file in model_files(self._path)}

    def _load(self, file: Path, stamp: Stamp) -> ServedModel:
        self._tried[file] = stamp
        model = ServedModel(self.name, file, self._options, self._metrics)
        self._metrics.count("model_loads", self.name, "loaded")
        log(
            "model loaded",
            model=self.name,
            version=model.version,
            file=file,
            backend=model.classifier.backend.name,
            seconds=round(model.load_seconds, 3),
        )
        return model

    def _swap(self, model: ServedModel, file: Path) -> None:
        if file != self._file:
            self._tried.pop(self._file, None)  # a rollback may need it again
        self._file = file
        if model.version != self.current.version:
            self.replaced, self._replaced_at = self.current, time.monotonic()
            self.current = model

    def _reject(self, file: Path, error: Exception) -> None:
        self._metrics.count("model_loads", self.name, "rejected")
        fields = {"model": self.name, "file": file, "serving": self.current.version}
        log("model rejected", logging.ERROR, **fields, reason=str(error) or repr(error))


def name_models(paths: Sequence[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in paths:
        # Under a locale that is not UTF-8, a path's Chinese bytes arrive as surrogates.
        name = model_name(path).encode(errors="surrogateescape").decode(errors="replace")
        if name in named:
            raise InputError(f'{named[name]} and {path} would both be called "{name}". Rename one.')
        named[name] = path
    if not named:
        raise InputError("Name a model file to serve.")
    return named


class ModelSet:
    def __init__(self, paths: Sequence[Path], options: ServeOptions, metrics: Metrics) -> None:
        named = name_models(paths)
        self._slots = [Slot(name, path, options, metrics) for name, path in named.items()]
        self._by_name = {slot.name: slot for slot in self._slots}
        if len(self._slots) == 1:
            self._by_name[""] = self._slots[0]

    def __iter__(self) -> Iterator[ServedModel]:
        return (slot.current for slot in self._slots)

    def find(self, name: str, version: str = "") -> ServedModel:
        if (slot := self._by_name.get(name)) is None:
            problem = "No model has that name" if name else "Several models are served"
            raise NoSuchModel(f"{problem}. Choose one of: {', '.join(m.name for m in self)}.")
        for model in (slot.current, slot.replaced):
            if model and version in ("", model.version):
                return model
        raise NoSuchVersion(f"That version is not served. The current is {slot.current.version}.")

    def refresh(self) -> None:
        for slot in self._slots:
            try:
                slot.refresh()
            except OSError as error:
                log("model folder unreadable", logging.ERROR, model=slot.name, reason=str(error))

    def gauges(self) -> Counts:
        gauges: Counts = {}
        for model in self:
            gauges["model_workers", model.name, model.version] = 1
            gauges["queued_calls", model.name] = len(model.batcher or ())
        return gauges
