"""The `onnx` backend: any architecture, on ONNX Runtime's CPU provider."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fenlei import spec
from fenlei._util.arrays import Floats, Ints
from fenlei._util.extras import install_advice
from fenlei.backends import Options
from fenlei.backends.graph import GraphBackend
from fenlei.errors import BackendError
from fenlei.modelfile import ModelFile

try:
    import onnxruntime
except ModuleNotFoundError as error:
    raise BackendError(f"The onnx backend cannot run: {install_advice(error)}") from error


class OnnxBackend(GraphBackend):
    name = "onnx"

    def __init__(self, file: ModelFile, options: Options) -> None:
        super().__init__(file, options.limits)
        with refusals(file.path):
            self._session = open_session(file.content, "CPUExecutionProvider", {}, options.threads)

    def run(self, batch: Ints) -> Floats:
        with refusals(self.file.path):
            scores: Floats = self._session.run([spec.OUTPUT_NAME], {spec.INPUT_NAME: batch})[0]
        return scores


def open_session(
    content: bytes, provider: str, provider_options: dict[str, Any], threads: int | None
) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = threads or 0
    settings.log_severity_level = 4  # failures reach the caller as exceptions
    # Idle spinning would take the core that a server needs for its next request.
    settings.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(
        content, settings, providers=[(provider, provider_options)], enable_fallback=False
    )


@contextmanager
def refusals(subject: Path | str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        reason = " ".join(str(error).split())
        raise BackendError(f"{subject}: ONNX Runtime cannot run it: {reason}") from error


def open_backend(file: ModelFile, options: Options) -> OnnxBackend:
    return OnnxBackend(file, options)


def describe() -> str:
    return f"ONNX Runtime {onnxruntime.__version__} on the CPU"
