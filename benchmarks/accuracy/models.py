"""Models and figures that are made once, and kept under results/accuracy."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import fenlei_export
import fenlei_train
from benchmarks.common.data_sets import DATA_SETS, DataSet
from benchmarks.common.script import remark
from fenlei._util.files import write_whole
from fenlei.data import Dataset
from fenlei.data.writers import write_table
from fenlei_train.runs.run import FILE_NAME

FOLDER = Path("results", "accuracy")
SEEDS = (0, 1, 2)
TEACHER = "google-bert/bert-base-chinese"
NEWS, ALL_NEWS = DATA_SETS["thucnews-10k"], DATA_SETS["thucnews"]

Figures = dict[str, float]


def trained(name: str, source: DataSet, train: Path | None = None, **options: Any) -> Path:
    run, dev = FOLDER / name, source.path("dev")
    if not (run / FILE_NAME).exists():
        options = {
            "dev": dev if dev.exists() else None,
            "multi_label": source.multi_label,
        } | options
        fenlei_train.train(train or source.path("train"), run, resume=True, **options)
    if not (run / "model.onnx").exists():
        fenlei_export.export(run)
    return run / "model.onnx"


def default_model(name: str, preset: str = "accurate", seed: int = 0) -> Path:
    run = f"{name}-{seed}" if preset == "accurate" else f"{name}-{preset}-{seed}"
    return trained(run, DATA_SETS[name], seed=seed, preset=preset)


def saved(name: str, data: Dataset) -> Path:
    path = FOLDER / f"{name}.jsonl"
    write_table([{"text": data.texts, "label": list(map(list, data.labels))}], path)
    return path


def taught_model() -> Path:
    unlabelled = ALL_NEWS.read("train").texts
    return trained("teacher", NEWS, teacher=TEACHER, unlabelled=unlabelled, report=remark)


def kept(name: str, measure: Callable[[], Figures]) -> Figures:
    path = FOLDER / f"{name}.json"
    if not path.exists():
        write_whole(path, json.dumps(measure()).encode())
    figures: Figures = json.loads(path.read_bytes())
    return figures
