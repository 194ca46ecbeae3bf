"""From a profile's one number to the limits of each model that this process loads."""

import gc
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from fenlei.backends import profiles
from fenlei.backends.profiles import MB, Profile
from fenlei.errors import BackendError
from fenlei.modelfile import ModelFile

WIDEST = 1024  # a model that reads texts whole runs longer ones in the native kernel

_SCRATCH = 64 * MB  # for a GPU's kernels, beside the activations
_PROCESS = 250 * MB  # Python, NumPy, gRPC, and Numba or ONNX Runtime
_WEIGHT_COPIES = 4  # the file, and its tables widened or repacked
_CPU_POSITIONS = 2048  # more would push the activations out of the cache
_GPU_POSITIONS = 65_536
_NARROWEST = 32
_NO_PROFILE = Profile(memory_mb=3700)  # sizes batches, and refuses nothing


class OverBudget(BackendError):
    """A model does not fit in what its profile has left."""


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The largest batches that one loaded model may run."""

    rows: int = 256  # texts in a batch
    length: int = WIDEST  # characters in a row
    positions: int = _CPU_POSITIONS  # characters in a batch, padding included
    contexts: int = 1  # batches at once, on a GPU
    workspace: int = _SCRATCH  # bytes for one batch on a GPU
    cuda_graphs: bool = False
    memory: int | None = None  # bytes for the model and its batches, under a profile

    @property
    def shapes(self) -> list[tuple[int, int]]:
        """Length buckets as (most rows, width), narrowest first. Each is twice the last."""
        doublings = ((self.length - 1) // _NARROWEST).bit_length()
        widths = [*(_NARROWEST << step for step in range(doublings)), self.length]
        return [(min(self.rows, self.positions // width), width) for width in widths]


# For each loaded backend: whether it is on the GPU, and its bytes.
_held: WeakKeyDictionary[object, tuple[bool, int]] = WeakKeyDictionary()


def plan(file: ModelFile, profile: Profile | None, *, on_gpu: bool) -> Limits:
    """A model's batches get a quarter of what is free, which leaves room for the next model."""
    given = profile or _NO_PROFILE
    length = file.info.max_length or WIDEST
    contexts = given.contexts if on_gpu else 1
    fixed = _WEIGHT_COPIES * len(file.content) + on_gpu * contexts * _SCRATCH
    each = file.info.position_bytes * contexts
    free = given.memory_mb * MB
    if profile:
        free = require(file, profile, fixed + length * each, on_gpu=on_gpu)
    affordable = max(1, (free - fixed) // 4 // each)
    # A power of two, so that a small change in what is free does not call for a new engine.
    positions = min(1 << affordable.bit_length() - 1, _GPU_POSITIONS if on_gpu else _CPU_POSITIONS)
    positions = max(length, min(positions, given.max_batch * length))
    return Limits(
        rows=given.max_batch,
        length=length,
        positions=positions,
        contexts=contexts,
        workspace=_SCRATCH + positions * file.info.position_bytes,
        cuda_graphs=given.cuda_graphs,
        memory=fixed + positions * each if profile else None,
    )


def require(file: ModelFile, profile: Profile, needed: int, *, on_gpu: bool) -> int:
    """The bytes that are free. A model that needs more is refused, with the numbers."""
    shared = profiles.on_jetson()
    set_aside = 0
    if on_gpu or (shared and profile.gpu):
        set_aside += profile.context_mb * MB
    if shared or not on_gpu:
        set_aside += _PROCESS
    room = profile.memory_mb * MB - set_aside
    if _held and needed + sum(size for _, size in _held.values()) > room:
        gc.collect()  # a model that was dropped must not count
    held = [size for gpu, size in _held.values() if shared or gpu == on_gpu]
    free = room - sum(held)
    if needed > free:
        raise OverBudget(
            f"{file.path}: needs {needed / MB:.0f} MB, but profile {profile.name} has "
            f"{max(free, 0) / MB:.0f} MB free: {profile.memory_mb} MB, less {set_aside / MB:.0f} "
            f"for the runtime and {sum(held) / MB:.0f} for {len(held)} loaded models. "
            "Load fewer or smaller models, or raise the budget."
        )
    return free


def hold(backend: object, size: int, *, on_gpu: bool) -> None:
    """Count `size` bytes against the budget for as long as `backend` lives."""
    _held[backend] = on_gpu, size
