import re
import shutil
import subprocess
import sys
import time

import numpy as np
import pytest
import torch

import fenlei
import fenlei_export
import fenlei_train
from fenlei.data import ReadOptions
from fenlei.errors import DataError, ExportError, InputError, ModelError, OutputError
from fenlei_export import graph
from fenlei_train import loop, teacher
from fenlei_train.loop.checkpoint import Epoch
from fenlei_train.rows.examples import Examples
from fenlei_train.rows.splitting import hold_out
from fenlei_train.runs import run
from fenlei_train.runs.stored import scores_in_pytorch
from fenlei_train.tuning import thresholds


@pytest.fixture(scope="module")
def few(sample, write_tsv):
    return write_tsv(sample.texts[:300], sample.labels[:300])


def scores_of(trained, texts):
    return scores_in_pytorch(trained.network, trained.info, texts)


@pytest.mark.parametrize("arch", ["fold", "char-cnn"])
def test_twenty_rows_with_odd_labels_and_a_class_of_one(sample, write_tsv, tmp_path, arch):
    labels = ["2", "10", "007", "NA"] * 4 + ["2", "10", "007", "体育"]
    trained = fenlei_train.train(
        write_tsv(sample.texts[:20], labels), tmp_path, arch=arch, epochs=3
    )
    assert trained.run.info.labels == ["007", "10", "2", "NA", "体育"]
    assert np.isfinite(scores_of(trained.run, ["电"])).all()


def test_two_rows_train_and_export(write_tsv, build_model):
    model = fenlei.load(build_model("two", write_tsv(["好吃", "难吃"], ["好评", "差评"])))
    assert model.predict(["好吃", "难吃"]) == ["好评", "差评"]


@pytest.mark.parametrize("arch", ["fold", "char-cnn"])
@pytest.mark.parametrize(("slump", "epochs_run"), [(19, 40), (20, 21)])
def test_training_ends_only_when_half_the_epochs_bring_no_gain(
    write_tsv, tmp_path, monkeypatch, arch, slump, epochs_run
):
    scores = iter([0.8] + [0.5] * slump + [0.9] * 40)
    monkeypatch.setattr(loop, "_measure", lambda *_: Epoch(1.0, 1.0, next(scores)))
    data, dev = (write_tsv([f"{a}吃", f"难{b}"], ["好评", "差评"]) for a, b in ("好吃", "爱喝"))
    trained = fenlei_train.train(data, tmp_path, dev=dev, arch=arch, epochs=40)
    assert len(trained.run.info.training["epochs"]) == epochs_run


def test_the_split_is_stratified_and_keeps_duplicates_together(sample):
    texts = [*sample.texts, *(f"{one} " for one in sample.texts), "独一无二"]
    names = [*sample.labels, *sample.labels, ("罕见",)]
    labels = sorted({name for (name,) in names})
    train, dev = hold_out(Examples.of(texts, names, labels), seed=0)
    assert not {one.strip() for one in train.texts} & {one.strip() for one in dev.texts}
    assert dict(zip(labels, dev.counts, strict=True)) == dict.fromkeys(labels, 36) | {"罕见": 0}


def test_a_killed_run_resumes_to_the_model_of_an_unbroken_one(few, run_cli, tmp_path):
    broken, whole = tmp_path / "broken", tmp_path / "whole"
    arguments = ["train", few, "--epochs", "12", "-o"]
    with subprocess.Popen([sys.executable, "-m", "fenlei", *arguments, broken]) as process:
        while not (broken / "unfinished" / "0" / "network.safetensors").exists():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()
    with pytest.raises(OutputError, match="resume=True"):
        fenlei_train.train(few, broken, epochs=12)
    with pytest.raises(OutputError, match="other data or options"):
        fenlei_train.train(few, broken, epochs=13, resume=True)
    assert run_cli(*arguments, broken, "--resume", env={"PYTHONHASHSEED": "1"}).returncode == 0
    assert run_cli(*arguments, whole, env={"PYTHONHASHSEED": "2"}).returncode == 0
    assert (broken / "model.onnx").read_bytes() == (whole / "model.onnx").read_bytes()


