import errno
import json
import subprocess
import sys
from pathlib import Path

import pytest

from fenlei._util.files import written_whole
from fenlei.errors import OutputError
from fenlei_cli.main import COMMANDS

STORED = Path(__file__).parents[1] / "stored" / "1"


def assert_one_line(done, *words):
    assert done.returncode != 0
    assert "Traceback" not in done.stderr
    last = done.stderr.splitlines()[-1]
    assert last.startswith("fenlei: ")
    assert all(word in last for word in words)


def test_the_main_job_with_chinese_paths_in_an_ascii_locale(run_cli, sample_file, tmp_path):
    folder = tmp_path / "训练"
    pipes = {"PYTHONIOENCODING": "ascii"}
    trained = run_cli("train", sample_file, "-o", folder, "--epochs", 1, env=pipes)
    assert trained.returncode == 0, trained.stderr
    assert "停电报修" in trained.stdout
    assert {path.name for path in folder.iterdir()} == {"model.onnx", "run.safetensors"}
    answer = run_cli("predict", folder / "model.onnx", stdin="突然停电了\n".encode(), env=pipes)
    assert json.loads(answer.stdout)["label"] == "停电报修"
    assert_one_line(run_cli("export", folder, "-o", folder / "model.onnx"), "--force")
    stored = folder / "run.safetensors"
    assert_one_line(run_cli("export", folder, "-o", stored, "--force"), "input")


def test_common_mistakes_give_one_line(run_cli, fold_model, sample_file, write_tsv, tmp_path):
    cut, output = tmp_path / "cut.onnx", tmp_path / "run"
    cut.write_bytes(fold_model.read_bytes()[:100_000])
    assert_one_line(run_cli("train", tmp_path / "absent.tsv", "-o", output), "absent.tsv")
    assert_one_line(run_cli("eval", tmp_path / "absent.onnx", sample_file), "absent.onnx")
    assert_one_line(run_cli("serve", cut, "--port", 0), "cut.onnx", "cut off")
    one_class = write_tsv(["很好吃", "真不错", "还会再来"], ["好评"] * 3)
    assert_one_line(run_cli("train", one_class, "-o", output), "好评", "two labels")
    assert_one_line(run_cli("train", sample_file, "-o", output, "--max-size", "big"), "1.5MB")
    assert not output.exists()


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=str)
def test_help_needs_no_extra(command):
    done = without("torch", *command, "--help")
    assert done.returncode == 0, done.stderr
    assert "Usage" in done.stdout


def test_a_missing_extra_gives_the_install_command(sample_file, tmp_path):
    done = without("torch", "train", sample_file, "-o", tmp_path / "run")
    assert_one_line(done, 'pip install ".[train,cpu]"')


def without(module, *args):
    code = f"import sys; sys.modules[{module!r}] = None; from fenlei_cli.main import main; main()"
    command = [sys.executable, "-c", code, *map(str, args)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def test_a_full_disk_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    with pytest.raises(OutputError, match="No space left"), written_whole(path) as draft:
        draft.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [(each.name, each.read_bytes()) for each in tmp_path.iterdir()] == [(path.name, b"old")]


def test_force_never_replaces_a_file_of_an_input_folder(run_cli, tmp_path):
    part, content = tmp_path / "part-0.csv", "text\n停电了\n".encode()
    part.write_bytes(content)
    model = STORED / "fold"
    assert_one_line(run_cli("predict", model, tmp_path, "-o", part, "--force"), "input")
    assert part.read_bytes() == content


def test_onnx_runtime_keeps_no_usage_reports(run_cli, tmp_path, monkeypatch):
    """With its telemetry on, it queues reports and a device's id under the home folder."""
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    model = STORED / "char-cnn-2"
    home = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "LOCALAPPDATA"], str(tmp_path))
    assert run_cli("predict", model, stdin="停电\n".encode(), env=home).returncode == 0
    assert not list(tmp_path.rglob(".onnxruntime"))
