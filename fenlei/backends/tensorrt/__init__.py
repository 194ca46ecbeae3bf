"""The `tensorrt` backend: any architecture, as an engine that is built on first use."""

from functools import partial
from queue import SimpleQueue

from fenlei._util.arrays import Floats, Ints
from fenlei.backends import Options
from fenlei.backends.graph import BucketedBackend
from fenlei.backends.tensorrt import building, cache
from fenlei.modelfile import ModelFile

# `execution` is imported where it is used: building an engine for export needs no CUDA.


class TensorRtBackend(BucketedBackend):
    name = "tensorrt"

    def __init__(self, file: ModelFile, options: Options) -> None:
        from fenlei.backends.tensorrt.execution import ExecutionSlot, gpu_name

        super().__init__(file, options.limits)
        trt = building.library()
        key = cache.key(file, self.limits, trt.version, gpu_name())
        build = partial(building.build, trt, file, self.limits, ["CURRENT"])
        self._runtime = trt.create("Runtime")  # must outlive its engine
        engine = cache.load(key, build, self._runtime.deserialize_cuda_engine)
        trt.checked(engine, f"load the engine for {file.path}")

        slots = [
            ExecutionSlot(trt, engine, self.limits, file.outputs)
            for _ in range(self.limits.contexts)
        ]
        self.memory = len(file.content) + sum(slot.memory for slot in slots)
        self._idle: SimpleQueue[ExecutionSlot] = SimpleQueue()
        for slot in slots:
            self._idle.put(slot)
        self.check_shapes()

    def run(self, batch: Ints) -> Floats:
        slot = self._idle.get()
        try:
            return slot.run(batch)
        finally:
            self._idle.put(slot)


def open_backend(file: ModelFile, options: Options) -> TensorRtBackend:
    return TensorRtBackend(file, options)


def describe() -> str:
    from fenlei.backends.tensorrt.execution import gpu_name

    return f"{building.library().version} on {gpu_name()}"