def test_a_run_interrupted_while_it_exports_can_be_resumed(few, tmp_path):
    def interrupt(run, draft):
        raise KeyboardInterrupt

    options = {"arch": "char-cnn", "epochs": 1}
    fenlei_train.train(few, tmp_path, seed=1, **options)
    older = (tmp_path / run.FILE_NAME).read_bytes()
    with pytest.raises(KeyboardInterrupt):
        fenlei_train.train(few, tmp_path, then=interrupt, force=True, **options)
    assert (tmp_path / run.FILE_NAME).read_bytes() == older
    fenlei_train.train(few, tmp_path, resume=True, **options)
    assert run.load(tmp_path).info.training["seed"] == 0


def test_a_dev_file_that_lacks_labels_or_repeats_training_rows_does_no_harm(
    few, sample, write_tsv, tmp_path
):
    rows = [row for row in range(200, 700) if sample.labels[row] != ("表扬",)]
    dev = write_tsv([sample.texts[row] for row in rows], [sample.labels[row] for row in rows])
    trained = fenlei_train.train(few, tmp_path, dev=dev, epochs=2)
    assert trained.dev.rows == sum(row >= 300 for row in rows)
    praise = [sample.texts[row] for row in range(700, 1110) if sample.labels[row] == ("表扬",)]
    found = scores_of(trained.run, praise).argmax(1) == trained.run.info.labels.index("表扬")
    assert found.mean() > 0.5


def test_one_repeated_text_never_fills_the_dev_rows(sample):
    texts, names = ["好评"] * 200 + sample.texts[:20], [("a",)] * 220
    for seed in range(30):
        assert "好评" not in hold_out(Examples.of(texts, names, ["a"]), seed)[1].texts


def test_a_precision_that_no_answer_reaches_is_refused():
    with pytest.raises(DataError, match=r"support 0\.9 at most"):
        thresholds.for_precision(np.linspace(0.6, 1, 9), np.ones(9, bool), 0.95)


def test_an_existing_run_needs_force_and_other_files_stay(few, tmp_path):
    (tmp_path / "notes.txt").write_bytes(b"mine")
    with pytest.raises(OutputError, match="force=True"):
        fenlei_train.train(few, tmp_path)
    fenlei_train.train(few, tmp_path, arch="char-cnn", epochs=1, force=True)
    assert (tmp_path / "notes.txt").read_bytes() == b"mine"


@pytest.mark.parametrize("cut", [False, True])
def test_a_damaged_run_is_refused(cnn_model, tmp_path, cut):
    content = bytearray((cnn_model.parent / run.FILE_NAME).read_bytes())
    content[-5] ^= 1
    (tmp_path / run.FILE_NAME).write_bytes(content[:-100] if cut else content)
    with pytest.raises(ModelError, match="damaged"):
        run.load(tmp_path)


