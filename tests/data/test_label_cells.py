"""From label cells to class names."""

import pytest

from fenlei.data import ReadOptions, read_labelled
from fenlei.errors import DataError


def labels_of(path, multi_label=False, **options):
    return read_labelled(path, ReadOptions(**options), multi_label=multi_label).labels


def tsv(*labels):
    return "text\tlabel\n" + "".join(f"停电了\t{label}\n" for label in labels)


def test_labels_stay_text(save):
    path = save("a.tsv", tsv("007", "NA", " 体育\u3000", "1.0", "1.5", "10", "[其他]", "a,b"))
    assert [a for (a,) in labels_of(path)] == [
        "007",
        "NA",
        "体育",
        "1",
        "1.5",
        "10",
        "[其他]",
        "a,b",
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bars.tsv", tsv("甲", "甲 | 乙", "乙")),
        ("commas.tsv", tsv("甲", "甲，乙", "乙")),
        ("pandas.tsv", tsv("['甲']", "['甲', '乙']", "['乙']")),
        ("a.json", '{"text": ["一", "二", "三"], "labels": [["甲"], ["甲", "乙"], ["乙"]]}'),
        ("a.txt", "__label__甲 一\n__label__甲 __label__乙 二\n__label__乙 三\n"),
        ("flags.csv", "id,text,甲,乙,丙\n1,一,1,0,0\n2,二,1,1,0\n3,三,,1.0,0\n"),
    ],
)
def test_several_labels_are_read_only_when_asked_for(save, name, content):
    path = save(name, content)
    assert labels_of(path, multi_label=True) == [("甲",), ("甲", "乙"), ("乙",)]
    with pytest.raises(DataError, match="multi_label=True"):
        labels_of(path)


def test_a_row_has_no_labels_only_where_the_file_says_so(save):
    assert labels_of(save("a.tsv", tsv("[]", "", "甲")), multi_label=True) == [(), ("甲",)]
    flags = save("a.csv", "text,甲,乙\n一,0,0\n二,1,0\n三,0,1\n")
    assert labels_of(flags, multi_label=True) == [(), ("甲",), ("乙",)]
    assert labels_of(flags) == [("甲",), ("乙",)]


def test_a_list_of_0s_and_1s_marks_classes_by_position(save):
    assert labels_of(save("a.tsv", tsv("[0, 1, 1]")), multi_label=True) == [("1", "2")]


def test_labels_that_look_alike_are_pointed_out(save):
    [note] = read_labelled(save("a.tsv", tsv("pos", "Pos", "ｐｏｓ", "neg"))).notes
    assert note.endswith('separate classes: "Pos", "pos", "ｐｏｓ".')


def test_a_bar_can_be_part_of_a_name(save):
    assert labels_of(save("a.tsv", tsv("甲|乙")), label_separator="") == [("甲|乙",)]


def test_labels_in_several_columns(save):
    path = save("a.csv", "text,a,b\n一,甲,\n二,甲,乙\n")
    assert labels_of(path, True, label_column=("a", "b")) == [("甲",), ("甲", "乙")]


@pytest.mark.parametrize("names", ["停电\n电费\n", "1 电费\n0 停电\n", "停电\t0\n电费\t1\n"])
def test_class_txt_names_numeric_labels(save, names):
    save("class.txt", names)
    assert labels_of(save("a.tsv", tsv(1, 0))) == [("电费",), ("停电",)]


def test_names_that_do_not_fit_are_not_used(save):
    names, path = save("class.txt", "停电\n电费\n"), save("a.tsv", tsv(1, 2))
    data = read_labelled(path)
    assert data.labels == [("1",), ("2",)]
    assert "labels stay numbers" in data.notes[0]
    with pytest.raises(DataError, match='no name for the label "2"'):
        labels_of(path, class_names=names)
