"""A run folder gives no text away, and no finished work is lost."""

import pytest
import torch

import fenlei
import fenlei_export
import fenlei_train
from fenlei._util.files import claimed_output
from fenlei.errors import ExportError, InputError, OutputError
from fenlei_train.runs import run


@pytest.fixture(scope="module")
def few(sample, write_tsv):
    return write_tsv(sample.texts[:60], sample.labels[:60])


def test_no_file_of_a_run_holds_a_text(fold_model, cnn_model, sample):
    for path in (*fold_model.parent.iterdir(), *cnn_model.parent.iterdir()):
        content = path.read_bytes()
        for encoding in ("utf-8", "utf-32-le", "unicode-escape"):
            assert not [one for one in sample.texts[:300] if one[:8].encode(encoding) in content]


def test_export_says_that_it_had_no_rows_to_check(cnn_model, run_cli, tmp_path):
    done = run_cli("export", cnn_model.parent, "-o", tmp_path / "a.onnx", "--precision", "int8")
    assert done.returncode == 0 and "no unseen rows to check accuracy on" in done.stdout


@pytest.mark.parametrize("force", [False, True])
def test_a_second_training_into_a_folder_is_refused(few, tmp_path, force):
    refusals = []

    def meanwhile(note):
        with pytest.raises(OutputError, match="another job") as refusal:
            fenlei_train.train(few, tmp_path, preset="fast", seed=2, force=force)
        refusals.append(refusal)

    fenlei_train.train(few, tmp_path, preset="fast", seed=1, report=meanwhile)
    assert refusals and run.load(tmp_path).info.training["seed"] == 1
    assert [path.name for path in tmp_path.iterdir()] == [run.FILE_NAME]


def test_a_second_writer_of_a_file_is_refused(fold_model, few, run_cli, tmp_path):
    output = tmp_path / "new" / "labels.csv"
    with claimed_output(output, force=False):
        done = run_cli("predict", fold_model, few, "-o", output)
    assert done.returncode == 1 and "another job" in done.stderr
    assert not list(tmp_path.iterdir())


def test_a_run_whose_export_is_refused_is_kept_beside_an_older_one(few, tmp_path):
    def refuse(run, draft):
        raise ExportError("It loses too much.")

    for seed, kept in enumerate([tmp_path, tmp_path / "unexported"]):
        with pytest.raises(ExportError, match=f"kept in {kept}:"):
            fenlei_train.train(few, tmp_path, preset="fast", seed=seed, then=refuse, force=True)
        assert run.load(kept).info.training["seed"] == seed
    assert fenlei.load(fenlei_export.export(tmp_path).path).info.training["seed"] == 0


@pytest.fixture
def unusable_card(monkeypatch):
    """As with an old driver: NVML counts a card, and starting CUDA fails."""

    def start():
        raise RuntimeError("The NVIDIA driver on your system is too old.\nPlease update it.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "_lazy_init", start)


def test_a_card_that_cannot_run_is_passed_over_with_the_reason(few, tmp_path, unusable_card):
    options = {"epochs": 1, "force": True}
    notes = fenlei_train.train(few, tmp_path, **options).notes
    assert any(note.startswith("Training on the CPU") and "too old" in note for note in notes)
    notes = fenlei_train.train(few, tmp_path, device="cpu", **options).notes
    assert not any("too old" in note for note in notes)
    with pytest.raises(InputError, match=r"device='cuda': .* too old"):
        fenlei_train.train(few, tmp_path, device="cuda", **options)
