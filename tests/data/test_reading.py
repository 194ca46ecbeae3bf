"""Formats, encodings and columns."""

import datetime
import gzip
import os
import re
from collections import Counter
from itertools import islice
from pathlib import Path

import fuzz_reader
import pytest
from saved_tables import HEADER, ROWS, WAYS, save_xlsx

from fenlei.data import ReadOptions, read_labelled, read_texts, source
from fenlei.data.dataset import stream_texts
from fenlei.data.limits import MAX_COLUMNS, MAX_ROW_LENGTH
from fenlei.errors import DataError, InputError

TSV = "text\tlabel\n"


def pairs(path, multi_label=False, **options):
    data = read_labelled(path, ReadOptions(**options), multi_label=multi_label)
    return [(text, *labels) for text, labels in zip(data.texts, data.labels, strict=True)]


def refusal(path, **options):
    with pytest.raises(DataError) as caught:
        pairs(path, **options)
    return str(caught.value)


@pytest.mark.parametrize("name", WAYS)
def test_every_ordinary_way_of_saving_gives_the_same_rows(name, tmp_path):
    path = tmp_path / "工單 (副本)" / name
    path.parent.mkdir()
    WAYS[name](path, ROWS)
    assert pairs(path) == ROWS
    texts = [text for text in read_texts(path) if text not in ("", "合計")]
    assert texts == [text for text, _ in ROWS]


@pytest.mark.skipif("FENLEI_DATA" not in os.environ, reason="needs the public data")
@pytest.mark.parametrize(
    ("name", "rows", "label", "count"),
    [
        ("gbk_chinese_header.csv", 10, "好评", 5),
        ("gbk_trailing_tabs.txt", 300, "1", 203),
        ("multiline_quoted.csv", 27, "教育", 2),
        ("fasttext_label.txt", 30, "体育", 10),
        ("folder_per_class", 49, "C000023", 5),
        ("multilabel_onehot.csv", 299, "其他", 265),
        ("no_header.xlsx", 1000, "0", 100),
        ("tnews.jsonl.json", 240, "102", 16),
    ],
)
def test_files_as_people_saved_them(name, rows, label, count):
    found = pairs(Path(os.environ["FENLEI_DATA"], "as-saved", name), "multilabel" in name)
    assert len(found) == rows
    assert Counter(label for row in found for label in row[1:])[label] == count
    if name == "gbk_trailing_tabs.txt":
        assert sum("\t" in text for text, _ in found) == 19


def test_several_files_keep_their_own_line_numbers(save):
    first, second = save("a.tsv", TSV + "停电\t甲\n"), save("b.csv", "\nlabel,text\n乙,电费\n")
    data = read_labelled([first, second])
    assert (data.texts, list(data.rows)) == (["停电", "电费"], [2, 3])


def test_a_folder_for_each_class(save, tmp_path):
    save("停电/1.txt", "小区停电了\r\n请尽快处理".encode("gbk") + bytes(200))
    save("停电/.DS_Store", b"\0\1")
    save("电费/1.txt", "电费太贵".encode("gbk"))
    assert pairs(tmp_path) == [("小区停电了\n请尽快处理", "停电"), ("电费太贵", "电费")]
    save("电费/deeper/1.txt", "电费")
    assert "not a single text" in refusal(tmp_path)


def test_a_folder_of_data_files_is_read_in_order_but_never_merged_for_training(save, tmp_path):
    save("part-0.jsonl", "")
    save("part-1.jsonl.gz", gzip.compress('{"text": "停电了", "file": 7}\n'.encode()))
    save("part-2.csv", "text,label\n电费贵,乙\n")
    save("_SUCCESS", "")
    assert [chunk.columns for chunk, _ in stream_texts(tmp_path, ReadOptions(), [])] == [
        {"file": ["part-1.jsonl.gz"], "text": ["停电了"], "input_file": [7]},
        {"file": ["part-2.csv"], "text": ["电费贵"], "label": ["乙"]},
    ]
    assert "not single texts" in refusal(tmp_path)


def test_lines_applies_to_each_file_of_a_folder(save, tmp_path):
    save("a.txt", "停电了\n电费贵\n")
    assert read_texts(tmp_path) == ["停电了\n电费贵"]
    assert read_texts(tmp_path, ReadOptions(lines=True)) == ["停电了", "电费贵"]


def test_fasttext_words_are_joined_up_again(save):
    path = save("a.txt", "__label__甲 小区 停电 了 ， New York\n__label__乙 电费 太 贵\n")
    assert pairs(path) == [("小区停电了，New York", "甲"), ("电费太贵", "乙")]


def test_another_separator_is_asked_for(save):
    path = save("a.txt", "甲##小区突然停电了\n乙##电费为何这么贵\n")
    assert "separator='##'" in refusal(path)
    assert pairs(path, separator="##") == [("小区突然停电了", "甲"), ("电费为何这么贵", "乙")]


