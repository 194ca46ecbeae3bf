"""`fenlei audit -o`: a table that trains as the original does."""

import shlex
import zipfile

import pytest

from fenlei._util.files import claimed_output
from fenlei.data import ReadOptions, read_labelled
from fenlei.data.dataset import stream_texts
from fenlei.data.writers import write_table
from fenlei_cli.commands import audit

LEVELS = ["--text-column", "标题", "--text-column", "正文"]
LEVELS += ["--label-column", "大类", "--label-column", "小类"]


def columns_of(path):
    [(chunk, _)] = stream_texts(path, ReadOptions(text_column=1), [])
    return chunk.columns


def test_a_tree_keeps_its_columns_and_the_command_is_given(command, tickets_file, monkeypatch):
    remarks = []
    monkeypatch.setattr(audit, "remark", lambda *lines: remarks.extend(lines))
    command("audit", tickets_file, *LEVELS, "-o", "fix.xlsx")
    advised = shlex.split(remarks[-1].partition("then: ")[2])
    assert advised == ["fenlei", "train", "fix.xlsx", "-o", "run", *LEVELS, "--hierarchy"]
    found, original = columns_of("fix.xlsx"), columns_of(tickets_file)
    assert list(found) == [*original, "audit_suggestion", "audit_doubt", "audit_row"]
    assert found["audit_doubt"] == sorted(found["audit_doubt"], reverse=True)
    assert sorted(found["audit_row"]) == list(range(2, 602))
    for name, cells in original.items():
        assert found[name] == [cells[row - 2] for row in found["audit_row"]]


@pytest.mark.parametrize("output", ["fix.xlsx", "fix.csv"])
def test_the_suggestion_is_never_the_label_and_texts_stay_text(command, sample, tmp_path, output):
    """These columns' names tell the reader nothing."""
    texts = ["=1+1", "007", "@a\x1bb", "<r>停电</r>", *sample.texts[:90], "", "没有标签"]
    labels = ["007"] * 4 + [label for (label,) in sample.labels[:90]] + ["投诉", ""]
    write_table([{"诉求": texts, "部门": labels}], tmp_path / "a.jsonl")
    command("audit", "a.jsonl", "-o", output)
    before, after = read_labelled("a.jsonl"), read_labelled(output, training=True)
    assert (after.text_columns, after.label_columns) == (("诉求",), ("部门",))
    assert after.fingerprint() == before.fingerprint()
    assert any(columns_of(output)["audit_suggestion"])
    if output.endswith(".xlsx"):
        with zipfile.ZipFile(output) as book:
            assert b"<f>" not in book.read("xl/worksheets/sheet1.xml")


@pytest.mark.parametrize("as_flags", [False, True])
def test_rows_with_several_labels_or_none_come_back(command, sample, tmp_path, as_flags):
    marks = {
        name: [int(row % step == 0) for row in range(60)] for name, step in (("甲", 2), ("乙", 3))
    }
    lists = {"labels": [[name for name in marks if marks[name][row]] for row in range(60)]}
    texts = ["", *sample.texts[:59]]
    write_table([{"text": texts} | (marks if as_flags else lists)], tmp_path / "a.jsonl")
    command("audit", "a.jsonl", "--multi-label", "-o", "fix.xlsx")
    before, after = (read_labelled(name, multi_label=True) for name in ("a.jsonl", "fix.xlsx"))
    assert () in after.labels
    assert after.fingerprint() == before.fingerprint()


def test_no_work_is_replaced(command, save):
    data, taken = save("a.csv", "text,label\n停电,甲\n电费,乙\n"), save("fix.xlsx", "corrections")
    assert "--force" in command("audit", data, "-o", taken, fails=True)
    assert "the input" in command("audit", data, "-o", data, "--force", fails=True)
    with claimed_output(taken, force=True):
        assert "another job" in command("audit", data, "-o", taken, "--force", fails=True)
    assert taken.read_bytes() == b"corrections"
