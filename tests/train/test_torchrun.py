"""Training in two processes, on gloo over the loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import numpy as np
import pytest
import torch
import trainings

import fenlei_train
from fenlei import text
from fenlei_train.architectures import ARCHITECTURES, network
from fenlei_train.loop.feeding import Batch
from fenlei_train.runs import run

# One of each module, and the quickest where they differ much.
FAMILIES = {entry.module: name for name, entry in reversed(ARCHITECTURES.items()) if name != "fold"}
FAMILIES["papers.convnet"] = "convrec"
ROWS, EPOCHS = 300, 4
NO_DNS = {"RES_OPTIONS": "attempts:0"}  # PyTorch asks for the name of each address that it uses


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return str(listener.getsockname()[1])


@pytest.fixture(scope="module")
def data(sample, write_tsv):
    return write_tsv(sample.texts[:ROWS], sample.labels[:ROWS])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    return tmp_path_factory.mktemp("processes")


@pytest.fixture(scope="module")
def command(data, runs):
    return ["train", data, "--epochs", str(EPOCHS), "-o", runs / "fold"]


@pytest.fixture(scope="module")
def broken(command, runs):
    """How the first process ends when the second is killed, with no torchrun to end it."""
    shared = os.environ | NO_DNS | dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], "2")
    shared |= {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "TORCHELASTIC_RUN_ID": "a"}
    with ExitStack() as stack:
        first, second = processes = [
            subprocess.Popen(
                [sys.executable, trainings.__file__, "[]", *command],
                env=shared | {"RANK": rank, "LOCAL_RANK": rank},
                stderr=subprocess.PIPE,
                encoding="utf-8",
            )
            for rank in "01"
        ]
        for process in processes:
            stack.enter_context(process)
            stack.callback(process.kill)
        while not (runs / "fold" / "unfinished" / "0" / "network.safetensors").exists():
            assert first.poll() is None and second.poll() is None
            time.sleep(0.005)
        second.kill()
        complaint = first.communicate(timeout=120)[1]
    return first.returncode, complaint


@pytest.fixture(scope="module")
def launch(broken, command, runs, sample, write_tsv, tiny_encoder):
    """Trains one of each family and a teacher, and then resumes the broken run."""
    few = write_tsv(sample.texts[:45], sample.labels[:45])
    enough_to_fine_tune = write_tsv(sample.texts[:500], sample.labels[:500])
    taught = {"teacher": tiny_encoder, "data": enough_to_fine_tune}
    wanted = {name: {"arch": name} for name in FAMILIES.values()} | {"taught": taught}
    jobs = [{"data": few, "output": runs / name, "epochs": 1} | wanted[name] for name in wanted]
    place = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    script = [trainings.__file__, json.dumps(jobs, default=str), *command, "--resume"]
    done = subprocess.run(
        [sys.executable, "-m", "torch.distributed.run", *place, *script],
        capture_output=True,
        encoding="utf-8",
        env=os.environ | NO_DNS,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done


def test_a_killed_process_stops_the_other(broken):
    status, complaint = broken
    assert status == 1 and "Traceback" not in complaint
    assert "fenlei: Process 0 stops, because another has failed" in complaint


def test_one_process_prints_and_exports(launch, runs):
    assert launch.stdout.count("By cross-validation") == launch.stderr.count("Trained in") == 1
    assert "FutureWarning" not in launch.stderr
    assert {path.name for path in (runs / "fold").iterdir()} == {"model.onnx", run.FILE_NAME}


def test_every_family_of_architectures_trains_and_so_does_a_teacher(launch, runs):
    trained = [run.load(folder).info.architecture for folder in runs.iterdir()]
    modules = {ARCHITECTURES[name].module for name in trained}
    assert modules == {entry.module for entry in ARCHITECTURES.values()}
    assert len(list(runs.glob("taught/teacher/*/weights.safetensors"))) == 1


def test_two_processes_though_resumed_match_one(launch, runs, data, sample, tmp_path, monkeypatch):
    trainings.leave_nothing_to_chance(monkeypatch.setattr)
    alone, together = fenlei_train.train(data, tmp_path, epochs=EPOCHS).run, run.load(runs / "fold")
    for one, two in zip(*(each.info.training["epochs"] for each in (alone, together)), strict=True):
        assert two == pytest.approx(one, rel=1e-3)

    unseen, truth = (
        sample.texts[ROWS:],
        [alone.info.labels.index(y) for (y,) in sample.labels[ROWS:]],
    )
    scores = [
        network.run(each.network, text.encode(unseen, each.info.cleaning)).numpy()
        for each in (alone, together)
    ]
    one, two = (np.mean(each.argmax(1) == truth) for each in scores)
    assert one > 0.7 and two == pytest.approx(one, abs=0.005)


@pytest.mark.parametrize("size", [2, 3, 8])
def test_shares_of_a_batch_average_to_the_whole_even_if_some_have_no_row(size):
    losses = torch.arange(1.0, 6)
    batch = Batch(losses, losses, torch.tensor([1.0, 3, 1, 2, 1]))
    shares = [batch.share(rank, size) for rank in range(size)]
    means = torch.stack([(share.targets * share.weights).mean() for share in shares])
    assert means.mean() == pytest.approx((losses * batch.weights).mean())
