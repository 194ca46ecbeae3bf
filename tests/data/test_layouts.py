"""Corpora and exports: a file for each class, archives, nested JSON, and other tools' formats."""

import json
from itertools import pairwise

import pytest
from messages import COUNTS, ROWS, TEXTS, json_lines, lines, texts_of
from saved_layouts import CLASS_FILES, CSV, DOCUMENTS, LAYOUTS, choice, task, zipped
from saved_tables import WAYS, save_xlsx

from fenlei.data import ReadOptions, read_labelled, read_texts, source
from fenlei.data.dataset import read_as_found, stream_texts
from fenlei.data.formats import workbook
from fenlei.errors import DataError


def pairs(path, **options):
    data = read_labelled(path, ReadOptions(**options))
    return sorted((text, label) for text, (label,) in zip(data.texts, data.labels, strict=True))


@pytest.mark.parametrize("name", LAYOUTS)
def test_every_layout_gives_the_same_rows(save, name):
    assert pairs(str(save(name, LAYOUTS[name]))) == sorted(ROWS)


def test_words_with_spaces_between_them_are_not_labels(save):
    cut = [" ".join(text) for text in TEXTS]
    [data] = read_as_found(save("a.txt", "\n".join(cut)))
    assert (data.texts, set(data.labels)) == (cut, {()})


def test_a_space_does_not_divide_a_table(save):
    assert pairs(save("a.txt", lines("{text},very {label}")))[0][1].startswith("very ")


@pytest.mark.parametrize("name", ["{}.txt", "train_{}.csv", "reviews.{}", "{}.xlsx"])
def test_a_file_for_each_class(save, tmp_path, name):
    paths = [save(name.format(label), "\n".join(texts_of(label))) for label in COUNTS]
    if name.endswith("xlsx"):
        for path, label in zip(paths, COUNTS, strict=True):
            save_xlsx(path, Sheet1=[[text] for text in texts_of(label)])
    save("README.md", "物业留言")
    assert pairs(tmp_path) == pairs(paths) == sorted(ROWS)
    with pytest.raises(DataError, match="has no labels"):
        pairs(paths, file_per_class=False)


def test_a_stray_cell_beside_a_class_files_texts_is_no_label(tmp_path):
    for name in ("pos", "neg"):
        rows = [[f"{text}{n}"] for text in TEXTS for n in range(3)]
        rows[20].append("重复")
        save_xlsx(tmp_path / f"{name}.xlsx", Sheet1=rows)
    assert read_labelled(tmp_path).labels == [("neg",)] * 36 + [("pos",)] * 36


def test_one_class_file_needs_the_flag(save):
    assert pairs(save("报修.txt", CLASS_FILES["报修.txt"]), file_per_class=True) == sorted(
        ROWS[::3]
    )


def test_commas_in_a_class_file_stay_in_its_texts(save):
    texts = [f"{first},{second}" for first, second in pairwise(TEXTS)]
    paths = [save("pos.txt", "\n".join(texts[:5])), save("neg.txt", "\n".join(texts[5:]))]
    assert read_labelled(paths).texts == texts


@pytest.mark.parametrize(
    "names", [("train", "test"), ("1", "2"), ("part-a1", "part-a2"), ("pos", "neg", "stopwords")]
)
def test_other_names_are_not_taken_for_classes(save, tmp_path, names):
    paths = [save(f"{name}.txt", "\n".join(TEXTS)) for name in names]
    for given in (paths, tmp_path):
        with pytest.raises(DataError, match=r"has no labels.*file_per_class=True"):
            pairs(given)


def test_files_that_have_labels_keep_them(save):
    assert pairs([save("east.csv", CSV), save("west.txt", lines("{label} {text}"))]) == sorted(
        ROWS * 2
    )
    with pytest.raises(DataError, match="separator='@@'"):
        pairs([save(name, lines("{label}@@{text}")) for name in ("north.txt", "south.txt")])


