"""The `cuda` backend: any architecture, on ONNX Runtime's CUDA provider."""

import sys
import threading
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from fenlei import spec
from fenlei._util.arrays import Floats, Ints
from fenlei.backends import Options
from fenlei.backends.graph import BucketedBackend
from fenlei.errors import BackendError
from fenlei.modelfile import ModelFile

_NO_PROVIDER = (
    "The cuda backend needs onnxruntime-gpu. In your copy of fenlei, run: "
    'pip uninstall onnxruntime, and then pip install ".[gpu]"'
)

try:
    import onnxruntime
    from onnxruntime.datasets import get_example

    from fenlei.backends.onnx import open_session, refusals
except ModuleNotFoundError as error:
    raise BackendError(_NO_PROVIDER) from error

PROVIDER, DEVICE = "CUDAExecutionProvider", "cuda"


class CudaBackend(BucketedBackend):
    name = "cuda"

    def __init__(self, file: ModelFile, options: Options) -> None:
        super().__init__(file, options.limits)
        self._session = _session(file.path, file.content, options)
        self._slots = threading.Semaphore(self.limits.contexts)  # what the arena has room for
        self.check_shapes()

    def run(self, batch: Ints) -> Floats:
        with self._slots, refusals(self.file.path):
            binding = self._session.io_binding()
            binding.bind_cpu_input(spec.INPUT_NAME, batch)
            binding.bind_output(spec.OUTPUT_NAME, DEVICE)
            self._session.run_with_iobinding(binding)
            scores: Floats = binding.copy_outputs_to_cpu()[0]
        return scores


def _session(subject: Path | str, content: bytes, options: Options) -> Any:
    if PROVIDER not in onnxruntime.get_available_providers():
        raise BackendError(_NO_PROVIDER)
    if hasattr(onnxruntime, "preload_dlls"):  # finds the CUDA and cuDNN that pip installed
        with redirect_stdout(sys.stderr):  # it prints its complaints, which would spoil a pipe
            onnxruntime.preload_dlls()
    settings: dict[str, Any] = {
        "cudnn_conv_algo_search": "HEURISTIC",  # the default times every kernel on each new shape
        "cudnn_conv_use_max_workspace": 0,
        "arena_extend_strategy": "kSameAsRequested",
    }
    if options.limits.memory:
        settings["gpu_mem_limit"] = options.limits.memory
    with refusals(subject):
        session = open_session(content, PROVIDER, settings, options.threads)
    # With no GPU, driver or cuDNN, ONNX Runtime still lists the provider, and uses the CPU.
    if PROVIDER not in session.get_providers():
        raise BackendError(
            f"ONNX Runtime {onnxruntime.__version__} could not start its CUDA provider. It needs "
            "an NVIDIA GPU, its driver, and the CUDA and cuDNN that this release was built for."
        )
    session.disable_fallback()  # or a failed run would be tried again on the CPU
    return session


def open_backend(file: ModelFile, options: Options) -> CudaBackend:
    return CudaBackend(file, options)


def describe() -> str:
    _session("A test model", Path(get_example("sigmoid.onnx")).read_bytes(), Options())
    return f"ONNX Runtime {onnxruntime.__version__} with its CUDA provider"
