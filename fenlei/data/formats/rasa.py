"""Rasa's training data for intents, as YAML, JSON or Markdown."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec

from fenlei.data.formats.records import document_of, records_table
from fenlei.data.source import Source
from fenlei.data.table import Table

_JSON_KEY = re.compile(r'\s*\{\s*"rasa_nlu_data"\s*:')
_YAML_KEY = re.compile(r"^nlu:[ \t]*(?:#.*)?$", re.MULTILINE)
_HEADING = re.compile(r"##[ \t]*(intent|synonym|regex|lookup):(.*)")
_ITEM = re.compile(r"\s*[-*+]\s(.*)")
_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]*\)|\{[^{}]*\}|\[\{[^\[\]]*\}\])")  # [北京](city)


class _Example(msgspec.Struct):
    text: str


class _Section(msgspec.Struct):
    intent: str | None = None  # synonyms, patterns and lookup tables have none
    examples: str | list[_Example | str] = ""


class _Document(msgspec.Struct):
    nlu: list[_Section]


def is_json(source: Source) -> bool:
    return bool(_JSON_KEY.match(source.opening))


def is_yaml(source: Source) -> bool:
    return any(map(_YAML_KEY.match, source.first_lines)) or (
        source.suffix in (".yml", ".yaml") and bool(_YAML_KEY.search(source.opening))
    )


def is_markdown(source: Source) -> bool:
    return any(map(_HEADING.match, source.first_lines))


def read_json(source: Source) -> Iterator[Table]:
    try:
        examples = document_of(source)["rasa_nlu_data"]["common_examples"]
        rows = [{"text": one["text"], "intent": one.get("intent")} for one in examples]
    except (KeyError, TypeError):
        raise source.report.error(
            'is Rasa\'s JSON, but lacks "common_examples" with texts.'
        ) from None
    yield _table(rows, source, "JSON")


def read_yaml(source: Source) -> Iterator[Table]:
    import yaml

    try:
        # This loader keeps every value as text, so that an intent may be called no or 007.
        document = msgspec.convert(yaml.load(source.whole_text(), yaml.BaseLoader), _Document)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else None
        raise source.report.error(f"is not valid YAML ({error.problem}).", line) from None
    except (yaml.YAMLError, msgspec.ValidationError, RecursionError) as error:
        raise source.report.error(f"is not Rasa's YAML ({error}).") from None
    rows = []
    for section in (section for section in document.nlu if section.intent):
        if isinstance(section.examples, str):
            lines = filter(str.strip, section.examples.split("\n"))
            texts = [line.strip().removeprefix("-") for line in lines]
        else:
            texts = [one if isinstance(one, str) else one.text for one in section.examples]
        rows += [_row(text, section.intent) for text in texts]
    yield _table(rows, source, "YAML")


def read_markdown(source: Source) -> Iterator[Table]:
    rows, intent = [], None
    for line in source.whole_text().split("\n"):
        if heading := _HEADING.match(line):
            intent = heading[2].strip() if heading[1] == "intent" else None
        elif intent and (item := _ITEM.match(line)):
            rows.append(_row(item[1].partition("<!--")[0], intent))
    yield _table(rows, source, "Markdown")


def _row(example: str, intent: str | None) -> dict[str, Any]:
    return {"text": _ENTITY.sub(r"\1", example).strip(), "intent": intent}


def _table(rows: list[dict[str, Any]], source: Source, kind: str) -> Table:
    source.report.choices.insert(0, f"Rasa's {kind}")
    source.report.has_columns = False
    return records_table(rows, source)