def test_a_folder_has_one_encoding(save, tmp_path):
    for name, text in DOCUMENTS.items():
        save(name, f"留言\n{text}".encode("gbk"))
    save("报修/0.txt", "留言\n车库".encode("gbk")[:-1] + b"\n")
    with pytest.raises(DataError, match=r"0.txt, line 2: is not valid gb18030.*skip_damaged=True"):
        read_labelled(tmp_path)
    save("缴费/1.txt", "取暖费用")  # valid GB18030 too, but not what was written
    data = read_labelled(tmp_path, ReadOptions(skip_damaged=True))
    assert len(data.texts) == 10
    assert 'skipped: 2 ("报修/0.txt", "缴费/1.txt")' in data.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"train.csv": CSV, "test.csv": CSV}), '"test.csv", "train.csv".*Unpack it'),
        (zipped({"a.zip": zipped({"a.csv": CSV})}), "archive inside an archive"),
        (zipped({"a.csv": CSV})[:-30], "cut-off zip"),
        (zipped({"a.csv": CSV + " " * 60_000}), "read whole"),
        (zipped({}), "no rows|not a text file"),
    ],
    ids=["several", "nested", "cut", "large", "empty"],
)
def test_an_archive_that_cannot_be_read(save, monkeypatch, content, cause):
    monkeypatch.setattr(source, "MAX_UNPACKED", 50_000)
    with pytest.raises(DataError, match=cause):
        read_labelled(save("a.zip", content))


def test_a_workbook_is_told_from_an_archive_by_its_content(save, tmp_path):
    book = save_xlsx(tmp_path / "a.xlsx", Sheet1=ROWS).read_bytes()
    assert pairs(save("a", book)) == pairs(save("b", zipped({"a.xlsx": book}))) == sorted(ROWS)


def test_xls_is_refused_where_the_library_is_not_safe(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook, "_IS_RECENT", False)
    WAYS["rows.xls"](tmp_path / "a.xls", ROWS)
    with pytest.raises(DataError, match=r"Python 3\.11.*Save it as \.xlsx"):
        read_labelled(tmp_path / "a.xls")


def test_dotted_names_reach_into_objects_and_lists_of_them(save):
    shape = lambda text, label: {"doc": {"body": text}, "events": [{"type": label}]}  # noqa: E731
    path = save("a.jsonl", json_lines(shape))
    assert pairs(path, label_column="events.type") == sorted(ROWS)
    [(chunk, texts)] = stream_texts(path, ReadOptions(text_column="doc.body"), [])
    assert (texts, list(chunk.columns)) == (TEXTS, ["doc", "events"])


def test_a_text_that_is_a_list_of_words_is_joined(save):
    path = save("a.jsonl", json_lines(lambda text, label: {"words": [*text], "label": label}))
    assert read_labelled(path).texts == [" ".join(text) for text in TEXTS]


def test_label_studio_gives_only_what_its_annotations_agree_on(save):
    tasks = [
        task("一", choice("甲"), choice("甲")),
        task("二", choice("甲"), choice("乙")),
        task("三", choice("乙"), was_cancelled=True),
        task("四"),
        task("五", choice(["乙", "丙"], kind="taxonomy")),
    ]
    path = save("a.json", json.dumps(tasks))
    data = read_labelled(path)
    assert (data.texts, data.labels, data.hierarchy) == (["一", "五"], [("甲",), ("乙##丙",)], True)
    assert "disagree, given no label: 1 (record 2)" in data.notes[1]
    assert len(read_texts(path)) == 5


SPAN = {"value": {"start": 0, "end": 1, "labels": ["甲"]}}


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", json.dumps([task("车库", SPAN)]), "Span labels"),
        ("a.jsonl", json_lines(lambda t, label: {"text": t, "label": [[0, 2, label]]}), "span l"),
        (
            "a.txt",
            "".join(f"{a} B-LOC\n{b} I-LOC\n{c} O\n\n" for a, b, c, *_ in TEXTS),
            "span labels",
        ),
        ("a.json", json_lines(lambda t, a: {"text": t, "label": {a: {t: [[0, 2]]}}}), "span l"),
        ("a.txt", lines('<review id="{n}" label="1">\n{text}\n</review>'), "XML"),
        ("a.yml", "nlu:\n- intent: [\n", "line 3: is not valid YAML"),
        ("a.yml", "nlu:\n  intent: a\n", "is not Rasa's YAML"),
    ],
    ids=["studio", "doccano", "conll", "cluener", "xml", "yaml", "not-rasa"],
)
def test_what_is_no_classification_set_is_refused_by_cause(save, name, content, cause):
    with pytest.raises(DataError, match=cause):
        read_labelled(save(name, content))
