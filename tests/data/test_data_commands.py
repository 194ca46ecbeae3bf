"""`fenlei inspect` and `fenlei predict`."""

import csv
import json
import re
import subprocess
import sys
from unittest.mock import ANY

import pytest

import fenlei
from fenlei.data import ReadOptions, writers
from fenlei.data.dataset import stream_texts
from fenlei.errors import DataError, OutputError
from fenlei_cli.commands.inspect import inspect
from fenlei_cli.commands.predict import predict

TEXTS = ["我们小区停电了，什么时候来电", "", "\u3000", "这个月的电费是多少,帮我查一下"]


@pytest.fixture
def texts_file(save):
    return save("texts.txt", "\n".join(TEXTS) + "\n")


def json_rows(text):
    return [json.loads(line) for line in text.splitlines()]


def test_inspect_counts_classes_duplicates_conflicts_and_overlap(save, capsys):
    train = save("train.tsv", "text\tlabel\n停电\t甲\n停电\t甲\n电费贵\t乙\n电费贵\t甲\n")
    test = save("test.csv", "text,label\n停电,甲\n太慢了啊,甲|丙\n")
    inspect(train, test, json=True)
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["labels"]) == (6, {"甲": 5, "乙": 1, "丙": 1})
    assert (found["duplicates"], found["conflicts"], found["multi_label"]) == (2, 1, True)
    assert found["overlap"] == [{"file": str(test), "also_in": str(train), "rows": 1}]
    assert (found["lengths"]["min"], found["lengths"]["max"]) == (2, 4)


def test_inspect_prints_its_choices_and_no_control_characters(run_cli):
    content = "内容,类别\n小区停电了,[red]\x1b[2J停电\n" + "电费太贵了,电费\n" * 20
    done = run_cli("inspect", "-", stdin=content.encode("gbk"))
    assert 'text from "内容"; labels from "类别"' in done.stdout
    assert "[red] [2J停电" in done.stdout


def test_inspect_takes_a_file_without_labels(texts_file, capsys):
    inspect(texts_file, json=True)
    found = json.loads(capsys.readouterr().out)
    assert (found["rows"], found["labels"]) == (2, {})


def test_predict_gives_a_row_for_each_line_in_any_locale(run_cli, fold_model):
    locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = run_cli("predict", fold_model, "-", stdin="\n".join(TEXTS).encode(), env=locale)
    rows, model = json_rows(done.stdout), fenlei.load(fold_model)
    assert [row["text"] for row in rows] == TEXTS
    assert [row["label"] for row in rows] == model.predict(TEXTS)
    assert [row["score"] for row in rows[1:3]] == [None, None]
    assert rows[0]["score"] == pytest.approx(model.predict_proba(TEXTS)[0].max(), abs=1e-4)
    assert "With no text: 2" in done.stderr


def test_order_holds_across_chunks(fold_model, sample, save, capsys):
    texts = sample.texts * 30
    predict(fold_model, save("a.txt", "\n".join(texts)))
    rows = json_rows(capsys.readouterr().out)
    assert [row["text"] for row in rows] == texts
    assert [row["label"] for row in rows] == fenlei.load(fold_model).predict(texts)


def test_no_input_column_is_lost_to_a_clash(fold_model, save, capsys):
    predict(fold_model, save("a.csv", "id,text,label,input_label,score\n007,停电了,a,b,5\n"))
    [row] = json_rows(capsys.readouterr().out)
    assert row.pop("label") == fenlei.load(fold_model).predict(["停电了"])[0]
    assert 0 < row.pop("score") <= 1
    assert row == {
        "id": "007",
        "text": "停电了",
        "input_input_label": "a",
        "input_label": "b",
        "input_score": "5",
    }


def test_top_labels_and_explanations(fold_model, texts_file, capsys):
    predict(fold_model, texts_file, top_k=2, explain=True)
    first, empty, *_ = json_rows(capsys.readouterr().out)
    top = fenlei.load(fold_model).predict_top(TEXTS, 2)[0]
    assert first["top_labels"] == [label for label, _ in top]
    assert first["top_scores"] == pytest.approx([score for _, score in top], abs=1e-4)
    span = first["spans"][0]
    assert TEXTS[0][span["start"] : span["end"]] == span["text"]
    assert empty["top_labels"] == empty["spans"] == []


def test_several_labels(multi_label_model, save, tmp_path, capsys):
    texts = [f"{TEXTS[0]}。{TEXTS[3]}", ""]
    file, expected = save("a.txt", "\n".join(texts) + "\n"), fenlei.load(multi_label_model)
    predict(multi_label_model, file)
    rows = json_rows(capsys.readouterr().out)
    assert [row["label"] for row in rows] == expected.predict(texts)
    assert [len(row["score"]) for row in rows] == [len(rows[0]["label"]), 0]
    predict(multi_label_model, file, output=tmp_path / "a.csv")
    written = csv.DictReader((tmp_path / "a.csv").read_text("utf-8-sig").splitlines())
    assert [row["label"] for row in written] == ["|".join(rows[0]["label"]), ""]


