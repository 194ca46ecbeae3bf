"""The tensorrt backend against a stand-in for the GPU. This is not a GPU run.

Each CUDA call goes first to the installed binding, which checks its arguments before it finds no
driver. Each TensorRT call is checked against the signature that the installed binding documents.
Host memory and ONNX Runtime then do the work, and only when the stream is synchronised.
"""

import ctypes
import gc
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest.mock import create_autospec

import numpy as np
import onnxruntime
import pytest

import fenlei
from fenlei import backends, modelfile, spec
from fenlei.backends.profiles import Profile
from fenlei.backends.tensorrt import building
from fenlei.errors import BackendError


class Gpu:
    def __init__(self, runtime):
        self.runtime, self.memory, self.streams, self.replays = runtime, {}, {}, 0

    def __getattr__(self, name):
        real = getattr(self.runtime, name)
        if isinstance(real, type | int):
            return real

        def call(*arguments):
            status, *results = real(*arguments)
            assert status != self.runtime.cudaError_t.cudaSuccess
            result = getattr(type(self), f"do_{name[4:]}", lambda *_: None)(self, *arguments)
            assert len(results) == (result is not None), name
            return self.runtime.cudaError_t.cudaSuccess, *[result][: len(results)]

        call.__name__ = name
        return call

    def view(self, address, size):
        return memoryview(self.memory[address]).cast("B")[:size]

    def do_GetDeviceProperties(self, device):
        return SimpleNamespace(name=b"stand-in", major=8, minor=6)

    def do_Malloc(self, size):
        block = ctypes.create_string_buffer(size)
        self.memory[ctypes.addressof(block)] = block
        return ctypes.addressof(block)

    def do_Free(self, address):
        del self.memory[address]

    do_MallocHost, do_FreeHost = do_Malloc, do_Free

    def do_StreamCreateWithFlags(self, flags):
        self.streams[len(self.streams) + 1] = []
        return self.runtime.cudaStream_t(len(self.streams))

    def do_MemcpyAsync(self, target, source, size, kind, stream):
        def copy():
            assert len(self.view(source, size)) == size
            self.view(target, size)[:] = self.view(source, size)

        self.streams[int(stream)].append(copy)

    def do_StreamSynchronize(self, stream):
        while work := self.streams[int(stream)]:
            work.pop(0)()

    def do_StreamBeginCapture(self, stream, mode):
        assert not self.streams[int(stream)]

    def do_StreamEndCapture(self, stream):
        graph = len(self.streams) + 1
        self.streams[graph], self.streams[int(stream)] = self.streams[int(stream)], []
        return self.runtime.cudaGraph_t(graph)

    def do_GraphInstantiate(self, graph, flags):
        return self.runtime.cudaGraphExec_t(int(graph))

    def do_GraphLaunch(self, graph, stream):
        self.replays += 1
        self.streams[int(stream)] += self.streams[int(graph)]


class Documented:
    """Passes on only what the real class has, with the arguments that its docstring lists."""

    def __init__(self, real, stand_in):
        self._real, self._stand_in = real, stand_in

    def __getattr__(self, name):
        real, fake = getattr(self._real, name), getattr(self._stand_in, name)
        if isinstance(real, property):
            return fake

        def call(*arguments):
            signatures = re.findall(rf"{name}\(self: [\w.]+(.*)\) ->", real.__doc__)
            wanted = [
                re.findall(r", \w+: [\w.]*?(\w+)(?:,| =|$)", s.replace(",", ",,"))
                for s in signatures
            ]
            kinds = {"int": "SupportsInt", "bytes": "Buffer"}
            assert [kinds.get(type(a).__name__, type(a).__name__) for a in arguments] in wanted
            return fake(*arguments)

        return call


class Context:
    def __init__(self, gpu, session, shapes):
        self.gpu, self.session, self.shapes, self.addresses = gpu, session, shapes, {}

    def set_optimization_profile_async(self, index, stream):
        self.largest = self.shapes[index]
        return True

    def set_device_memory(self, address, size):
        assert len(self.gpu.view(address, size)) == size

    def set_tensor_address(self, name, address):
        self.addresses[name] = address
        return True

    def set_input_shape(self, name, shape):
        self.shape = shape
        return name == spec.INPUT_NAME and all(np.less_equal(shape, self.largest))

    def execute_async_v3(self, stream):
        def work():
            source = self.gpu.view(self.addresses[spec.INPUT_NAME], 4 * np.prod(self.shape))
            batch = np.frombuffer(source, np.int32).reshape(self.shape)
            results = self.session.run(None, {spec.INPUT_NAME: batch})
            for output, result in zip(self.session.get_outputs(), results, strict=True):
                self.gpu.view(self.addresses[output.name], result.nbytes)[:] = result.tobytes()

        self.gpu.streams[stream].append(work)
        return True