@pytest.mark.parametrize(
    ("content", "named", "options", "first"),
    [
        (
            "text,cat,label\n停电了,甲,1\n",
            '"cat", "label".*label_column',
            {"label_column": ("CAT",)},
            ("停电了", "甲"),
        ),
        (
            "标题,正文,类别\n停电,小区停电了,甲\n",
            '"标题", "正文".*text_column',
            {"text_column": ("标题", "2")},
            ("停电 小区停电了", "甲"),
        ),
        (
            "停电了,甲\n" + "电费贵,乙\n太慢了,乙\n" * 3,
            "header=True or header=False",
            {"header": False},
            ("停电了", "甲"),
        ),
    ],
)
def test_where_the_choice_is_not_plain_the_flag_is_named(save, content, named, options, first):
    path = save("a.csv", content)
    assert re.search(named, refusal(path))
    assert pairs(path, **options)[0] == first


def test_ids_and_dates_are_not_taken_for_labels(save):
    path = save("a.csv", "id,text,受理\n1,停电了,2024-01-02\n2,电费贵,2024-01-02\n")
    assert "has no labels" in refusal(path)


def test_a_class_named_like_a_column_is_not_a_header(save):
    assert len(pairs(save("a.tsv", "我很难过\t情感\n股市大涨\t财经\n他不理我\t情感\n"))) == 3
    assert len(read_texts(save("b.tsv", "什么时候能送到\t配送时间\n这个月的电费\t电费\n"))) == 2


def test_a_column_that_few_rows_use_is_not_joined_to_the_text(save):
    path = save("a.csv", "label,text,\n甲,小区停电了,\n乙,电费太贵,已回访\n")
    assert pairs(path) == [("小区停电了", "甲"), ("电费太贵", "乙")]


def test_rows_that_are_left_out_are_counted(save):
    data = read_labelled(save("a.tsv", TSV + "停电\t甲\n电费\t \n\u3000\t乙\n太慢\t#N/A\n没人\n"))
    assert data.texts == ["停电"]
    assert "no label, left out: 3 (first at line 3)" in data.notes[1]
    assert "no text, left out: 1 (line 4)" in data.notes[2]


def test_a_tab_inside_a_text_is_kept_if_the_label_bears_it_out(save):
    assert pairs(save("a.tsv", TSV + "停\t电\t甲\n没电\t甲\n"))[0] == ("停\t电", "甲")
    assert "line 2: has 3 cells" in refusal(save("b.tsv", TSV + "停电\t甲\t已回访\n没电\t甲\n"))


def test_a_stray_quote_never_merges_rows(save):
    rows = [('"停电了', "甲"), ("电费贵", "乙"), ('他说"好"的', "甲")]
    assert pairs(save("a.tsv", TSV + "".join(f"{a}\t{b}\n" for a, b in rows))) == rows
    closed_by_chance = save("b.tsv", TSV + '"停电了\t甲\n电费贵\t乙\n屏幕5"\t甲\n')
    assert re.search("line 2.*quotes=False", refusal(closed_by_chance))
    assert len(pairs(closed_by_chance, quotes=False)) == 3
    assert len(pairs(closed_by_chance, quotes=True)) == 1
    assert "line 3: a quote opens" in refusal(save("c.csv", 'text,label\n好,甲\n"停电,甲\n贵,乙\n'))


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
def test_characters_line_ends_and_quotes_may_straddle_blocks(save, monkeypatch, encoding):
    monkeypatch.setattr(source, "_BLOCK", 101)
    rows = [(f"𠮷野家\n停电{'了' * (n % 7)}", "甲乙"[n % 2]) for n in range(300)]
    content = "text,label\n" + "".join(f'"{text}",{label}\n' for text, label in rows)
    path = save("a.csv", content.replace("\n", "\r\n").encode(encoding))
    assert pairs(path, encoding=encoding) == rows
    assert list(read_labelled(path, ReadOptions(encoding=encoding)).rows) == [*range(2, 602, 2)]


@pytest.mark.parametrize("good_lines", [20, 100_000])
def test_bytes_that_do_not_decode_are_refused_with_their_line(save, good_lines):
    content = (TSV + "小区停电了\t甲\n" * good_lines).encode() + "电费".encode()[:-1] + b"\t1\n"
    assert f"line {good_lines + 2}: is not valid utf-8" in refusal(save("a.tsv", content))


