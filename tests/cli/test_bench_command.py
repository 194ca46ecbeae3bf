import json
import time

import pytest

from fenlei_bench.remote import Load
from fenlei_bench.rows import Sample, summarise
from fenlei_bench.texts import make_batches
from fenlei_serve import Server

QUICK = ("--seconds", "0.05")


@pytest.fixture(scope="module")
def address(fold_model):
    with Server(fold_model, port=0, max_texts=100) as server:
        yield server.address


def measured(result):
    assert result.returncode == 0, result.stderr
    rows = json.loads(result.stdout)["rows"]
    for row in rows:
        assert 0 < row["p50_ms"] <= row["p95_ms"] <= row["p99_ms"]
        assert row["texts_per_second"] > 0 and row["load_seconds"] > 0 and not row["errors"]
        assert 20 < row["peak_memory_mb"] < 20_000
    return rows


def test_a_model_file_by_length_and_batch(run_cli, fold_model):
    rows = measured(run_cli("bench", fold_model, "--json", "--backend", "onnx", *QUICK))
    assert [(row["backend"], row["length"], row["batch"]) for row in rows] == [
        ("onnx", length, batch) for length in (20, 300) for batch in (1, 32, 256)
    ]


def test_several_files_on_every_backend(run_cli, fold_model, cnn_model):
    cell = ("--batch", "2", "--length", "9", "--profile", "cpu-small")
    rows = measured(run_cli("bench", fold_model, cnn_model, "--json", *cell, *QUICK))
    assert [(row["target"], row["backend"]) for row in rows if not row["peak_gpu_mb"]] == [
        (str(fold_model), "native"),
        (str(fold_model), "onnx"),
        (str(cnn_model), "onnx"),
    ]


def test_a_server_by_callers_and_rate_with_a_plot(run_cli, address, tmp_path):
    pytest.importorskip("matplotlib")
    plot = tmp_path / "图.png"
    rows = measured(
        run_cli("bench", address, "--json", "--sweep", "--rate", "200", "--plot", plot, *QUICK)
    )
    assert [row["concurrency"] for row in rows] == [1, 2, 4, 8, 16, 32, 64, None]
    assert (rows[-1]["rate"], rows[-1]["calls"]) == (200, 10)
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_a_table(run_cli, address):
    title, header, *rows = run_cli(
        "bench", address, "--batch", "1", "8", *QUICK
    ).stdout.splitlines()
    assert "native backend" in title and "p99 ms" in header and len(rows) == 4


def test_mistakes_are_one_line(run_cli, address, fold_model):
    for arguments, words in (
        (["missing.onnx"], "missing.onnx"),
        ([fold_model, "--sweep"], "need a server's address"),
        ([fold_model, "--batch", "0"], "more than 0"),
        ([address, "--batch", "101"], "The limit is 100"),
    ):
        result = run_cli("bench", *arguments)
        assert result.returncode == 1 and words in result.stderr
        assert result.stderr.count("\n") == 1


def test_open_loop_latency_counts_from_the_timetable(monkeypatch):
    class Instant:
        def call(self, request):
            pass

    # A load generator that oversleeps must charge the delay to the calls, not hide it.
    sleep = time.sleep
    monkeypatch.setattr(time, "sleep", lambda seconds: sleep(seconds + 0.05))
    sample = Load(Instant(), [None]).open_loop(rate=1000, seconds=0.004)
    assert len(sample.latencies) == 4 and max(sample.latencies) >= 0.19


def test_the_summary_leaves_failed_calls_out_of_the_speed():
    sample = Sample([n / 1000 for n in range(101)], {"UNAVAILABLE": [9] * 9}, seconds=2)
    names = dict.fromkeys(("target", "backend", "precision"), "")
    row = summarise(sample, **names, length=20, batch=4, load_seconds=1, peak_memory=10**8)
    assert (row.p50_ms, row.p95_ms, row.p99_ms) == (50, 95, 99)
    assert (row.calls, row.texts_per_second, row.peak_memory_mb) == (110, 202, 100)


@pytest.mark.parametrize("length", [1, 20, 100_000])
def test_texts_have_the_length_asked_for(length):
    assert {len(text) for batch in make_batches(length, 3) for text in batch} == {length}
