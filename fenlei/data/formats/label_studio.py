"""Label Studio's JSON export. Its JSON-MIN and CSV exports are ordinary tables."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import msgspec

from fenlei.data.formats.records import document_of, records_table
from fenlei.data.hierarchy import join_levels
from fenlei.data.source import Source
from fenlei.data.table import Table, beside

Answers = dict[str, list[str]]  # by the name of the question

_LIST_OF_OBJECTS = re.compile(r"\s*\[\s*\{")
_KEYS = (r'"(?:annotations|completions)"\s*:\s*\[', r'"result"\s*:\s*\[', r'"data"\s*:\s*\{')


class _Value(msgspec.Struct):
    choices: list[str] = []
    taxonomy: list[list[str]] = []
    rating: int | None = None
    start: Any = None  # of a span


class _Result(msgspec.Struct):
    from_name: str = ""
    value: _Value = msgspec.field(default_factory=_Value)


class _Annotation(msgspec.Struct):
    result: list[_Result] = []
    was_cancelled: bool = False
    ground_truth: bool = False


class _Task(msgspec.Struct):
    data: dict[str, Any]
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []  # their name before version 1


def matches(source: Source) -> bool:
    opening = source.opening
    return bool(_LIST_OF_OBJECTS.match(opening)) and all(re.search(key, opening) for key in _KEYS)


def read(source: Source) -> Iterator[Table]:
    report = source.report
    report.choices.insert(0, "Label Studio's JSON")
    try:
        tasks = msgspec.convert(document_of(source), list[_Task])
    except msgspec.ValidationError as error:
        raise report.error(f"is not a whole Label Studio export ({error}).") from None
    given = list(map(_distinct_answers, tasks))
    questions = list(dict.fromkeys(name for answers in given for one in answers for name in one))
    if not questions and source.request.labelled:
        raise report.error(
            "is a Label Studio export with no choice, taxonomy or rating for a whole text. "
            "Span labels, which mark parts of a text, are not classes."
        )
    disputed = [number for number, answers in enumerate(given, 1) if len(answers) > 1]
    report.count("tasks whose annotations disagree, given no label", disputed)
    columns = {"label": questions[0]} if len(questions) == 1 else {name: name for name in questions}
    rows = []
    for task, answers in zip(tasks, given, strict=True):
        agreed = answers[0] if len(answers) == 1 else {}
        labels: dict[str, Any] = {column: agreed.get(name) for column, name in columns.items()}
        rows.append(beside(task.data, labels))
    yield records_table(rows, source)


def _distinct_answers(task: _Task) -> list[Answers]:
    done = [one for one in task.annotations + task.completions if not one.was_cancelled]
    distinct: list[Answers] = []
    for answers in map(_answers, [one for one in done if one.ground_truth] or done):
        if answers and answers not in distinct:
            distinct.append(answers)
    return distinct


def _answers(annotation: _Annotation) -> Answers:
    answers = {}
    for result in annotation.result:
        value = result.value
        # A path is listed with its ancestors, as in PaddleNLP's files.
        paths = [node for path in value.taxonomy for node in accumulate(path, join_levels)]
        rating = [] if value.rating is None else [str(value.rating)]
        if value.start is None and (labels := value.choices + paths + rating):
            answers[result.from_name] = sorted(labels)
    return answers
