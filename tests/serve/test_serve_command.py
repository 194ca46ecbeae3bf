"""`fenlei serve` and `fenlei call` as programs: options, ports, signals, workers, examples."""

import json
import multiprocessing
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from serve_helpers import Stub, eventually, scrape

import fenlei
from fenlei.v1 import classifier_pb2 as pb
from fenlei_serve import workers as supervising
from fenlei_serve.options import ServeOptions

ROOT = Path(__file__).parents[2]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="workers and SIGTERM need Linux")


def one_line(result):
    assert result.returncode != 0
    *log, line = result.stderr.splitlines()
    assert line.startswith("fenlei: ") and all(entry.startswith("{") for entry in log)
    return line


@pytest.mark.parametrize("kind", ["fold_model", "multi_label_model"])
def test_call_prints_what_predict_prints(kind, request, start, run_cli, tmp_path):
    path, texts = request.getfixturevalue(kind), ["我们小区停电了", " ", "电费怎么这么贵"]
    lines = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    (file := tmp_path / "texts.jsonl").write_text(lines, "utf-8")
    called = run_cli("call", start(path).address, *texts, "--top-k", "2").stdout
    predicted = run_cli("predict", path, file, "--top-k", "2").stdout
    version = {"model_version": fenlei.load(path).version}
    assert [json.loads(line) for line in called.splitlines()] == [
        json.loads(line) | version for line in predicted.splitlines()
    ]


def test_an_unreachable_server_is_one_line(run_cli):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        result = run_cli("call", address, "好")
    assert f"{address}: no server answers" in one_line(result)
    assert result.stderr.count("\n") == 1


@pytest.mark.parametrize("workers", ["1", pytest.param("2", marks=linux_only)])
def test_a_cut_off_model_is_one_line(workers, run_cli, fold_model, tmp_path):
    (path := tmp_path / "cut.onnx").write_bytes(fold_model.read_bytes()[:5000])
    assert "cut.onnx" in one_line(run_cli("serve", path, "--port", "0", "--workers", workers))


def test_a_flag_beats_a_variable_which_beats_the_file(launch, fold_model, tmp_path, monkeypatch):
    settings = f"""
        models = [{json.dumps(str(fold_model), ensure_ascii=False)}]  # 模型
        port = 0
        max-texts = 1
        max-characters = 1
        max-message-bytes = 5000
    """
    (config := tmp_path / "配置.toml").write_text(settings, "utf-8")
    monkeypatch.setenv("FENLEI_SERVE_MAX_TEXTS", "2")
    monkeypatch.setenv("FENLEI_SERVE_MAX_CHARACTERS", "2")
    program = launch("--config", config, "--max-texts", "3")
    limits = Stub(program.address).ListModels(pb.ListModelsRequest()).limits
    assert (limits.texts, limits.characters, limits.message_bytes) == (3, 2, 5000)


@pytest.mark.parametrize(
    ("settings", "words"), [("prot = 1", "prot"), ("port = 70000", "--port"), ("port =", "c.toml")]
)
def test_a_bad_config_is_one_line(settings, words, run_cli, fold_model, tmp_path):
    (config := tmp_path / "c.toml").write_text(settings, "utf-8")
    assert words in one_line(run_cli("serve", fold_model, "--config", config))


@linux_only
def test_workers_share_a_profile(run_cli, cnn_model, tmp_path):
    (profile := tmp_path / "tiny.toml").write_text("memory_mb = 4", "utf-8")
    result = run_cli("serve", cnn_model, "--port", "0", "--workers", "2", "--profile", profile)
    assert "split between 2 processes" in one_line(result)


@linux_only
def test_a_workers_error_names_flags(run_cli, cnn_model):
    result = run_cli("serve", cnn_model, "--port", "0", "--workers", "2", "--backend", "native")
    assert "--backend onnx" in one_line(result)


def test_a_port_in_use_is_refused(transport, start, run_cli, fold_model):
    port = start(fold_model).port
    for workers in ("1", "2") if sys.platform == "linux" else ("1",):
        result = run_cli(
            "serve", fold_model, "--port", str(port), "--workers", workers, "--transport", transport
        )
        assert f"Cannot listen on 127.0.0.1:{port}" in one_line(result)


def test_stopping_finishes_accepted_calls_and_tells_watchers(start, hold, cnn_model):
    server = start(cnn_model, drain_seconds=600)
    stub, turnstile = Stub(server.address), hold(server)
    watch = health_pb2_grpc.HealthStub(stub.channel).Watch(health_pb2.HealthCheckRequest())
    assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
    calls = [stub.Classify.future(pb.ClassifyRequest(text="电" * 40**n)) for n in range(3)]
    eventually(lambda: len(turnstile.served.batcher) == 2)
    with ThreadPoolExecutor(1) as thread:
        stopped = thread.submit(server.stop)
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        turnstile.opened.set()
        assert all(call.result().score for call in calls)
        stopped.result(timeout=60)


