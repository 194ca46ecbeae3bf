"""The command line: whole processes, from their start to their end."""

import csv
import json
import subprocess
import sys
from collections.abc import Callable, Iterable
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import fenlei
from benchmarks.common.data_sets import DATA_SETS
from benchmarks.common.timing import AS_INSTALLED
from benchmarks.serving.plain_model import PREFIX
from benchmarks.speed.interfaces.network import servers
from benchmarks.speed.interfaces.workloads import TOP_K, Contest, Job, Line

OURS, PEER = ("-m", "fenlei"), ("-m", "benchmarks.speed.interfaces.plain_command")

_PLAIN_CALL = """
import sys, grpc
from fenlei.v1 import classifier_pb2 as pb
channel = grpc.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)])
request = pb.ClassifyRequest(text=sys.argv[2], model=sys.argv[3]).SerializeToString()
reply = channel.unary_unary("/fenlei.v1.Classifier/Classify")(request)
print(pb.ClassifyResponse.FromString(reply).label)
"""


def _output(*arguments: object) -> bytes:
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, env=AS_INSTALLED)
    if done.returncode:
        raise RuntimeError(f"{arguments} failed: {done.stderr.decode()}")
    return done.stdout


def _printing_rows(*arguments: object) -> Callable[[], int]:
    return lambda: _output(*arguments).count(b"\n")


def _saved(job: Job, name: str, lines: Iterable[str]) -> Path:
    path = job.setup.scratch / name
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
    return path


def _predict(job: Job, flags: tuple[object, ...] = (), script: str = "predict") -> Contest:
    file = _saved(job, "texts.txt", job.calls(1)[0])
    fenlei.load(job.model).predict_top(job.texts[:1], 1)  # fills the compiler's cache
    return Contest(
        _printing_rows(*OURS, "predict", job.model, file, *flags),
        _printing_rows(*PEER, script, job.peer, file, *flags[1:]),
    )


def _predict_table(job: Job) -> Contest:
    file, output = job.setup.scratch / "texts.csv", job.setup.scratch / "labelled.csv"
    with file.open("w", encoding="utf-8", newline="") as opened:
        csv.writer(opened).writerows([("id", "text"), *enumerate(job.calls(1)[0])])

    def rows_written(*arguments: object) -> int:
        output.unlink(missing_ok=True)
        _output(*arguments)
        return output.read_bytes().count(b"\n") - 1

    return Contest(
        partial(rows_written, *OURS, "predict", job.model, file, "-o", output),
        partial(rows_written, *PEER, "table", job.peer, file, output),
    )


def _evaluate(job: Job) -> Contest:
    data = DATA_SETS[job.data_set].read("test")
    pairs = zip(data.texts, data.labels, strict=True)
    ours = [f"{text}\t{'|'.join(labels)}" for text, labels in pairs]
    # fastText passes over a line whose label it does not know. Which one it is costs it nothing.
    theirs = [f"{PREFIX}0 {' '.join(text)}" for text in data.texts]
    file = _saved(job, "labelled.tsv", ["text\tlabel", *islice(cycle(ours), job.size)])
    split = _saved(job, "split.txt", islice(cycle(theirs), job.size))

    def rows_scored(*arguments: object) -> int:
        return int(json.loads(_output(*arguments))["rows"])

    return Contest(
        partial(rows_scored, *OURS, "eval", job.model, file, "--json"),
        partial(rows_scored, *PEER, "evaluate", job.peer, split),
    )


def _call(job: Job) -> Contest:
    (ours, peer), text, name = servers(job.setup), job.texts[0], job.model.name
    return Contest(
        _printing_rows(*OURS, "call", ours, text, "--model", name),
        _printing_rows("-c", _PLAIN_CALL, peer, text, name),
    )


def _help(job: Job) -> Contest:
    def answering_nothing(*arguments: object) -> int:
        _output(*arguments)
        return 0

    return Contest(
        partial(answering_nothing, *OURS, "--help"),
        partial(answering_nothing, "-c", "import fasttext"),
    )


_line = partial(Line, "command")
_top_k = partial(_predict, flags=("--top-k", TOP_K))
_explain = partial(_predict, flags=("--explain",), script="explain")

LINES = [
    _line("--help", "headlines", 0, _help, "import fasttext"),
    _line("call", "headlines", 1, _call),
    _line("predict", "headlines", 1, _predict),
    *(_line("predict", name, 500_000, _predict) for name in ("headlines", "Latin, emoji")),
    _line("predict", "events", 250_000, _predict),
    _line("predict", "articles", 20_000, _predict),
    _line("predict --top-k", "intents", 400_000, _top_k),
    _line("predict --explain", "headlines", 12_000, _explain),
    _line("predict, CSV to CSV", "reviews", 400_000, _predict_table),
    _line("eval", "headlines", 1_000_000, _evaluate),
    _line("eval", "intents", 1_000_000, _evaluate),
]
