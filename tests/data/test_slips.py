"""A beginner's slip is answered with the command that was meant."""

import shlex
from pathlib import Path

import pytest
from messages import lines

MODEL = Path(__file__).parents[1] / "stored" / "1" / "fold"


@pytest.fixture(autouse=True)
def tickets(save):
    return save("工单 1.csv", lines("{label},{text},{label}", "标题,正文,类别\n"))


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["eval", "工单 1.csv", MODEL, "--text-column", "正文"], "The model comes first"),
        (["predict", "工单 1.csv", MODEL / "model.onnx", "--text-column", "2"], "is not a model"),
        (["inspect", "工单 1.csv", "--text-column", "标题", "正文", "--json"], "takes one name"),
        (["predict", MODEL, "工单 1.csv", "--text-column", "标题", "正文"], "takes one name"),
        (["corpus", "split", "工单 1.csv", "--text-column", "正文"], "needs -o"),
    ],
)
def test_the_command_that_is_offered_works(command, words, cause):
    [message] = command(*words, fails=True).splitlines()
    assert cause in message
    assert command(*shlex.split(message.rpartition(": fenlei ")[2]))


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        (["predict", MODEL, "小区停电了"], "echo 小区停电了 | fenlei predict"),
        (["predict", MODEL, "停电了，" * 200], 'echo "停电了，'),
        (["predict", MODEL, "工单2.csv"], "工单2.csv: No such file"),
        (["inspect", MODEL], "For a model: fenlei info"),
        (["audit", MODEL / "model.onnx"], "is a model, where a data file is expected"),
        (["train", "工单 1.csv"], 'fenlei train "工单 1.csv" -o run'),
        (["inspect", "工单 1.csv", "--text-column", "标题,正文"], "标题 --text-column 正文"),
    ],
    ids=["text", "long text", "absent", "inspect", "audit", "train", "joined"],
)
def test_the_remedy_is_named(command, words, remedy):
    assert remedy in command(*words, fails=True)


def test_the_help_for_train_leads_with_what_most_people_need(command):
    page = command("train", "--help")
    order = ["--output", "--multi-label", "--text-column", "--teacher", "char-cnn"]
    assert sorted(order, key=page.index) == order
