"""The models being served, by name, kept up to date with their files."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from math import inf
from pathlib import Path

from fenlei._util.files import StrPath
from fenlei.errors import FenleiError, InputError, ModelError
from fenlei.modelfile import model_name, versions
from fenlei_serve.errors import NoSuchVersion, NotFound
from fenlei_serve.monitoring.logs import log
from fenlei_serve.monitoring.metrics import Counts, Metrics
from fenlei_serve.served import ServedModel

# A replaced version stays this long, for clients that are part-way through a split input.
KEEP_REPLACED_SECONDS = 30
_MOST_LOOKS_BETWEEN_TRIES = 64

Paths = StrPath | Iterable[StrPath]
Loader = Callable[[str, Path], ServedModel]
Stamp = tuple[int, ...]


@dataclass
class _Attempt:
    """The last try at loading a file."""

    stamp: Stamp
    failures: int
    retry_at: float = inf  # the number of a look


def _stamp(file: Path) -> Stamp:
    try:
        status = file.stat()
    except OSError:
        return ()
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class Slot:
    """One name, and the best version that its path has offered."""

    current: ServedModel

    def __init__(self, name: str, path: Path, load: Loader, metrics: Metrics) -> None:
        self.name = name
        self.replaced: ServedModel | None = None
        self._path, self._loader, self._metrics = path, load, metrics
        self._replaced_at = 0.0
        self._looks = 0
        self._ignored: list[Path] = []
        self._seen = self._look()
        self._tried: dict[Path, _Attempt] = {}
        errors = []
        for file, stamp in self._seen.items():
            try:
                self.current, self._file = self._load(file, stamp), file
                break
            except FenleiError as error:
                errors.append((file, error))
        else:
            raise errors[0][1] if errors else versions.no_model(path, self._ignored)
        for file, failure in errors:
            self._reject(file, failure)

    def refresh(self) -> None:
        if time.monotonic() > self._replaced_at + KEEP_REPLACED_SECONDS:
            self.replaced = None
        before, self._seen = self._seen, self._look()
        self._tried = {file: tried for file, tried in self._tried.items() if file in self._seen}
        for file, stamp in self._seen.items():
            tried = self._tried.get(file)
            due = tried is None or tried.stamp != stamp or self._looks >= tried.retry_at
            # A file that has changed since the last look may still be being copied.
            if due and stamp == before.get(file):
                self.replaced = None  # never three versions in memory at once
                try:
                    self._swap(self._load(file, stamp), file)
                except Exception as error:
                    self._reject(file, error)
            if file == self._file:  # the rest are older, and wanted only if this one is removed
                return

    def _look(self) -> dict[Path, Stamp]:
        self._looks += 1
        files, ignored = versions.scan(self._path)
        for file in sorted(set(ignored) - set(self._ignored)):
            reason = "its name is not a number, as in 2.onnx"
            log("file ignored", logging.WARNING, model=self.name, file=file, reason=reason)
        self._ignored = ignored
        return {file: _stamp(file) for file in files}

    def _load(self, file: Path, stamp: Stamp) -> ServedModel:
        last = self._tried.get(file)
        self._tried[file] = _Attempt(stamp, last.failures if last and last.stamp == stamp else 0)
        model = self._loader(self.name, file)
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
        # Only a file's own content fails for good. Memory, a disk or a GPU may come back.
        tried = self._tried[file]
        if tried.stamp and (
            not isinstance(error, ModelError) or isinstance(error.__cause__, OSError)
        ):
            tried.retry_at = self._looks + min(2**tried.failures, _MOST_LOOKS_BETWEEN_TRIES)
            tried.failures += 1
        fields = {"model": self.name, "file": file, "serving": self.current.version}
        log("model rejected", logging.ERROR, **fields, reason=str(error) or repr(error))


def name_models(paths: Paths) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        # Under a locale that is not UTF-8, a path's Chinese bytes arrive as surrogates.
        name = model_name(path).encode(errors="surrogateescape").decode(errors="replace")
        if name in named:
            raise InputError(f'{named[name]} and {path} would both be called "{name}". Rename one.')
        named[name] = path
    if not named:
        raise InputError("Name a model file to serve.")
    return named


class ModelSet:
    def __init__(self, paths: Paths, load: Loader, metrics: Metrics) -> None:
        named = name_models(paths)
        self._slots = [Slot(name, path, load, metrics) for name, path in named.items()]
        self._by_name = {slot.name: slot for slot in self._slots}
        if len(self._slots) == 1:
            self._by_name[""] = self._slots[0]

    def __iter__(self) -> Iterator[ServedModel]:
        return (slot.current for slot in self._slots)

    def find(self, name: str, version: str = "") -> ServedModel:
        if (slot := self._by_name.get(name)) is None:
            problem = "No model has that name" if name else "Several models are served"
            raise NotFound(f"{problem}. Choose one of: {', '.join(m.name for m in self)}.")
        if not version:
            return slot.current
        for model in (slot.current, slot.replaced):
            if model and version == model.version:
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
