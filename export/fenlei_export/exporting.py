"""From a run folder to a model file, engine or repository, checked before it is written."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from msgspec import json, structs

from fenlei import backends, modelfile, text
from fenlei._util.files import StrPath, claimed_output, write_whole
from fenlei.backends import budget, profiles
from fenlei.backends.tensorrt import building
from fenlei.classifier import Classifier
from fenlei.data import ReadOptions
from fenlei.errors import ExportError, InputError, option
from fenlei.evaluation.metrics import Outcome
from fenlei.evaluation.rows import read_for
from fenlei.labels import with_threshold
from fenlei.modelfile import ModelFile
from fenlei.modelfile.summary import summarise
from fenlei_export import graph, parity, triton
from fenlei_export.precision.half import to_fp16
from fenlei_export.precision.quantising import to_int8
from fenlei_train.architectures.network import LONGEST_CHECKED, Scorer
from fenlei_train.runs import run as runs
from fenlei_train.runs import stored
from fenlei_train.runs.run import Rows, Run

PRECISIONS = ("fp32", "fp16", "int8")
TARGETS = ("onnx", "tensorrt", "triton")

_CALIBRATION_ROWS = 512
_CHECKED_ROWS, _CHECKED_CHARACTERS = 2000, 200_000
_TIMED_ROWS, _TIMED_SECONDS = 256, 0.2

_log = logging.getLogger(__name__)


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
    """What `export` wrote, and what it found when it checked that."""

    path: Path
    size: int
    precision: str
    agreements: list[parity.Agreement]
    target: str
    costs: list[Cost]  # with `compare`, of fp32 and of this precision


def export(
    run: StrPath | Run,
    output: StrPath | None = None,
    *,
    precision: str | None = None,
    target: str = "onnx",
    threshold: float | None = None,
    dev: StrPath | None = None,
    read: ReadOptions = ReadOptions(),
    tolerance: float | None = None,
    profile: StrPath | None = None,
    sm: Sequence[int] = (),
    info_json: bool = False,
    compare: bool = False,
    force: bool = False,
) -> Exported:
    """Write a run's model, once its scores have been checked against PyTorch's.

    Args:
        run: A folder that `fenlei_train.train` wrote, or the run that it returned.
        output: The file to write, or for Triton the repository. By default RUN/model.onnx.
        precision: "fp32", "fp16" or "int8". By default fp16 for an engine, int8 for fold, and
            otherwise fp32.
        target: "onnx", "tensorrt" or "triton".
        threshold: The score that a label needs, in place of the one that training chose.
        dev: Labelled rows that were not trained on, to check accuracy and calibrate int8 on.
            A run folder holds none, so without them only the scores of made-up texts are checked.
        read: What the `dev` file does not make plain.
        tolerance: The most points of accuracy to lose on those rows.
        profile: The memory budget that sizes the batches of an engine or a repository.
        sm: Compute capabilities to build an engine for, such as (75, 86).
        info_json: Also write the labels, cleaning rules and figures as JSON beside the model.
        compare: Time a reduced precision beside fp32.
        force: Replace an existing output.

    Example:
        fenlei_export.export("run", "small.onnx", precision="int8", dev="dev.tsv")
    """
    folder = None if isinstance(run, Run) else Path(run)
    _check_options(output, folder, precision, target, tolerance, profile, sm)
    path = Path(output) if output else Path(folder or "", modelfile.FILE_NAME)
    if target == "triton":
        path /= modelfile.model_name(folder) if folder else "model"
    beside = path / "info.json" if target == "triton" else path.with_suffix(".json")
    if info_json and beside == path:
        raise InputError(f"{path}: the model and its JSON cannot have one name.")
    inputs = [one for one in (folder and folder / runs.FILE_NAME, dev) if one]
    memory = profiles.find(profile) if profile else None
    trt = building.library(rtx_only=bool(sm)) if target == "tensorrt" else None
    with ExitStack() as claims:
        for one in [path, beside][: 1 + info_json]:
            claims.enter_context(claimed_output(one, force=force, inputs=inputs))
        trained = run if isinstance(run, Run) else runs.load(Path(run))
        if trained.info.transcription and target != "onnx":
            raise InputError(
                f"{path}: the model reads pinyin or words, and only fenlei can rewrite texts that "
                f"way. Export it as onnx, and serve that with {option('backend', 'tensorrt')}."
            )
        if dev:
            given = read_for(trained.info, dev, read)
            trained = replace(trained, unseen_rows=Rows(given.texts, list(map(list, given.labels))))
        if tolerance is not None and not trained.unseen_rows:
            _log.warning("%s is not checked without %s.", option("tolerance"), option("dev"))
        precision = precision or ("fp16" if trt else stored.default_precision(trained.info))
        converter = Converter(trained, path, threshold)
        file = converter.convert(precision)
        content, limit = file.content, trained.info.training.get("max_size")
        if limit and precision == "int8" and len(content) > limit:
            raise ExportError(
                f"{path}: would take {len(content)} bytes, which is over {option('max_size')}."
            )
        agreements = parity.check(file, trained, converter.texts, converter.rows, tolerance)
        compared = [converter.convert("fp32"), file] if compare and precision != "fp32" else []
        costs = [_cost(one, converter.texts[:_TIMED_ROWS]) for one in compared]

        if trt:
            limits = budget.plan(file, memory, on_gpu=True)
            content = building.build(trt, file, limits, [f"SM{number}" for number in sm])
        if target == "triton":
            triton.write(path, file, budget.plan(file, memory, on_gpu=not memory or memory.gpu))
        else:
            write_whole(path, content)
        if info_json:
            write_whole(beside, json.format(json.encode(summarise(file))))
    return Exported(path, len(content), precision, agreements, target, costs)


class Converter:
    """A run as a model file in any precision. Tracing is slow, so it is done once if it can be."""

    def __init__(self, trained: Run, path: Path, threshold: float | None = None) -> None:
        self.trained, self._path, self._threshold = trained, path, threshold
        self._info = with_threshold(trained.info, threshold)
        self._traced: onnx.ModelProto | None = None
        # What the file is checked and calibrated on. `texts` are as its graph takes them.
        self.rows = trained.unseen_rows and _sample(trained.unseen_rows)
        if self.rows:
            self.texts = stored.transcribed(trained.info, self.rows.texts)
        else:
            self.texts = parity.made_up_texts(trained, _CALIBRATION_ROWS)

    def convert(self, precision: str) -> ModelFile:
        network, by_tables = self.trained.network, self._info.traits.quantiser == "tables"
        if by_tables and precision == "int8":
            scorer = Scorer(stored.with_byte_tables(network), self._info)
            model = graph.trace(scorer)
        else:
            scorer = Scorer(network, self._info)
            model = self._traced = self._traced or graph.trace(scorer)
        info = structs.replace(
            self._info,
            precision=precision,
            position_bytes=graph.position_bytes(model),
            probes=parity.probes(self.trained),
        )
        if precision == "fp16":
            model = to_fp16(model)
        elif precision == "int8" and not by_tables:
            rows = text.encode(self.texts[:_CALIBRATION_ROWS], info.cleaning)
            batches = rows.cut(info.max_length).batches(budget.Limits().positions)
            model = to_int8(model, [batch for _, batch in batches])
        if info.traits.cost == "light":
            graph.restore_weights(model, scorer)
        file = modelfile.parse(graph.seal(model, info), self._path)
        if precision == stored.default_precision(info) and self._threshold is None:
            return file  # training's figures are of just this
        info = structs.replace(info, training=info.training | self._figures(file))
        return modelfile.parse(graph.seal(model, info), self._path)

    def _figures(self, file: ModelFile) -> dict[str, Any]:
        """Those of `file` itself, or none."""
        if not (rows := self.trained.unseen_rows):
            return {"dev_rows": 0, "dev_accuracy": None, "dev_macro_f1": None}
        model = Classifier(file)
        found = Outcome(model.space, model.predict_proba(rows.texts), rows.labels).evaluate()
        return {
            "dev_rows": found.rows,
            "cross_validated": False,
            "dev_accuracy": found.accuracy,
            "dev_macro_f1": found.macro_f1,
        }


def _sample(rows: Rows) -> Rows:
    """As many as can be checked in a second or two."""
    order = np.random.default_rng(0).permutation(len(rows.texts))[:_CHECKED_ROWS]
    texts = [rows.texts[row][:LONGEST_CHECKED] for row in order]
    count = max(1, int(np.searchsorted(np.cumsum(list(map(len, texts))), _CHECKED_CHARACTERS)))
    return Rows(texts[:count], [rows.labels[row] for row in order[:count]])


def _check_options(
    output: object,
    folder: Path | None,
    precision: str | None,
    target: str,
    tolerance: float | None,
    profile: object,
    sm: Sequence[int],
) -> None:
    if precision not in (None, *PRECISIONS):
        choices = ", ".join(PRECISIONS)
        raise InputError(f"{option('precision')} must be {choices}, not {precision!r}.")
    if target not in TARGETS:
        raise InputError(f"{option('target')} must be {', '.join(TARGETS)}, not {target!r}.")
    if tolerance is not None and not 0 <= tolerance <= 100:
        raise InputError(
            f"{option('tolerance')} is in points of accuracy, from 0 to 100, not {tolerance}."
        )
    if sm and target != "tensorrt":
        raise InputError(f"{option('sm')} needs {option('target', 'tensorrt')}.")
    if target == "onnx" and profile:
        raise InputError(
            f"A model file suits every profile. Give {option('profile')} to the server."
        )
    if not output and (target != "onnx" or not folder):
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
