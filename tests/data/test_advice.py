"""What does not look like a classification set stops the command, and the advice works."""

import re
import shlex
from dataclasses import fields

import pytest
from messages import COUNTS, ROWS, TEXTS, json_lines, lines, texts_of

from fenlei.data import ReadOptions, read_labelled
from fenlei.errors import DataError
from fenlei_cli.reading import ReadFlags

SWITCHES = "no-[a-z]+|header|quotes|lines|skip-damaged|file-per-class"
FLAG = re.compile(rf"""--(?:{SWITCHES})\b|--[a-z-]+[ =](?:"[^"]*"|'[^']*'|[\w.]*\w)""")
GROUPS = {f"{label}组": count for label, count in COUNTS.items()}
NUMBERS = {"0": 4, "1": 4, "2": 4}


def advice_in(message):
    """The flags that a message offers with their values, as a shell would pass them."""
    return [shlex.split(flag) for flag in FLAG.findall(message)]


def numbered(header):
    return header + "".join(f"{text}\t{n % 3}\n" for n, text in enumerate(TEXTS))


STOPS = {
    "long separator": (lines("{label}|,|{text}", "label|,|ques\n"), '"|,|"', COUNTS),
    "stars": (lines("{text}****物业,{label}"), '"****"', {"物业": 12} | COUNTS),
    "dashes": (lines("{label} --- {text}"), '"---"', COUNTS),
    "nested": (
        json_lines(lambda text, label: {"fact": text, "meta": {"fee": 0, "kind": [label]}}),
        "meta.kind",
        COUNTS,
    ),
    "objects": (
        json_lines(lambda text, label: {"text": text, "label": {"name": label}}),
        "objects",
        COUNTS,
    ),
    "every label": (
        json_lines(lambda text, label: {"text": text, "category": [*COUNTS], "output": label}),
        "every row every label",
        COUNTS,
    ),
    "punctuation": (lines("{text},/,{label}", "text,label,desk\n"), "punctuation", COUNTS),
    "lists": (
        lines("{text}\t{label}") + "水管漏了还没人管\t报修 投诉\n" * 2,
        "lists of labels",
        {"报修": 6, "缴费": 4, "投诉": 6},
    ),
    "commas": (lines("{text}\t{label},{label}组"), "lists of labels", COUNTS | GROUPS),
    "header": (numbered("请在这里写下您想说的话。\t部门\n"), "looks like a header", NUMBERS),
    "two labels": (lines("{text},{label},{n}", "text,cat,label\n"), "could be the label", COUNTS),
    "two texts": (lines("{text},{text},{label}", "title,body,label\n"), "be the text", COUNTS),
    "row numbers": (lines("{n}\t{text}"), "12 labels for 12 rows", {str(n): 1 for n in range(12)}),
}


@pytest.mark.parametrize(("content", "seen", "labels"), STOPS.values(), ids=STOPS)
def test_a_stop_says_what_was_seen_and_its_advice_works(
    save, command, inspected, content, seen, labels
):
    path = save("a.txt", content)
    message = command("inspect", path, fails=True)
    assert seen in message
    assert inspected(path, *advice_in(message)[0])["labels"] == labels


@pytest.mark.parametrize("stop", ["every label", "punctuation", "lists", "header", "objects"])
def test_a_flag_settles_it_the_other_way(save, command, inspected, stop):
    path = save("a.txt", STOPS[stop][0])
    other_way = advice_in(command("inspect", path, fails=True))[-1]
    assert inspected(path, *other_way)["labels"] not in ({}, STOPS[stop][2])


def test_a_class_folder_with_one_long_file(save, command, inspected):
    for label in COUNTS:
        save(f"corpus/{label}/all.txt", "\n".join(texts_of(label) * 3))
    [advice, _] = advice_in(command("inspect", "corpus", fails=True))
    assert inspected("corpus", *advice)["labels"] == dict.fromkeys(COUNTS, 12)


def test_train_and_test_folders_are_not_classes(save, tmp_path):
    for name in ("train/pos.txt", "train/neg.txt", "test/pos.txt", "test/neg.txt"):
        save(name, "\n".join(TEXTS))
    with pytest.raises(DataError, match="parts of a data set"):
        read_labelled(tmp_path)
    assert set(read_labelled(tmp_path / "train").labels) == {("pos",), ("neg",)}


@pytest.mark.parametrize(
    ("name", "numbers"), [("点赞数", [0, 1, 2] * 4), ("zan", [0] * 7 + [1, 2, 5, 17, 230])]
)
def test_a_counter_is_no_label(save, name, numbers):
    rows = "".join(f"{text},{number}\n" for text, number in zip(TEXTS, numbers, strict=True))
    path = save("a.csv", f"留言,{name}\n{rows}")
    with pytest.raises(DataError, match="has no labels"):
        read_labelled(path)
    assert len(read_labelled(path, ReadOptions(label_column=name)).texts) == 12


def test_another_files_header_among_the_rows(save):
    with pytest.raises(DataError, match="line 14: looks like a header"):
        read_labelled(save("a.csv", lines("{text},{label}", "text,label\n") + "内容,类别\n"))


def test_one_row_of_each_class_is_enough_to_test_on_but_not_to_train_on(save):
    path = save("a.csv", lines("{text},类{n}", "text,label\n"))
    assert "too few to train on" in read_labelled(path).notes[0]
    with pytest.raises(DataError, match="12 labels for 12 rows"):
        read_labelled(path, training=True)
    assert read_labelled(path, ReadOptions(label_column="label"), training=True).texts == TEXTS


@pytest.mark.parametrize(
    "labels",
    [
        ["好评", "差评"],
        ["报修"] * 12,
        [*"12345"] * 4,
        ["+", "-"] * 6,
        ["😀", "★★", "C++", "very good", "good"] * 2,
        [str(100 + 7 * n) for n in range(200)] * 3,
        ["询问质保，多久", "表示感谢，再见", "催促发货"] * 4,
    ],
    ids=lambda labels: labels[0],
)
@pytest.mark.parametrize("header", ["text\tlabel\n", "text\tdesk\n"])
def test_honest_files_pass(save, header, labels):
    rows = "".join(f"{ROWS[n % 12][0]}\t{label}\n" for n, label in enumerate(labels))
    data = read_labelled(save("a.tsv", header + rows), training=True)
    assert [label for (label,) in data.labels] == labels


def test_every_option_has_a_flag_with_its_default():
    assert list(ReadFlags.__annotations__) == [field.name for field in fields(ReadOptions)]
    assert vars(ReadFlags()) == vars(ReadOptions())
