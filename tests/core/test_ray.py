"""`predict --ray` on a real cluster of two nodes, which talks to nothing but the loopback."""

import filecmp
import importlib.util
import secrets
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

import fenlei

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")

MODEL = Path(__file__).parents[1] / "stored" / "1" / "fold" / "model.onnx"
ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "",  # or a head still reports that reporting is off
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # nodes take the loopback address without probing
    "RAY_health_check_initial_delay_ms": "0",
    "RAY_health_check_period_ms": "500",
}
NODE = {
    "node_ip_address": "127.0.0.1",
    "num_cpus": 1,
    "resources": {"TPU": 0},  # on finding one, Ray asks the cloud's metadata service about it
    "include_dashboard": False,
    "include_log_monitor": False,
    "no_monitor": True,
    "dashboard_agent_listen_port": 0,
}


def processes_of(node):
    found = []
    for _, process in node.live_processes():
        with suppress(psutil.NoSuchProcess):
            found += [parent := psutil.Process(process.pid), *parent.children(recursive=True)]
    return found


def kill(node):
    for process in processes_of(node):
        with suppress(psutil.NoSuchProcess):
            process.kill()


@pytest.fixture(scope="module")
def cluster():
    """The head's address, and the second node."""
    fenlei.load(MODEL)  # compiles now, or the first command's messages would say so
    with ExitStack() as stack:
        # Not pytest's folder: Ray keeps sockets in it, and their paths must be short.
        home = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        # Without this file a head asks three clouds' metadata services where it is, even with
        # usage statistics and the dashboard off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}", "utf-8")
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        private = {"HOME": home, "RAY_TMPDIR": home, "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        for name, value in (ENVIRONMENT | private).items():
            patch.setenv(name, value)
        from ray.cluster_utils import Cluster

        nodes = Cluster(shutdown_at_exit=False)
        stack.callback(nodes.shutdown)
        for _ in range(2):
            stack.callback(kill, node := nodes.add_node(**NODE))
        yield nodes.address, node


@pytest.fixture(scope="module")
def folder(sample, tmp_path_factory):
    folder = tmp_path_factory.mktemp("来信")
    for number, text in enumerate([*sample.texts, "", "=1+1"]):
        (folder / f"{number:04}.txt").write_text(text, "utf-8")
    return folder


def is_labelling(process):
    with suppress(psutil.NoSuchProcess):
        return "_label" in "".join(process.cmdline())  # Ray names a worker after its task


def test_the_output_is_the_local_one_though_a_node_dies_midway(cluster, run_cli, folder):
    address, second = cluster
    options = ["--top-k", "2", "--explain", "--threshold", "0.6"]
    local = run_cli("predict", MODEL, folder, *options)
    assert "Rows: 1,112. With no text: 1. With no label sure enough: " in local.stderr

    # The nodes run in another folder, where this relative path leads nowhere.
    with (
        subprocess.Popen(
            [
                sys.executable,
                "-m",
                "fenlei",
                "predict",
                MODEL.name,
                folder,
                *options,
                "--ray",
                address,
            ],
            cwd=MODEL.parent,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        ) as caller,
        ThreadPoolExecutor(1) as pool,
    ):
        try:
            finished = pool.submit(caller.communicate, timeout=240)
            while not any(map(is_labelling, processes_of(second))):
                assert not finished.done(), finished.result()[1]
                time.sleep(0.1)
            kill(second)
            stdout, stderr = finished.result()
        finally:
            caller.kill()
    assert "will be retried" in stderr
    assert stderr.endswith(local.stderr)
    assert stdout == local.stdout


def test_data_files_too_large_to_hold_at_once_keep_their_order(cluster, run_cli, sample, tmp_path):
    data, output = tmp_path / "parts", tmp_path / "labels.jsonl"
    data.mkdir()
    for length in (3, 4, 5):
        lines = "".join(f"{text[:length]}\n" for text in sample.texts)
        (data / f"{length}.txt").write_text(lines * 160, "utf-8")
    local = run_cli("predict", MODEL, data, "--lines", "-o", output)
    expected = output.rename(tmp_path / "expected.jsonl")
    spread = run_cli("predict", MODEL, data, "--lines", "-o", output, "--ray", cluster[0])
    assert "Rows: 532,800." in local.stderr and spread.stderr == local.stderr
    assert filecmp.cmp(output, expected, shallow=False)


def test_a_bad_file_gives_the_local_error_and_no_output(cluster, run_cli, tmp_path):
    data = tmp_path / "texts.txt"
    data.write_bytes("停电了\n".encode() * 200_000 + b"\xff\n")
    command = ["predict", MODEL, data, "-o", tmp_path / "labels.csv"]
    local, spread = run_cli(*command), run_cli(*command, "--ray", cluster[0])
    assert "line 200001" in local.stderr
    assert spread.returncode == 1 and spread.stderr == local.stderr
    assert list(tmp_path.iterdir()) == [data]


def test_a_reader_that_leaves_ends_the_job_quietly(cluster, folder):
    command = [sys.executable, "-m", "fenlei", "predict", MODEL, folder, "--ray", cluster[0]]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as caller:
        caller.stdout.close()
        assert (caller.stderr.read(), caller.wait()) == (b"", 141)


def test_a_wrong_token_gives_one_line(cluster, run_cli, folder):
    done = run_cli("predict", MODEL, folder, "--ray", cluster[0], env={"RAY_AUTH_TOKEN": "wrong"})
    assert (done.returncode, done.stdout) == (1, "")
    assert "Traceback" not in done.stderr and "RAY_AUTH_TOKEN" in done.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("address", "words"), [("local", "HOST:PORT"), (None, "no cluster answers")]
)
def test_no_cluster_is_ever_started(run_cli, folder, address, words):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = address or f"127.0.0.1:{silent.getsockname()[1]}"
        done = run_cli("predict", MODEL, folder, "--ray", address)
    assert (done.returncode, done.stdout) == (1, "")
    assert words in done.stderr and done.stderr.count("\n") == 1
