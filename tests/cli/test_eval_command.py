"""`fenlei eval` and `fenlei info`, called in this process."""

import json
import re
import shutil
from pathlib import Path

import pytest

import fenlei
from fenlei._util.files import claimed_output
from fenlei.data import Dataset
from fenlei.errors import DataError, InputError, ModelError, OutputError
from fenlei_cli.commands.evaluate import TrainingFlags, evaluate
from fenlei_cli.commands.info import info

STORED = Path(__file__).parents[1] / "stored" / "1"
FAST = TrainingFlags(preset="fast")


@pytest.fixture
def figures(capsys):
    def of(*files, **options):
        evaluate(list(files), json=True, **options)
        return json.loads(capsys.readouterr().out)

    return of


def test_a_tree_needs_no_flags_and_its_training_file_is_noticed(tree_model, tickets_file, capsys):
    evaluate([tree_model, tickets_file])
    printed = capsys.readouterr()
    assert re.search(r"600 rows: accuracy [\d.]+% \(95% interval [\d.]+-[\d.]+\)", printed.out)
    assert "By level" in printed.out and "Rows at each --threshold" in printed.out
    assert "trained on these very rows" in printed.err


def test_other_rows_are_not_fingerprinted(fold_model, sample, write_tsv, figures, monkeypatch):
    changed = write_tsv(["停电了", *sample.texts[1:]], sample.labels)
    assert not figures(fold_model, changed)["training_data"]
    monkeypatch.setattr(Dataset, "fingerprint", None)
    assert not figures(fold_model, write_tsv(sample.texts[1:], sample.labels[1:]))["training_data"]


def test_a_row_of_the_table_is_what_that_threshold_gives(tree_model, tickets_file, figures):
    found = figures(tree_model, tickets_file, threshold=0.99)
    [row] = [row for row in found["thresholds"] if row["threshold"] == 0.99]
    assert (row["answered"] / 600, row["right"] / 600) == (found["answered"], found["accuracy"])
    assert row["partly_right"] > 0


def test_off_topic_texts_are_rows_with_no_label(tree_model, tickets_file, figures, tmp_path):
    others = tmp_path / "others.txt"
    others.write_text("白队昨晚的球赛踢得精彩\n我们小区停电了\n", "utf-8")
    found = figures(tree_model, tickets_file, off_topic=others)
    assert (found["rows"], found["off_topic_rows"], found["turned_away"]) == (602, 2, 1)
    assert found["training_data"]


def test_folds_judge_each_row_once_and_a_lone_label_is_an_error(sample, write_tsv, figures):
    data = write_tsv([*sample.texts[:150], "孤本"], [*sample.labels[:150], "罕见"])
    found = figures(data, folds=2, training=FAST)
    assert (found["rows"], found["folds"], found["training_data"]) == (151, 2, False)
    assert found["labels"]["罕见"] == {"rows": 1, "precision": 0, "recall": 0, "f1": 0}
    assert 0.3 < found["accuracy"] < 0.95


def test_folds_never_let_a_duplicate_vouch_for_a_row(sample, write_tsv, figures, tmp_path):
    """The paths are arbitrary, so only a model that had seen a text could know its path."""
    paths = [f"{row % 2} ## {row % 3}" for row in range(36)]
    others = tmp_path / "others.txt"
    others.write_text("\n".join(f"第{n}场球赛真精彩" for n in "一二三四五六"), "utf-8")
    tree = TrainingFlags(preset="fast", hierarchy=True)
    found = figures(
        write_tsv(sample.texts[:36] * 2, paths * 2), folds=2, training=tree, off_topic=others
    )
    assert (len(found["levels"]), found["off_topic_rows"], found["unknown_labels"]) == (2, 6, {})
    assert found["micro_f1"] < 0.5


def test_folds_with_several_labels_give_a_report(write_tsv, figures, tmp_path):
    kinds = [["停电"], ["账单"], ["停电", "账单"]] * 6
    data = write_tsv([f"{chr(0x4E00 + n)}{'和'.join(one)}" for n, one in enumerate(kinds)], kinds)
    several, report = TrainingFlags(preset="fast", multi_label=True), tmp_path / "a.html"
    assert figures(data, folds=2, training=several, report=report)["micro_f1"] > 0.8
    assert "2-fold cross-validation" in report.read_text("utf-8")


def test_what_cannot_be_meant_is_refused(fold_model, sample_file, write_tsv):
    for files, options, message in [
        ([sample_file], {}, "or data alone with --folds"),
        ([fold_model, sample_file], {"folds": 5}, "no model"),
        ([fold_model, sample_file], {"training": FAST}, "are for --folds"),
        ([sample_file], {"folds": 1}, "2 or more"),
    ]:
        with pytest.raises(InputError, match=message):
            evaluate(files, **options)
    with pytest.raises(DataError, match="2 different texts are too few for 3 folds"):
        evaluate([write_tsv(["停电", "电费"] * 2, "abab")], folds=3)


def test_the_report_in_chinese_names_its_subjects(tree_model, tickets_file, tmp_path, figures):
    report, version = tmp_path / "报告.html", fenlei.load(tree_model).version
    with claimed_output(report, force=False), pytest.raises(OutputError, match="another job"):
        evaluate([tree_model, tickets_file], report=report)
    found = figures(tree_model, tickets_file, against=tree_model, report=report, language="zh")
    assert [level["lost"] for level in found["against"]["levels"]] == [0, 0]
    page = report.read_text("utf-8")
    for words in (
        f"对比旧模型：tree ({version})",
        "工单.xlsx",
        "各层级",
        "作答中的正确率",
        "训练数据",
    ):
        assert words in page
    assert "accuracy" not in page and str(tickets_file.parent) not in page


def test_info_gives_the_columns_counts_and_figures(tree_model, capsys):
    info(tree_model.parent)
    printed, training = capsys.readouterr().out, fenlei.load(tree_model).info.training
    assert '"标题", "正文", the filled cells joined by one space' in printed
    assert "a tree of depth 2; none for off-topic texts" in printed
    assert "by cross-validation" in printed and training["data_fingerprint"] in printed
    assert re.search(rf"反馈##投诉 +{training['label_rows']['反馈##投诉']} ", printed)
    info(tree_model, json=True)
    found = json.loads(capsys.readouterr().out)
    assert found == json.loads(tree_model.with_suffix(".json").read_bytes())
    low, high = found["dev_accuracy_interval"]
    assert low < training["dev_accuracy"] < high


@pytest.mark.parametrize("name", ["fold", "char-cnn-2"])
def test_info_reads_the_first_format(name, capsys):
    info(STORED / name)
    printed = capsys.readouterr().out
    assert "in format 1" in printed and "fenlei 0.1.0" in printed
    assert re.search("Fingerprint: +unknown", printed)


def test_info_says_that_a_run_is_not_exported_yet(tmp_path):
    shutil.copy(STORED / "fold" / "run.safetensors", tmp_path)
    with pytest.raises(ModelError, match="fenlei export"):
        info(tmp_path)
