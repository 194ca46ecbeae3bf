"""Few labelled rows, a pool of unlabelled texts and a frozen teacher, with no dev file."""

import time
from functools import partial
from statistics import mean

import fenlei
import fenlei_export
import fenlei_train
from benchmarks.accuracy.cold_start import TRAINING_FILES
from benchmarks.accuracy.models import FOLDER, TEACHER, Figures, kept
from benchmarks.common.data_sets import DataSet
from benchmarks.common.peers import micro_f1
from benchmarks.common.script import remark
from fenlei.data import read_texts

POOL_TEXTS = {"tnews": 10_000, "eprstmt": 5000}  # the first of unlabelled.txt


def taught(name: str) -> Figures:
    """The files share one run folder, so only the first pays for encoding the pool."""
    parts = [f"train-{number}" for number in range(TRAINING_FILES[name])]
    runs = {part: kept(f"taught-{name}-{part}", partial(_one_run, name, part)) for part in parts}
    return {
        "fenlei": mean(run["accuracy"] for run in runs.values()),
        **{part: run["accuracy"] for part, run in runs.items()},
        "CPU seconds of the first run": runs[parts[0]]["CPU seconds"],
    }


def _one_run(name: str, part: str) -> Figures:
    source, run, started = DataSet(name), FOLDER / f"taught-{name}", time.process_time()
    if name in POOL_TEXTS:
        unlabelled = read_texts(source.path("unlabelled").with_suffix(".txt"))[: POOL_TEXTS[name]]
    else:
        unlabelled = source.read("train").texts
    fenlei_train.train(
        source.path(part), run, teacher=TEACHER, unlabelled=unlabelled, force=True, report=remark
    )
    path, test = fenlei_export.export(run).path, source.read("test")
    seconds, answers = time.process_time() - started, fenlei.load(path).predict(test.texts)
    accuracy = 100 * micro_f1([[str(one)] for one in answers], test)
    return {"accuracy": accuracy, "CPU seconds": seconds}