def test_the_drain_has_a_deadline(start, hold, fold_model):
    server = start(fold_model, drain_seconds=0.05)
    turnstile = hold(server)
    call = Stub(server.address).Classify.future(pb.ClassifyRequest(text="电"))
    assert turnstile.entered.wait(30)
    server.stop()
    assert call.code().name == "UNAVAILABLE"


@linux_only
def test_workers_add_up_come_back_and_drain(transport, launch, run_cli, closing, fold_model):
    program = launch(fold_model, "--port", "0", "--metrics-port", "0", "--workers", "2")
    workers = [entry["pid"] for entry in program.log if entry["event"] == "model loaded"]
    clients = [closing(fenlei.Client(program.address)) for _ in range(16)]
    model, expected = clients[0].describe(), fenlei.load(fold_model).predict(["秘密停电"])

    def metric(*series):
        return scrape(program.serving["metrics_port"]).get(series)

    assert all(client.predict(["秘密停电"]) == expected for client in clients)
    eventually(lambda: metric("fenlei_texts_total", model.name) == 16)
    os.kill(workers[0], signal.SIGKILL)
    assert all(client.predict(["秘密停电"]) == expected for client in clients)
    assert program.wait_for("worker died")["worker"] == workers[0]
    workers.append(program.wait_for("model loaded")["pid"])
    eventually(lambda: metric("fenlei_model_workers", model.name, model.version) == 2)
    eventually(lambda: metric("fenlei_texts_total", model.name) == 32)
    assert metric("fenlei_worker_restarts_total") == 1

    port = program.address.rpartition(":")[2]
    second = "--port", port, "--workers", "2", "--transport", transport
    assert "in use" in one_line(run_cli("serve", fold_model, *second))
    if transport == "h2corn":  # its workers inherit one listener, which nobody can join
        with pytest.raises(OSError, match="in use"):
            socket.create_server(("127.0.0.1", int(port)), reuse_port=True)
    program.process.terminate()
    program.wait_for("stopped")
    assert program.process.wait() == 0
    assert not any(map(psutil.pid_exists, workers))
    assert "秘密" not in str(program.log)
    assert all("time" in entry for entry in program.log)  # every line is one of ours


@linux_only
def test_a_hung_worker_is_replaced(transport, fold_model, closing, monkeypatch):
    monkeypatch.setattr(supervising, "HUNG_SECONDS", 3)
    before = set(multiprocessing.active_children())
    supervisor = closing(
        supervising.Supervisor([fold_model], ServeOptions(port=0, transport=transport), 1)
    )
    (hung,) = set(multiprocessing.active_children()) - before
    os.kill(hung.pid, signal.SIGSTOP)

    def is_replaced():
        supervisor.tend(0.1)
        counts = supervisor.counts()
        return counts["worker_restarts",] == 1 and ("calls_in_progress",) in counts

    eventually(is_replaced)
    assert hung.exitcode == -signal.SIGKILL
    client = closing(fenlei.Client(supervisor.address))
    assert client.predict(["停电了"]) == fenlei.load(fold_model).predict(["停电了"])


@linux_only
def test_workers_leave_when_their_supervisor_is_killed(start, connect, launch, fold_model):
    expected = connect(start(fold_model)).predict(["停电了"])  # a fork would hang after this
    program = launch(fold_model, "--port", "0", "--workers", "2")
    assert connect(program).predict(["停电了"]) == expected
    program.process.kill()
    program.process.communicate(timeout=60)  # the log ends when its last writer has gone
    host, _, port = program.address.rpartition(":")
    socket.create_server((host, int(port))).close()


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
def test_the_grpcurl_example(start, fold_model):
    command = ["sh", ROOT / "examples/grpcurl.sh", start(fold_model).address]
    output = subprocess.check_output(command, encoding="utf-8")
    (label,) = fenlei.load(fold_model).predict(["我们小区停电了"])
    assert "fenlei.v1.Classifier\n" in output and '"status": "SERVING"' in output
    assert f'\n  "label": "{label}"' in output


@pytest.mark.skipif(
    not (ROOT / "examples/node/node_modules").exists(), reason="run npm install in examples/node"
)
def test_the_node_example(start, fold_model):
    texts = ["我们小区停电了", "", "电费怎么这么贵"]
    command = ["node", ROOT / "examples/node/classify.js", start(fold_model).address, *texts]
    lines = subprocess.check_output(command, encoding="utf-8").splitlines()
    assert [json.loads(line)["label"] for line in lines] == fenlei.load(fold_model).predict(texts)
