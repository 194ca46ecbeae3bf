"""Backends turn texts into scores. Each is imported only when it is asked for."""

import logging
import threading
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Protocol

import numpy as np

from fenlei._util.arrays import Floats
from fenlei._util.files import StrPath
from fenlei.backends import budget, profiles
from fenlei.backends.profiles import Profile
from fenlei.errors import BackendError, option
from fenlei.modelfile import ModelFile

# Each module has `open_backend(file: ModelFile, options: Options) -> Backend` and
# `describe() -> str`. Either, or the import itself, raises BackendError if it cannot run here.
MODULES = {
    "native": "fenlei.backends.native",
    "onnx": "fenlei.backends.onnx",
    "cuda": "fenlei.backends.cuda",
    "tensorrt": "fenlei.backends.tensorrt",
}
ON_GPU = ("tensorrt", "cuda")

# How far a score may lie from its reference. Runtimes round fp16 and int8 in different ways.
_FP32_GAP, _REDUCED_GAP = 0.01, 0.15

_log = logging.getLogger(__name__)
_loading = threading.Lock()  # so that two models are not both promised the same memory


@dataclass(frozen=True)
class Options:
    """What a backend is opened with. Without `threads`, the backend chooses their number."""

    threads: int | None = None
    profile: StrPath | Profile | None = None
    limits: budget.Limits = field(default_factory=budget.Limits)  # `open_backend` plans them


class Backend(Protocol):
    """One model, loaded on one runtime."""

    name: str
    # Cheap enough to call on a request's own thread, so that batching would gain nothing.
    inline: bool

    def scores(self, texts: list[str]) -> Floats:
        """(texts, labels). Thread-safe; a text's row never depends on the other texts."""


def examine(name: str) -> tuple[bool, str]:
    """Whether a backend works on this machine, and what it runs on or why it does not."""
    try:
        return True, import_module(MODULES[name]).describe()
    except BackendError as error:
        return False, str(error)


def working(file: ModelFile) -> list[str]:
    """The backends that work on this machine and take this architecture."""
    names = [name for name in MODULES if name != "native" or automatic(file) == "native"]
    return [name for name in names if examine(name)[0]]


def automatic(file: ModelFile) -> str:
    """The best backend on the CPU."""
    return "native" if file.info.traits.cost == "light" else "onnx"


def open_backend(file: ModelFile, name: str, options: Options) -> Backend:
    """`file` on the backend `name`, which is "auto" or a key of `MODULES`, warmed and checked.

    Raises BackendError if it cannot run here, exceeds the profile or gives wrong scores.
    """
    profile = None if options.profile is None else profiles.find(options.profile)
    if name == "auto":
        return _choose(file, options, profile)
    if name not in MODULES:
        raise BackendError(f"No backend is called {name!r}. Choose auto, {', '.join(MODULES)}.")
    return _open(file, name, options, profile)


def _choose(file: ModelFile, options: Options, profile: Profile | None) -> Backend:
    """A GPU only if a profile offers one, and never for a light model: copies cost more."""
    on_cpu, offered = automatic(file), bool(profile and profile.gpu)
    for name in ON_GPU if offered and on_cpu != "native" else ():
        try:
            import_module(MODULES[name]).describe()
            backend = _open(file, name, options, profile)
            break
        except budget.OverBudget:
            raise
        except BackendError as error:
            _log.warning("Not using the %s backend. %s", name, error)
    else:
        backend = _open(file, on_cpu, options, profile)
    choice = f"{file.path}: chose the {backend.name} backend for {file.info.architecture}."
    _log.log(logging.WARNING if offered else logging.INFO, choice)
    return backend


def _open(file: ModelFile, name: str, options: Options, profile: Profile | None) -> Backend:
    module, on_gpu = import_module(MODULES[name]), name in ON_GPU
    with _loading:
        limits = budget.plan(file, profile, on_gpu=on_gpu)
        backend: Backend = module.open_backend(file, replace(options, limits=limits))
        _check_probes(file, backend)
        if profile and limits.memory:
            # An engine knows its true needs only once it is built.
            size = max(limits.memory, getattr(backend, "memory", 0))
            budget.require(file, profile, size, on_gpu=on_gpu)
            budget.hold(backend, size, on_gpu=on_gpu)
    return backend


def _check_probes(file: ModelFile, backend: Backend) -> None:
    """Warm the backend, and catch a wrong runtime or engine before it meets real texts."""
    probes = file.info.probes
    scores = backend.scores([probe.text for probe in probes])
    expected = np.array([probe.scores for probe in probes]).reshape(scores.shape)
    gap = np.abs(scores - expected).max(initial=0)
    if not gap <= (_FP32_GAP if file.info.precision == "fp32" else _REDUCED_GAP):
        raise BackendError(
            f"{file.path}: the {backend.name} backend does not reproduce the model's reference "
            f"scores on this machine (off by {gap:.2g}). Choose another with {option('backend')}."
        )
