"""Labels that are paths of a tree, and the columns that a model remembers."""

import pytest

from fenlei.data import ReadOptions, read_labelled, read_texts
from fenlei.errors import DataError
from fenlei.spec import TEXT_JOINER

LEVELS = ReadOptions(label_column=("大类", "小类"))
TICKETS = "标题,正文,大类,小类\n没电,小区停电了,报修,停电\n账单,电费太贵了,缴费,\n"


def test_columns_are_levels_and_a_row_may_stop_at_a_parent(save):
    path = save("a.csv", "text,大类,小类\n一,报修,其他\n二,缴费,其他\n三,缴费,\n四,,\n")
    data = read_labelled(path, LEVELS)
    assert data.labels == [("报修##其他",), ("缴费##其他",), ("缴费",)]
    assert (data.hierarchy, data.label_columns) == (True, ("大类", "小类"))
    assert not read_labelled(path, ReadOptions(label_column="大类")).hierarchy


@pytest.mark.parametrize(
    ("cells", "cause"), [(",停电", '"大类" is empty'), ("甲|乙,丙", "could belong under any of")]
)
def test_levels_that_make_no_path_are_refused(save, cells, cause):
    with pytest.raises(DataError, match=f"line 3: .*{cause}"):
        read_labelled(save("a.csv", f"text,大类,小类\n一,甲,乙\n二,{cells}\n"), LEVELS)


def test_a_row_may_have_several_paths(save):
    path = save("a.csv", "text,大类,小类\n一,甲,丙|丁\n二,甲|乙,丙|丁\n")
    data = read_labelled(path, LEVELS, multi_label=True, hierarchy=True)
    assert data.labels == [("甲##丙", "甲##丁"), ("甲##丙", "乙##丁")]


def test_paddlenlp_gives_only_the_deepest_paths(save):
    cells = ["甲,甲##丙、丁,甲##丙、丁##戊", "乙", "甲,甲##己,乙,乙##己"]
    path = save("a.txt", "".join(f"小区从昨晚开始停电{n}\t{c}\n" for n, c in enumerate(cells * 2)))
    data = read_labelled(path, multi_label=True)
    assert data.labels[:3] == [("甲##丙、丁##戊",), ("乙",), ("甲##己", "乙##己")]
    assert (data.hierarchy, data.text_columns, data.label_columns) == (True, (), ())


def test_the_commas_between_paths_never_divide_the_columns(save):
    texts = ["小区\t从昨晚开始停电", *(f"小区从昨晚开始停电{n}" for n in range(9))]
    data = read_labelled(save("a.txt", "".join(f"{text}\t甲,甲##乙\n" for text in texts)))
    assert (data.texts, set(data.labels)) == (texts, {("甲##乙",)})


def test_a_models_columns_are_used_if_the_file_has_them(save):
    path, text = save("a.csv", TICKETS), f"没电{TEXT_JOINER}小区停电了"
    data = read_labelled(path, remembered=["标题", "正文"], remembered_labels=["大类", "小类"])
    assert (data.texts[0], data.labels[0]) == (text, ("报修##停电",))
    assert data.text_columns == ("标题", "正文")
    assert read_texts(path, remembered=["标题", "正文"])[0] == text
    assert read_texts(path, ReadOptions(text_column=1), remembered=["标题", "正文"])[0] == "没电"


def test_a_models_own_names_mark_the_header(save):
    path = save("a.txt", "事由,经过\n没电,小区停电了\n")
    assert read_texts(path, remembered=["事由", "经过"]) == [f"没电{TEXT_JOINER}小区停电了"]


def test_a_file_with_some_of_a_models_columns_is_refused(save):
    path = save("a.csv", "标题,类别\n没电,报修\n")
    with pytest.raises(DataError, match=r'"标题", "正文".*text_column'):
        read_texts(path, remembered=["标题", "正文"])
    assert read_labelled(path, remembered=["正文"], remembered_labels=["大类"]).texts == ["没电"]


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.txt", "没电\n"), ("a.csv", "没电\n"), ("a.jsonl", '"没电"\n'), ("b", "__label__甲 没电")],
)
def test_a_file_without_named_columns_is_read_as_it_is(save, name, content):
    assert read_texts(save(name, content), remembered=["标题", "正文"]) == ["没电"]
