"""From a run folder to a model file, engine or repository, checked before it is written."""

import copy
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
import onnx

from fenlei import backends, modelfile, text
from fenlei._util.files import StrPath, check_output, write_whole
from fenlei.backends import budget, profiles
from fenlei.backends.tensorrt import building
from fenlei.errors import ExportError, InputError
from fenlei.modelfile import ModelFile
from fenlei_export import graph, parity, triton
from fenlei_export.precision.half import to_fp16
from fenlei_export.precision.quantising import to_int8
from fenlei_train.architectures.network import Scorer
from fenlei_train.architectures.tables import quantise_tables
from fenlei_train.runs import run as runs

PRECISIONS = ("fp32", "fp16", "int8")
TARGETS = ("onnx", "tensorrt", "triton")

_CALIBRATION_ROWS = 512
_TIMED_ROWS, _TIMED_SECONDS = 256, 0.2


@dataclass(frozen=True)
class Cost:
    """Of a model file, on the backend that `auto` gives it, with one thread."""

    precision: str
    size: int
    backend: str
    seconds_alone: float  # for a text
    seconds_in_bulk: float


@dataclass(frozen=True)
class Exported:
    path: Path
    size: int
    precision: str
    agreements: list[parity.Agreement]
    target: str
    costs: list[Cost]  # with `compare`, of fp32 and of this precision


def export(
    run: StrPath,
    output: StrPath | None = None,
    *,
    precision: str | None = None,
    target: str = "onnx",
    tolerance: float | None = None,
    profile: str | None = None,
    sm: Sequence[int] = (),
    compare: bool = False,
    force: bool = False,
) -> Exported:
    """Write the run's model, by default as `model.onnx` in the run folder.

    The options are those of `fenlei export`. `compare` measures a reduced precision beside fp32.
    """
    _check_options(output, precision, target, tolerance, profile, sm)
    folder = Path(run)
    path = Path(output) if output else folder / modelfile.FILE_NAME
    if target == "triton":
        path /= modelfile.model_name(folder)
    check_output(path, force=force, inputs=[folder / runs.FILE_NAME])
    memory = profiles.find(profile) if profile else None
    trt = building.library(rtx_only=bool(sm)) if target == "tensorrt" else None
    trained = runs.load(folder)
    if trained.info.transcription and target != "onnx":
        raise InputError(
            f"{folder}: reads pinyin or words, and only fenlei can rewrite texts that way. "
            "Export it as onnx, and use `fenlei serve --backend tensorrt`."
        )
    converter = Converter(trained, path)
    precision = precision or ("fp16" if trt else "int8" if converter.is_fold else "fp32")

    file = converter.convert(precision)
    content, limit = file.content, trained.info.training.get("max_size")
    if limit and precision == "int8" and len(content) > limit:
        raise ExportError(f"{path}: would take {len(content)} bytes, which is over --max-size.")
    agreements = parity.check(file, converter.scorer, trained.dev_rows, tolerance)
    compared = [converter.convert("fp32"), file] if compare and precision != "fp32" else []
    costs = [_cost(one, trained.dev_rows.texts[:_TIMED_ROWS]) for one in compared]

    if trt:
        limits = budget.plan(file, memory, on_gpu=True)
        content = building.build(trt, file, limits, [f"SM{number}" for number in sm])
    if target == "triton":
        triton.write(path, file, budget.plan(file, memory, on_gpu=not memory or memory.gpu))
    else:
        write_whole(path, content)
    return Exported(path, len(content), precision, agreements, target, costs)


class Converter:
    """A run as a model file in any precision. Tracing is slow, so it is done once if it can be."""

    def __init__(self, trained: runs.Run, path: Path) -> None:
        self.scorer = Scorer(trained.network, trained.info.multi_label)
        self.is_fold = trained.info.architecture == "fold"
        self._trained, self._path = trained, path
        self._traced: onnx.ModelProto | None = None

    def convert(self, precision: str) -> ModelFile:
        stored = self.scorer
        if self.is_fold and precision == "int8":  # its time and its bytes are in the tables
            stored = copy.deepcopy(stored)
            quantise_tables(stored)
            model = graph.trace(stored)
        else:
            model = self._traced = self._traced or graph.trace(stored)
        info = msgspec.structs.replace(
            self._trained.info,
            precision=precision,
            position_bytes=graph.position_bytes(model),
            probes=parity.probes(self.scorer),
        )
        if precision == "fp16":
            model = to_fp16(model)
        elif precision == "int8" and not self.is_fold:
            rows = text.encode(self._trained.train_rows.texts[:_CALIBRATION_ROWS])
            batches = rows.cut(info.max_length).batches(budget.Limits().positions)
            model = to_int8(model, [batch for _, batch in batches])
        if self.is_fold:
            graph.restore_weights(model, stored)
        return modelfile.parse(graph.seal(model, info), self._path)


def _check_options(
    output: object,
    precision: str | None,
    target: str,
    tolerance: float | None,
    profile: str | None,
    sm: Sequence[int],
) -> None:
    if precision not in (None, *PRECISIONS):
        raise InputError(f"--precision must be {', '.join(PRECISIONS)}, not {precision!r}.")
    if target not in TARGETS:
        raise InputError(f"--target must be {', '.join(TARGETS)}, not {target!r}.")
    if tolerance is not None and not 0 <= tolerance <= 100:
        raise InputError(f"--tolerance is in points of accuracy, from 0 to 100, not {tolerance}.")
    if sm and target != "tensorrt":
        raise InputError("--sm needs --target tensorrt.")
    if target == "onnx" and profile:
        raise InputError("A model file suits every profile. Give --profile to `fenlei serve`.")
    if target != "onnx" and not output:
        raise InputError(f"The {target} target needs an output path.")


def _cost(file: ModelFile, texts: list[str]) -> Cost:
    backend = backends.open_backend(file, "auto", backends.Options(threads=1))

    def seconds(calls: list[list[str]]) -> float:
        """For a text, in the fastest of as many passes as there is time for."""
        passes: list[float] = []
        while sum(passes) < _TIMED_SECONDS:
            started = time.perf_counter()
            for call in calls:
                backend.scores(call)
            passes.append(time.perf_counter() - started)
        return min(passes) / sum(map(len, calls))

    alone, in_bulk = seconds([[one] for one in texts[:32]]), seconds([texts])
    return Cost(file.info.precision, len(file.content), backend.name, alone, in_bulk)