@pytest.mark.parametrize("text", ["我们小区停电了什么时候来电", "抢修师傅辛苦了"])
def test_one_line_of_damaged_utf8_does_not_pass_for_another_encoding(save, text):
    content = text.encode()
    for lost in range(len(content)):
        with pytest.raises(DataError, match="line 1: is not valid"):
            read_texts(save("a.txt", content[:lost] + content[lost + 1 :] + b"\n"))
    assert read_texts(save("a.txt", text.encode("gb18030"))) == [text]


def test_an_unknown_encoding(save):
    with pytest.raises(InputError, match="not a known encoding"):
        pairs(save("a.tsv", TSV), encoding="rot13")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", b"", "no rows"),
        ("a.csv", TSV, "no rows"),
        ("a.csv.gz", gzip.compress(TSV.encode() * 99)[:-9], "cut-off gzip"),
        ("a.xlsx", b"PK\3\4 cut off", "as a workbook"),
        ("a.xls", "<html><table>", "HTML"),
        ("a.parquet", b"PAR1\x15 cut off", "Parquet"),
        ("a.png", b"\x89PNG\r\n\x1a\n" + bytes(range(99)), "image/png"),
        ("a.jsonl", '{"text": "好", "label": 1}\n{"text": \n', "line 2: is not valid JSON"),
        ("a.jsonl", '{"text": "好", "label": 1}\n{"text": "\\ud83d"}\n', "line 2: holds half"),
        ("a.json", '{"train": [{"text": 1}], "test": [{"text": 1}]}', "several tables"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(save, name, content, cause):
    assert re.search(f"{name}.*{cause}", refusal(save(name, content)))


def test_no_sheet_is_skipped_silently(tmp_path):
    path = save_xlsx(tmp_path / "a.xlsx", 一月=[HEADER, *ROWS[:4]], 二月=[HEADER, *ROWS[4:]])
    assert re.search('"一月", "二月".*sheet=', refusal(path))
    assert pairs(path, sheet=("一月", "2")) == ROWS
    assert 'not read: "一月"' in read_labelled(path, ReadOptions(sheet=("二月",))).notes[0]


def test_merged_labels_are_filled(tmp_path):
    rows = [[], [None, *HEADER], [None, "停电", 1.0], [None, "没电", None], [None, "电费", "007"]]
    path = save_xlsx(tmp_path / "a.xlsx", ["C3:C4"], Sheet1=rows)
    assert pairs(path) == [("停电", "1"), ("没电", "1"), ("电费", "007")]


def test_long_ids_and_dates_come_out_of_a_workbook_as_they_went_in(tmp_path):
    row = ["110101199003074518", 110101199003074000, datetime.date(2024, 3, 1), "停电"]
    path = save_xlsx(tmp_path / "a.xlsx", Sheet1=[["id", "n", "date", "text"], row])
    [(chunk, _)] = stream_texts(path, ReadOptions(), [])
    assert [cells[0] for cells in chunk.columns.values()] == row


@pytest.mark.parametrize(
    "lines",
    [
        ["text"],
        ["text,label"],
        ["text", "停电了"],
        ["内容,很好", "物流,很快"],
        ["停电了,快来", "电费贵,查一下", "太慢,投诉"],
        ["停电了\t快来", "电费贵\t查一下"],
        ['"停电了', "", "\u3000", '电费"', "[图] {贵}", "a\u2028b\x0cc"],
    ],
)
def test_plain_lines_lose_neither_text_nor_rows(save, lines):
    assert read_texts(save("a.txt", "\n".join(lines) + "\n")) == lines


def test_a_csv_of_one_column_keeps_its_commas_and_empty_rows(save):
    path = save("a.csv", 'text\n停电了,快来\n\n"电费\n太贵"\n好的,\n')
    assert read_texts(path) == ["停电了,快来", "", "电费\n太贵", "好的,"]
    assert len(read_texts(path, ReadOptions(lines=True))) == 6


def test_limits(save, monkeypatch, tmp_path):
    assert "line 2: is longer" in refusal(save("a.tsv", TSV + "a" * (MAX_ROW_LENGTH + 1)))
    assert "columns; the limit" in refusal(save("a.csv", "text" + ",a" * MAX_COLUMNS + "\n1,2\n"))
    many = TSV + "".join(f"停电\t{number}\n" for number in range(10_001))
    assert "10,000 classes" in refusal(save("b.tsv", many))
    monkeypatch.setattr(source, "MAX_UNPACKED", 50_000)
    packed = save("b.tsv.gz", gzip.compress(many.encode()))
    assert "read whole" in refusal(packed)
    assert len(read_texts(packed)) == 10_001  # streaming has no such limit
    assert "read whole" in refusal(save_xlsx(tmp_path / "a.xlsx", Sheet1=ROWS * 100))


def test_damaged_files_give_rows_or_an_error_of_ours(tmp_path):
    for case in islice(fuzz_reader.cases(tmp_path, seed=0), 500):
        fuzz_reader.check(*case)