@pytest.fixture
def gpu(rtx, monkeypatch):
    runtime = pytest.importorskip("cuda.bindings.runtime")
    if runtime.cudaGetDeviceCount()[0] == runtime.cudaError_t.cudaSuccess:
        pytest.skip("A real driver would act on the stand-in's addresses. See test_on_gpu.py.")
    from fenlei.backends.tensorrt import execution

    gpu, api = Gpu(runtime), rtx.module
    gpu.builds, gpu.engine_memory = [], 4096

    def build(trt, file, limits, targets):
        assert all(target in api.ComputeCapability.__members__ for target in targets)
        gpu.builds.append(limits.shapes)
        return file.content

    def deserialize(plan):
        session = onnxruntime.InferenceSession(plan)

        def create(strategy):
            return Documented(api.IExecutionContext, Context(gpu, session, gpu.builds[-1]))

        engine = SimpleNamespace(
            device_memory_size_v2=gpu.engine_memory, create_execution_context=create
        )
        return Documented(api.ICudaEngine, engine)

    fake = Documented(api.Runtime, SimpleNamespace(deserialize_cuda_engine=deserialize))
    monkeypatch.setattr(execution, "cuda", gpu)
    monkeypatch.setattr(building, "library", lambda: rtx)
    monkeypatch.setattr(building, "build", build)
    monkeypatch.setattr(rtx, "create", lambda kind: fake)
    return gpu


@pytest.mark.parametrize("cuda_graphs", [False, True])
@pytest.mark.parametrize("fixture", ["fold_model", "cnn_model"])
def test_buffers_carry_each_threads_texts(gpu, sample, request, fixture, cuda_graphs):
    path = request.getfixturevalue(fixture)
    profile = Profile(memory_mb=2000, max_batch=6, contexts=2, cuda_graphs=cuda_graphs)
    model, reference = fenlei.load(path, "tensorrt", profile=profile), fenlei.load(path, "onnx")
    calls = [sample.texts[start : start + start % 20] for start in range(64)]
    calls.append(["", "".join(sample.texts[:200]), "停电"])
    with ThreadPoolExecutor(8) as threads:
        for texts, scores in zip(calls, threads.map(model.predict_proba, calls), strict=True):
            np.testing.assert_allclose(scores, reference.predict_proba(texts), atol=1e-5)
    assert bool(gpu.replays) == cuda_graphs
    del model
    gc.collect()
    assert not gpu.memory


def test_the_engine_is_cached_and_must_reproduce_the_probes(gpu, cnn_model):
    file, options = (
        modelfile.read(cnn_model),
        backends.Options(profile=Profile(memory_mb=900, max_batch=2)),
    )
    backends.open_backend(file, "tensorrt", options)
    file.info.probes[0].scores.reverse()
    with pytest.raises(BackendError, match="tensorrt backend does not reproduce"):
        backends.open_backend(file, "tensorrt", options)
    assert len(gpu.builds) == 1


def test_an_engine_that_needs_more_than_was_planned_is_refused(gpu, cnn_model):
    gpu.engine_memory = 110_000_000
    with pytest.raises(BackendError, match="needs 111 MB, but profile custom has 100 MB free"):
        fenlei.load(cnn_model, "tensorrt", profile=Profile(memory_mb=700, max_batch=2))


def test_nvml_has_the_calls_that_the_peak_meter_makes(monkeypatch):
    nvml = pytest.importorskip("pynvml")
    from fenlei.backends.nvml import GpuPeak

    readings, seen = iter([100, 300, 900]), threading.Event()

    def memory(device):
        if (used := next(readings, 200)) == 200:
            seen.set()
        return nvml.c_nvmlMemory_t(used=used)

    fakes = {"Init": lambda: None, "DeviceGetCount": lambda: 1, "DeviceGetHandleByIndex": str}
    for name, fake in (fakes | {"DeviceGetMemoryInfo": memory}).items():
        monkeypatch.setattr(
            nvml, f"nvml{name}", create_autospec(getattr(nvml, f"nvml{name}"), side_effect=fake)
        )
    with GpuPeak() as peak:
        assert seen.wait(30)
    assert peak.bytes == 800
