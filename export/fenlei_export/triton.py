"""One model of a repository for NVIDIA's Triton server."""

from pathlib import Path

from fenlei import modelfile, spec
from fenlei._util.files import write_whole
from fenlei._util.messages import printable
from fenlei.backends.budget import Limits

# ONNX, because an engine would have to match the TensorRT and the GPU of the Triton host.
_CONFIG = """\
platform: "onnxruntime_onnx"
max_batch_size: {rows}
input {{ name: "{input}" data_type: TYPE_INT32 dims: -1 }}
output {{ name: "{output}" data_type: TYPE_FP32 dims: {labels} label_filename: "labels.txt" }}
dynamic_batching {{ }}
"""


def write(folder: Path, file: modelfile.ModelFile, limits: Limits) -> None:
    """Other models and versions in the repository are left alone."""
    labels = file.info.labels
    config = _CONFIG.format(
        rows=limits.shapes[-1][0],  # Triton has one limit, so it must hold for the longest texts
        input=spec.INPUT_NAME,
        output=spec.OUTPUT_NAME,
        labels=len(labels),
    )
    write_whole(folder / "1" / modelfile.FILE_NAME, file.content)
    write_whole(folder / "labels.txt", "".join(f"{printable(name)}\n" for name in labels).encode())
    write_whole(folder / "config.pbtxt", config.encode())
