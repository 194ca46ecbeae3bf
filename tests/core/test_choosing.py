import tracemalloc

import numpy as np

from fenlei.bulk.choosing import Chooser


def chosen(scores, count, label_rows=(9, 9), **options):
    chooser = Chooser(count, label_rows, **options)
    chooser.add(list(scores), np.array(list(scores.values()), np.float32), list(scores))
    return chooser.chosen()


def test_the_least_sure_come_first_and_blank_texts_never():
    scores = {"停电": [0.99, 0.01], "电费": [0.5, 0.5], "表扬": [0.2, 0.8], "<p>": [0, 0]}
    assert chosen(scores, 9) == ["电费", "表扬", "停电"]


def test_a_text_that_is_surely_off_topic_is_not_in_doubt():
    assert chosen({"球赛": [0.01, 0.01], "电费": [0.7, 0.3]}, 1) == ["电费"]


def test_two_sure_labels_are_no_doubt_if_a_text_may_have_both():
    assert chosen({"停电": [0.99, 0.99], "电费": [0.99, 0.4]}, 1, multi_label=True) == ["电费"]


def test_repeats_and_labelled_texts_are_left_out():
    scores = dict.fromkeys(["App 坏了", "ａｐｐ坏了！", "停电。"], (0.5, 0.5))
    assert chosen(scores, 9, labelled=["停电"]) == ["App 坏了"]


def test_a_different_text_beats_a_near_repeat():
    scores = {f"幸福小区{number}号楼从早上停电到现在": [0.5, 0.5] for number in range(50)}
    assert "电费怎么交" in chosen(scores | {"电费怎么交": [0.75, 0.25]}, 2)


def test_a_rare_label_is_looked_for():
    scores = {"停电": [0.6, 0.4, 0], "表扬": [0, 0.4, 0.6]}
    assert chosen(scores, 1, (500, 500, 2)) == ["表扬"]
    assert chosen(scores, 1, (2, 500, 500)) == ["停电"]


def test_memory_does_not_grow_with_the_pool_and_an_early_find_is_kept():
    chooser, sizes = Chooser(1, (9, 9)), []
    chooser.add(["电费"], np.full((1, 2), 0.5, np.float32), ["电费"])
    tracemalloc.start()
    for chunk in range(10):
        texts = [f"停电{chunk}栋{row}" for row in range(2000)]
        chooser.add(texts, np.tile(np.float32([0.9, 0.1]), (2000, 1)), texts)
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[-1] < 1.5 * sizes[1]
    assert chooser.chosen() == ["电费"]
