"""From a model file to a serialised engine, with TensorRT 10 or 11 or with TensorRT-RTX.

The network is strongly typed: its precision is the ONNX graph's. TensorRT-RTX needs no GPU here.
"""

from collections import deque
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from fenlei import spec
from fenlei.backends.budget import Limits
from fenlei.errors import BackendError, InputError, option
from fenlei.modelfile import ModelFile

RTX = "tensorrt_rtx"


class TensorRt:
    """One of the two libraries, with the errors that it has logged."""

    def __init__(self, module: Any) -> None:
        self.module = module
        self.version = f"{module.__name__} {module.__version__}"
        self._errors = errors = deque[str](maxlen=3)

        class Recorder(module.ILogger):  # type: ignore[misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(module.ILogger.ERROR):
                    errors.append(" ".join(message.split()))

        self.logger = Recorder()

    def checked(self, result: Any, action: str) -> Any:
        """TensorRT reports a failure as None or False, and logs the reason."""
        if result is None or result is False:
            raise self.failure(action)
        return result

    def failure(self, action: str) -> BackendError:
        reasons = " ".join(self._errors) or "it gave no reason."
        self._errors.clear()
        return BackendError(f"{self.version} could not {action}: {reasons}")

    def create(self, kind: str) -> Any:
        """A Builder or a Runtime."""
        try:
            return getattr(self.module, kind)(self.logger)
        except TypeError as error:  # how the bindings report a null pointer
            raise self.failure("start") from error


def library(*, rtx_only: bool = False) -> TensorRt:
    """TensorRT if it is installed, as on a Jetson, and otherwise TensorRT-RTX."""
    for name in [RTX] if rtx_only else ["tensorrt", RTX]:
        if find_spec(name):
            return _load(name)
    raise BackendError(
        f"{'TensorRT-RTX' if rtx_only else 'TensorRT'} is not installed. "
        'In your copy of fenlei, run: pip install ".[tensorrt]"'
    )


@cache  # TensorRT keeps the first logger that it is given
def _load(name: str) -> TensorRt:
    try:
        module = import_module(name)
    except (ImportError, OSError) as error:
        raise BackendError(f"{name} is installed, but does not load: {error}") from error
    if not hasattr(module.ICudaEngine, "device_memory_size_v2"):
        raise BackendError(
            f"TensorRT {module.__version__} is older than 10.1. Use {option('backend', 'cuda')}."
        )
    return TensorRt(module)


def build(trt: TensorRt, file: ModelFile, limits: Limits, targets: Sequence[str] = ()) -> bytes:
    """An engine with one shape profile for each length bucket.

    `targets`, such as "SM86" or "CURRENT", are for TensorRT-RTX, whose default is SM 80 and later.
    TensorRT builds for the GPU at hand.
    """
    api, builder = trt.module, trt.create("Builder")
    strongly_typed = getattr(api.NetworkDefinitionCreationFlag, "STRONGLY_TYPED", None)
    network = builder.create_network(0 if strongly_typed is None else 1 << int(strongly_typed))
    parser = api.OnnxParser(network, trt.logger)
    if not parser.parse(file.content):
        fault = parser.get_error(0)  # its description is often just "false"
        raise trt.failure(f"read {fault.node_operator()} node {fault.node_name()} of {file.path}")

    config = builder.create_builder_config()
    config.set_memory_pool_limit(api.MemoryPoolType.WORKSPACE, limits.workspace)
    for shape in limits.shapes:
        profile = builder.create_optimization_profile()
        profile.set_shape(spec.INPUT_NAME, (1, 1), shape, shape)
        trt.checked(config.add_optimization_profile(profile) >= 0, f"take the shape {shape}")
    if api.__name__ == RTX:
        _set_targets(trt, config, targets)
        if limits.cuda_graphs:
            config.set_flag(api.BuilderFlag.REQUIRE_USER_ALLOCATION)  # or capture may fail
    action = f"build an {file.info.precision} engine for {file.path}"
    if api.__name__ == RTX and file.info.precision != "fp16":
        action += " (on SM 75 it takes only fp16)"
    return bytes(trt.checked(builder.build_serialized_network(network, config), action))


def _set_targets(trt: TensorRt, config: Any, targets: Sequence[str]) -> None:
    known = trt.module.ComputeCapability.__members__
    if targets:
        config.num_compute_capabilities = len(targets)
    for index, target in enumerate(targets):
        if target not in known:
            choices = ", ".join(name[2:] for name in known if name.startswith("SM"))
            raise InputError(
                f"{trt.version} cannot build for {target}. {option('sm')} takes {choices}."
            )
        trt.checked(config.set_compute_capability(known[target], index), f"build for {target}")