def test_a_failed_check_writes_nothing(cnn_model, tmp_path, monkeypatch):
    trace = graph.trace

    def trace_wrongly(scorer):
        model = trace(scorer)
        (bias,) = (tensor for tensor in model.graph.initializer if tensor.name == "head_bias")
        bias.raw_data = (
            np.frombuffer(bias.raw_data, np.float32) + np.eye(6, dtype="f")[0] / 100
        ).tobytes()
        return model

    monkeypatch.setattr(graph, "trace", trace_wrongly)
    with pytest.raises(ExportError, match="Nothing was written"):
        fenlei_export.export(cnn_model.parent, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_a_rare_class_is_kept_and_its_weight_raises_it(sample, write_tsv, tmp_path):
    wires = [
        "电线掉在地上冒火花",
        "高压线断了掉到马路上",
        "路边电线断落很危险",
        "有根电线垂到地面了",
    ]
    data = write_tsv(sample.texts + wires, sample.labels + ["断线"] * 4)
    probe = ["村口的电线断了掉在地上"]
    plain = fenlei_train.train(data, tmp_path / "plain", epochs=2).run
    raised = fenlei_train.train(data, tmp_path / "up", epochs=2, class_weight={"断线": 5}).run
    rare = plain.info.labels.index("断线")
    before, after = (scores_of(trained, probe)[0] for trained in (plain, raised))
    assert before.argmax() == rare
    odds = [scores[rare] / np.delete(scores, rare).sum() for scores in (before, after)]
    assert odds[1] / odds[0] == pytest.approx(5, rel=0.01)
    with pytest.raises(InputError, match="no label"):
        fenlei_train.train(data, tmp_path / "typo", class_weight={"断电": 5})


def test_the_best_label_gets_a_lower_threshold_only_where_that_helps():
    scores, limits = np.array([[0.9, 0.1], [0.25, 0.1], [0.12, 0.01]]), np.array([0.5, 0.5])
    for first_column, expected in (([1, 1, 1], 0.1), ([1, 1, 0], 0.2), ([1, 0, 0], None)):
        truth = np.array([first_column, [0, 0, 0]], bool).T
        assert thresholds.for_best_label(scores, truth, limits) == expected


def test_min_precision_stores_thresholds_and_doubts_few_rows(few, tmp_path):
    trained = fenlei_train.train(few, tmp_path, epochs=2, min_precision=0.97)
    assert trained.dev.precision >= 0.97
    assert 0 < trained.dev.answered < 1
    assert any("too few to support" in note for note in trained.notes)
    assert fenlei.load(fenlei_export.export(tmp_path).path).predict(["你好"]) == [None]


def test_a_precision_threshold_holds_on_new_rows():
    random = np.random.default_rng(0)
    scores = random.uniform(0.5, 1, (2, 20_000)).astype(np.float32)
    right = random.random(scores.shape) < scores
    threshold, doubt = thresholds.for_precision(scores[0], right[0], 0.95)
    assert doubt is None
    assert right[1][scores[1] >= threshold].mean() == pytest.approx(0.95, abs=0.01)


def test_max_size_is_kept_and_its_cost_is_told(few, tmp_path):
    trained = fenlei_train.train(few, tmp_path / "a", epochs=2, max_size=400_000)
    assert 350_000 < fenlei_export.export(tmp_path / "a").size <= 400_000
    assert any("max_size took dev accuracy" in note for note in trained.notes)
    with pytest.raises(InputError, match="too small") as refusal:
        fenlei_train.train(few, tmp_path / "b", epochs=1, max_size=20_000)
    least = 1000 * int(re.search(r"(\d+)KB", str(refusal.value))[1])
    fenlei_train.train(few, tmp_path / "b", epochs=1, max_size=least)
    assert fenlei_export.export(tmp_path / "b").size <= least


def test_the_student_learns_what_only_its_teacher_knows(
    write_tsv, tiny_encoder, tmp_path, monkeypatch
):
    """This teacher knows the labels of 甲 and 乙, which no labelled row holds."""

    def logits(self, texts):
        return torch.tensor([[6.0, 0] if set(one) & set("好甲") else [0, 6.0] for one in texts])

    monkeypatch.setattr("fenlei_train.teacher.head.Head.logits", logits)
    data = write_tsv([f"{word}{n}" for word in "好差" for n in range(10)], sorted("ab" * 10))
    for pets in (["猫", "狗"], ["狗", "猫"]):
        more = [
            f"{mark}{pet}{n}" for mark, pet in zip("甲乙", pets, strict=True) for n in range(30)
        ]
        options = {"teacher": tiny_encoder, "unlabelled": more, "preset": "fast", "force": True}
        run = fenlei_train.train(data, tmp_path, **options).run
        assert scores_of(run, pets).argmax(1).tolist() == [0, 1]


@pytest.mark.parametrize("frozen", [True, False])
def test_a_teacher_labels_more_texts_and_is_cached(
    few, sample, tiny_encoder, tmp_path, monkeypatch, frozen
):
    monkeypatch.setattr(teacher, "is_frozen", lambda rows: frozen)
    encoder, output = shutil.copytree(tiny_encoder, tmp_path / "encoder"), tmp_path / "run"
    # Only the reading options tell which of these two columns is the text.
    unlabelled, read = tmp_path / "more.csv", ReadOptions(text_column="text")
    rows = [f"{sample.texts[0]}{'！' * row},{sample.texts[row]}\n" for row in range(250, 500)]
    unlabelled.write_text("内容,text\n" + "".join(rows), encoding="utf-8")
    options = {
        "teacher": encoder,
        "unlabelled": str(unlabelled),
        "read": read,
        "epochs": 1,
        "force": True,
    }
    first = fenlei_train.train(few, output, **options)
    assert any("labelled 200 more texts" in note for note in first.notes)
    shutil.rmtree(encoder)
    second = fenlei_train.train(few, output, **options)
    np.testing.assert_array_equal(*(scores_of(each.run, ["停电"]) for each in (first, second)))
    with pytest.raises(InputError, match="cannot be loaded"):
        fenlei_train.train(few, tmp_path / "other", **options)