def test_a_tree_has_columns_for_each_level(tree_model, tickets_file, capsys):
    predict(tree_model, tickets_file, threshold=0.99)
    rows, model = json_rows(capsys.readouterr().out), fenlei.load(tree_model, threshold=0.99)
    texts = [f"{row['标题']} {row['正文']}" for row in rows]
    assert [row["label"] for row in rows] == model.predict(texts)
    assert {None, "用电", "用电##其他"} <= {row["label"] for row in rows}
    for row, totals in zip(rows, model.space.totals(model.predict_proba(texts)), strict=True):
        path = row["label"].split("##") if row["label"] else []
        scores = [totals[model.space.names.index("##".join(path[:n]))] for n in (1, 2)[: len(path)]]
        assert [row["level_1"], row["level_2"]] == [*path, None, None][:2]
        expected = pytest.approx([*scores, None, None][:2], abs=1e-4)
        assert [row["level_1_score"], row["level_2_score"]] == expected


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_several_paths_line_up_with_their_levels(multi_label_tree_model, save, tmp_path, suffix):
    output = tmp_path / f"b{suffix}"
    predict(multi_label_tree_model, save("a.txt", "\n停电了\n"), output=output, threshold=0)
    [(chunk, _)] = stream_texts(output, ReadOptions(text_column="text"), [])
    names = ["label", "level_1", "level_2", "score", "level_2_score"]
    assert [chunk.columns[name][0] for name in names] == [[]] * 5
    paths = list(zip(*(chunk.columns[name][1] for name in names), strict=True))
    assert ("表扬", "表扬", None, ANY, None) in paths
    [(score, leaf_score)] = [one[3:] for one in paths if one[1:3] == ("用电", "停电报修")]
    assert score == leaf_score > 0.5


@pytest.mark.parametrize("name", ["tree_model", "multi_label_tree_model"])
def test_a_terminal_shows_each_levels_score(request, name, texts_file, capsys, monkeypatch):
    model = request.getfixturevalue(name)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    predict(model, texts_file)
    first, empty, *_ = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"用电##停电报修 .* 用电 [01]\.\d\d > 停电报修 [01]\.\d\d", first)
    assert empty.startswith("(none)")


def test_a_file_without_all_the_models_text_columns_is_refused(tree_model, save):
    with pytest.raises(DataError, match='reads its text from "标题", "正文"'):
        predict(tree_model, save("a.csv", "标题,编号\n停电了,1\n"))


def test_a_cut_text_is_marked(cnn_model, save, capsys):
    most = fenlei.load(cnn_model).info.max_length
    text = "小区停电了" * most  # shorter repeats would be cleaned away
    predict(cnn_model, save("a.txt", f"{text[:most]}\n{text[: most + 1]}\n"))
    assert [row["cut"] for row in json_rows(capsys.readouterr().out)] == [False, True]


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".xlsx", ".parquet"])
@pytest.mark.parametrize("content", ["", "id,text\n"])
def test_no_rows_in_gives_no_rows_out(fold_model, save, tmp_path, capsys, suffix, content):
    predict(fold_model, save("a.csv", content), output=tmp_path / f"b{suffix}")
    predict(fold_model, tmp_path / f"b{suffix}")
    assert capsys.readouterr().out == ""


def test_an_output_needs_force_and_an_input_is_never_replaced(fold_model, save):
    file, output = save("a.csv", "text\n停电了\n"), save("b.csv", "earlier work")
    with pytest.raises(OutputError, match="force=True"):
        predict(fold_model, file, output=output)
    with pytest.raises(OutputError, match="replace the input"):
        predict(fold_model, file, output=file, force=True)
    predict(fold_model, file, output=output, force=True)
    assert output.read_text("utf-8-sig").startswith("text,label,score")


def test_a_file_on_standard_input_is_never_replaced(fold_model, save, monkeypatch):
    file = save("a.csv", "text\n停电了\n")
    with file.open(encoding="utf-8") as stdin, pytest.raises(OutputError, match="the input"):
        monkeypatch.setattr(sys, "stdin", stdin)
        predict(fold_model, output=file, force=True)


@pytest.mark.parametrize("suffix", [".jsonl", ".csv", ".xlsx", ".parquet"])
def test_a_fault_late_in_the_input_leaves_the_old_output(fold_model, save, tmp_path, suffix):
    file = save("a.txt", ("停电了" * 100 + "\n").encode() * 1200 + b"\xff\n")
    output = save(f"b{suffix}", "earlier work")
    with pytest.raises(DataError, match="line 1201"):
        predict(fold_model, file, output=output, force=True)
    assert output.read_bytes() == b"earlier work"
    assert len(list(tmp_path.iterdir())) == 2


def test_too_many_rows_for_excel_are_refused_before_any_is_scored(fold_model, save, monkeypatch):
    file = save("a.txt", "电\n" * writers.EXCEL_ROWS)
    monkeypatch.setattr(fenlei.Classifier, "predict_proba", None)
    with pytest.raises(OutputError, match="1,048,575 that Excel holds"):
        predict(fold_model, file, output=file.with_suffix(".xlsx"))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
def test_a_full_disk_gives_one_line(tmp_path, suffix):
    script = f"""
import pathlib, resource, secrets, sys
from fenlei.data.writers import write_table
from fenlei.errors import OutputError
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
try:
    write_table([{{"a": [secrets.token_hex() for _ in range(5000)]}}], pathlib.Path("a{suffix}"))
except OutputError as error:
    sys.exit(str(error))
"""
    done = subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True)
    [line] = done.stderr.decode().splitlines()
    assert "not written" in line and "too large" in line
    assert not list(tmp_path.iterdir())
