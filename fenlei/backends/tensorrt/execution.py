"""Running an engine on the GPU, through the CUDA runtime."""

import ctypes
import weakref
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fenlei import spec
from fenlei._util.arrays import Floats, Ints
from fenlei.backends.budget import Limits
from fenlei.backends.tensorrt.building import TensorRt
from fenlei.errors import BackendError

try:
    from cuda.bindings import runtime as cuda
except ImportError as error:
    raise BackendError(
        'cuda-bindings is not installed. In your copy of fenlei, run: pip install ".[tensorrt]"'
    ) from error


def call(function: Callable[..., tuple[Any, ...]], *arguments: object) -> Any:
    """A CUDA binding returns its status, and then its result if it has one."""
    status, *results = function(*arguments)
    if status != cuda.cudaError_t.cudaSuccess:
        raise BackendError(f"CUDA failed in {function.__name__}: {status.name}.")
    return results[0] if results else None


def gpu_name() -> str:
    try:
        gpu = call(cuda.cudaGetDeviceProperties, 0)
    except (BackendError, RuntimeError) as error:
        raise BackendError(f"No NVIDIA GPU with a recent enough driver: {error}") from error
    return f"{gpu.name.decode()} (SM {gpu.major}{gpu.minor})"


class Buffer(NamedTuple):
    host: NDArray[Any]  # pinned, so that copies need no staging
    device: int


class ExecutionSlot:
    """All that one thread needs to run an engine: a stream, buffers and execution contexts."""

    def __init__(self, trt: TensorRt, engine: Any, limits: Limits, widths: dict[str, int]) -> None:
        self._trt, self._engine, self._widths = trt, engine, widths
        self._owned = ExitStack()
        weakref.finalize(self, self._owned.close)
        self.memory = 0
        self._stream = call(cuda.cudaStreamCreateWithFlags, cuda.cudaStreamNonBlocking)
        self._owned.callback(cuda.cudaStreamDestroy, self._stream)
        self._buffers = {spec.INPUT_NAME: self._buffer(limits.positions, np.int32)}
        for name, width in widths.items():
            self._buffers[name] = self._buffer(limits.rows * width, np.float32)
        # One context for each bucket, so no profile is ever switched. Only one runs at a time, so
        # they share their activations.
        self._activations = self._allocate(max(1, engine.device_memory_size_v2))
        buckets = list(enumerate(width for _, width in limits.shapes))
        self._contexts = {width: self._context(index) for index, width in buckets}
        self._graphs: dict[tuple[int, ...], tuple[Any, Any]] = {}
        for index, width in buckets if limits.cuda_graphs else ():
            self._graphs[1, width] = self._capture(self._context(index), (1, width))

    def run(self, batch: Ints) -> Floats:
        kinds, source = cuda.cudaMemcpyKind, self._buffers[spec.INPUT_NAME]
        source.host[: batch.size] = batch.ravel()
        self._copy(
            source.device, source.host.ctypes.data, batch.nbytes, kinds.cudaMemcpyHostToDevice
        )
        if batch.shape in self._graphs:
            call(cuda.cudaGraphLaunch, self._graphs[batch.shape][0], self._stream)
        else:
            self._enqueue(self._contexts[batch.shape[1]], batch.shape)
        host, device = self._buffers[spec.OUTPUT_NAME]
        host = host[: len(batch) * self._widths[spec.OUTPUT_NAME]]
        self._copy(host.ctypes.data, device, host.nbytes, kinds.cudaMemcpyDeviceToHost)
        call(cuda.cudaStreamSynchronize, self._stream)
        return host.reshape(len(batch), -1).copy()

    def _copy(self, target: int, source: int, size: int, kind: object) -> None:
        call(cuda.cudaMemcpyAsync, target, source, size, kind, self._stream)

    def _allocate(self, size: int) -> int:
        address = int(call(cuda.cudaMalloc, size))
        self._owned.callback(cuda.cudaFree, address)
        self.memory += size
        return address

    def _buffer(self, count: int, dtype: type[np.generic]) -> Buffer:
        size = count * np.dtype(dtype).itemsize
        address = int(call(cuda.cudaMallocHost, size))
        self._owned.callback(cuda.cudaFreeHost, address)
        host = np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(address)).view(dtype)
        return Buffer(host, self._allocate(size))

    def _context(self, profile: int) -> Any:
        checked = self._trt.checked
        strategy = self._trt.module.ExecutionContextAllocationStrategy.USER_MANAGED
        context = checked(self._engine.create_execution_context(strategy), "create a context")
        checked(context.set_optimization_profile_async(profile, int(self._stream)), "set a profile")
        context.set_device_memory(self._activations, self._engine.device_memory_size_v2)
        for name, buffer in self._buffers.items():
            checked(context.set_tensor_address(name, buffer.device), f"bind {name}")
        return context

    def _enqueue(self, context: Any, shape: tuple[int, ...]) -> None:
        self._trt.checked(context.set_input_shape(spec.INPUT_NAME, shape), f"take {shape}")
        self._trt.checked(context.execute_async_v3(int(self._stream)), "run the engine")

    def _capture(self, context: Any, shape: tuple[int, ...]) -> tuple[Any, Any]:
        """A graph, and its context, which must live as long and never change shape."""
        self._enqueue(context, shape)  # the first run of a shape does work that cannot be captured
        call(cuda.cudaStreamSynchronize, self._stream)
        mode = cuda.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        call(cuda.cudaStreamBeginCapture, self._stream, mode)
        enqueued = context.execute_async_v3(int(self._stream))
        graph = call(cuda.cudaStreamEndCapture, self._stream)
        self._owned.callback(cuda.cudaGraphDestroy, graph)
        self._trt.checked(enqueued, "capture a CUDA graph")
        executable = call(cuda.cudaGraphInstantiate, graph, 0)
        self._owned.callback(cuda.cudaGraphExecDestroy, executable)
        return executable, context
