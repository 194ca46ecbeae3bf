import subprocess
import sys

import openpyxl
import pytest

import fenlei
from fenlei._util.files import claimed_output
from fenlei.bulk.suggesting import suggest, write_suggestions
from fenlei.data import ReadOptions, read_labelled
from fenlei.data.writers import write_table

LEVELS = ReadOptions(text_column=["标题", "正文"], label_column=["大类", "小类"])


@pytest.fixture
def pool(save, sample):
    return save("pool.txt", "\n".join(sample.texts[600:900]))


def filled(path, cells):
    """As a person saves it, with these cells filled in. Gives the sheet's rows."""
    book = openpyxl.load_workbook(path)
    for place, value in cells.items():
        book.active[place] = value
    book.save(path)
    return list(book.active.values)


def drop_down(path):
    book = openpyxl.load_workbook(path)
    (rule,) = book.active.data_validations.dataValidation
    sheet, cells = rule.formula1.split("!")
    return str(rule.sqref), [cell.value for (cell,) in book[sheet][cells.replace("$", "")]]


def test_only_confirmed_rows_are_learnt(command, fold_model, pool, sample, write_tsv):
    command("suggest", fold_model, pool, "-n", 40, "-o", "next.xlsx")
    model, old = fenlei.load(fold_model), write_tsv(sample.texts[:50], sample.labels[:50])
    assert drop_down("next.xlsx") == ("B2:B41", model.labels)
    assert len(read_labelled([old, "next.xlsx"], training=True).texts) == 50

    header, *rows = filled("next.xlsx", {"B3": "新的"})
    assert header == ("text", "label", "fenlei_guess_label", "fenlei_score", "fenlei_row")
    assert [row[2] for row in rows] == model.predict([row[0] for row in rows])
    assert all(sample.texts[599 + row[4]] == row[0] for row in rows)
    command("train", old, "next.xlsx", "-o", "run", "--preset", "fast")
    learnt = fenlei.load("run").info.training
    assert (learnt["train_rows"], learnt["label_rows"]["新的"]) == (51, 1)


def test_options_for_the_older_file_do_not_reach_the_guess(command, fold_model, pool, save):
    command("suggest", fold_model, pool, "-n", 12, "-o", "next.xlsx")
    _, *rows = filled("next.xlsx", {f"B{row}": f"类{row}" for row in range(2, 13)})
    old = save("old.csv", "序号,留言,去向\n1,停电了,报修\n2,多少钱,咨询\n")
    data = read_labelled([old, "next.xlsx"], ReadOptions(text_column=2, label_column=3))
    assert data.texts[2:] == [row[0] for row in rows[:11]]
    assert data.labels[2:] == [(f"类{row}",) for row in range(2, 13)]
    assert len(read_labelled("next.xlsx", training=True).texts) == 11  # though all labels differ


@pytest.mark.parametrize("has_columns", [True, False])
def test_a_tree_keeps_its_text_columns(command, tree_model, tickets_file, pool, has_columns):
    command("suggest", tree_model, tickets_file if has_columns else pool, "-n", 5, "-o", "a.xlsx")
    assert "反馈##其他" in drop_down("a.xlsx")[1]
    header, first, *_ = filled("a.xlsx", {"C2": "反馈##其他"})
    assert header[:3] == ("标题", "正文", "label") and bool(first[0]) == has_columns
    data = read_labelled([tickets_file, "a.xlsx"], LEVELS, training=True)
    assert (len(data.texts), data.labels[-1]) == (601, ("反馈##其他",))
    assert data.texts[-1] == " ".join(filter(None, first[:2]))
    assert data.text_columns == ("标题", "正文")


def test_an_empty_cell_is_not_a_row_of_no_labels(command, multi_label_model, pool):
    command("suggest", multi_label_model, pool, "-n", 9, "-o", "a.xlsx")
    filled("a.xlsx", {"B2": "投诉|建议", "B5": drop_down("a.xlsx")[1][-1]})
    assert read_labelled("a.xlsx", multi_label=True).labels == [("投诉", "建议"), ()]


def test_the_list_holds_more_labels_than_a_rule_could(packed_model, pool, tmp_path):
    model = fenlei.load(packed_model)
    write_suggestions(model, suggest(model, pool, 3).table, tmp_path / "a.xlsx")
    assert len(",".join(model.labels)) > 255
    assert drop_down(tmp_path / "a.xlsx")[1] == model.labels


def test_texts_stay_text_and_one_too_long_for_excel_is_passed_over(command, fold_model):
    texts = ["=SUM(A1)停电", "+86 电费", "007", "<r>表</r>"]
    write_table([{"text": [*texts, "停电" * 20_000, ""]}], "pool.jsonl")
    command("suggest", fold_model, "pool.jsonl", "-o", "a.xlsx")
    cells = openpyxl.load_workbook("a.xlsx").active["A"][1:]
    assert {(cell.value, cell.data_type) for cell in cells} == {(one, "s") for one in texts}


def test_labelled_texts_are_left_out(command, fold_model, pool):
    command("suggest", fold_model, pool, "-n", 30, "-o", "a.csv")
    command("suggest", fold_model, pool, "-n", 30, "-o", "b.xlsx", "--labelled", "a.csv")
    earlier, later = map(fenlei.data.read_texts, ("a.csv", "b.xlsx"))
    assert len({*earlier, *later}) == 60
    error = command("suggest", fold_model, pool, "-o", "c.csv", "--labelled", pool, fails=True)
    assert "no text that is still to be labelled" in error


def test_nothing_is_overwritten(command, fold_model, pool, save):
    taken, start = save("taken.csv", "text\n停电了\n"), ("suggest", fold_model, pool, "-o")
    assert "--force" in command(*start, taken, fails=True)
    assert "the input" in command(*start, taken, "--force", "--labelled", taken, fails=True)
    with claimed_output(taken, force=True):
        assert "another job" in command(*start, taken, "--force", fails=True)
    assert "between 1 and" in command(*start, taken, "--force", "-n", 0, fails=True)
    assert taken.read_text("utf-8") == "text\n停电了\n"


def test_it_reads_a_pipe_and_needs_no_pytorch(fold_model, tmp_path):
    code = "import sys; sys.modules['torch'] = None; from fenlei_cli.main import main; main()"
    words = ["suggest", fold_model, "-", "-o", tmp_path / "a.xlsx"]
    subprocess.run([sys.executable, "-c", code, *words], input="停电了\n".encode(), check=True)
    assert fenlei.data.read_texts(tmp_path / "a.xlsx") == ["停电了"]
