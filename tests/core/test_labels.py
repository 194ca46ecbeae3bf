"""`LabelSpace`, on made-up trees and scores."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fenlei.errors import InputError
from fenlei.labels import NO_LABEL, LabelSpace, ancestors
from fenlei.spec import ModelInfo

PATHS = st.lists(st.sampled_from("abc"), min_size=1, max_size=3).map("##".join)
# Sixteenths add up exactly in float32, and often tie.
SIXTEENTHS = st.integers(0, 16).map(lambda count: count / 16)


@st.composite
def cases(draw):
    """A model's description, and one text's score for each label."""
    labels = draw(st.lists(PATHS, min_size=2, max_size=7, unique=True))
    each = st.lists(SIXTEENTHS, min_size=len(labels), max_size=len(labels))
    several, scores = draw(st.booleans()), draw(each)
    if not several:  # the pieces of a stick, whose rest is "none of these"
        scores = draw(st.permutations(np.diff([0, *sorted(scores)]).tolist()))
    info = ModelInfo(
        architecture="",
        labels=labels,
        thresholds=draw(each),
        best_threshold=draw(st.none() | SIXTEENTHS) if several else None,
        multi_label=several,
        hierarchy=draw(st.booleans()),
        off_topic=not several and draw(st.booleans()),
    )
    return info, scores


def plain_answer(info, scores):
    def under(node):
        paths = (ancestors(label) * info.hierarchy + [label] for label in info.labels)
        return [index for index, path in enumerate(paths) if node in path]

    def total(node):
        return min(sum(scores[index] for index in under(node)), 1)

    def needed(node):
        return max(1e-30, *(info.thresholds[index] for index in under(node)))

    inner = {node for label in info.labels for node in ancestors(label) * info.hierarchy}
    nodes = info.labels + sorted(inner - set(info.labels))
    rest = 1 - sum(scores) if info.off_topic else 0
    best = info.labels[scores.index(max(scores))]
    least = needed(best) if info.best_threshold is None else min(needed(best), info.best_threshold)
    if max(scores) < max(least, rest, 1e-30):
        sure = [node for node in nodes if node in inner and total(node) >= max(needed(node), rest)]
        best = max(sure, key=lambda node: (node.count("##"), total(node)), default=None)
    if not info.multi_label:
        return best
    passing = [node for node in nodes if node == best or total(node) >= needed(node)]
    above = {node for one in passing for node in ancestors(one) * info.hierarchy}
    return [node for node in passing if node not in above]


@given(cases())
def test_answers_equal_plain_python(case):
    info, scores = case
    # Beside a blank text, and twice, so that no row leaves anything behind for the next.
    rows = [scores, [0] * len(scores), scores]
    assert LabelSpace(info).answers(np.array(rows)) == [plain_answer(info, row) for row in rows]


@given(cases(), st.floats(0, 1))
def test_an_answer_is_a_path_or_its_start_and_never_beside_its_ancestor(case, threshold):
    info, scores = case
    space = LabelSpace(info, threshold)
    [answer] = space.answers(np.array([scores]))
    assert [answer] == LabelSpace(info).at(threshold).answers(np.array([scores]))
    answers = answer if info.multi_label else [answer] * bool(answer)
    for one in answers:
        starts = [label for label in info.labels if f"{label}##".startswith(f"{one}##")]
        assert starts if info.hierarchy else one in info.labels
        assert not (info.hierarchy and set(ancestors(one)) & set(answers))
        assert space.totals(np.array([scores]))[0, space.names.index(one)] >= np.float32(threshold)


@given(cases())
def test_scores_are_those_of_the_answers_and_fall_along_a_path(case):
    info, scores = case
    space = LabelSpace(info)
    found, [totals] = space.decide(np.array([scores])), space.totals(np.array([scores]))
    assert found.scores[0] == (max(scores) if found.best[0] == NO_LABEL else totals[found.best[0]])
    assert found.chosen_scores.tolist() == totals[found.chosen].tolist()
    assert all((np.diff(totals[path]) <= 0).all() for path in space.paths)


@pytest.mark.parametrize(
    ("threshold", "answer"), [(0.4, "a##b##c"), (0.6, "a##b"), (0.8, "a"), (0.95, None)]
)
def test_an_answer_stops_at_the_deepest_node_that_is_sure_enough(label_space, threshold, answer):
    space = label_space(["a##b##c", "a##b##d", "a##e", "f"], hierarchy=True).at(threshold)
    assert space.answers(np.array([[0.4, 0.3, 0.2, 0.1]])) == [answer]


def test_none_of_these_beats_a_leaf_but_not_a_likelier_parent(label_space):
    scores = np.array([[0.3, 0.3, 0], [0.2, 0.1, 0.1], [0.5, 0.1, 0]])
    labels = ["a##x", "a##y", "b"]
    assert label_space(labels, off_topic=True).answers(scores) == [None, None, "a##x"]
    assert label_space(labels, off_topic=True, hierarchy=True).answers(scores) == [
        "a",
        None,
        "a##x",
    ]


@pytest.mark.parametrize("threshold", [-0.1, 80, float("nan")])
def test_a_threshold_is_a_share(label_space, threshold):
    with pytest.raises(InputError, match="between 0 and 1"):
        label_space("ab").at(threshold)
