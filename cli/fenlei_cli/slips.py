"""Beginners' slips. Once a command has failed, its words often show what was meant."""

import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from fenlei._util.messages import printable
from fenlei.data.inputs import is_model
from fenlei.data.source import TABLE_SUFFIXES, suffix_of
from fenlei.data.table import quoted
from fenlei_cli.quoting import shell_word

_MODEL_THEN_DATA = ("predict", "eval", "suggest")
_ONE_NAME_EACH = ("--text-column", "--label-column", "--sheet")
_OUTPUTS = {"train": "run", "export": "exported.onnx", "corpus": "corpus", "suggest": "next.xlsx"}


def remedy(words: Sequence[str]) -> str | None:
    """What to type in place of `words`, which start with the command's name."""
    slips = (_two_names, _swapped, _model_inspected, _text_for_file)
    return next(filter(None, (slip(words) for slip in slips)), None)


def no_output(words: Sequence[str]) -> str:
    output = _OUTPUTS.get(words[0], "output")
    return f"{words[0]} needs -o to say where to write, as in: {_command(*words, '-o', output)}"


def _two_names(words: Sequence[str]) -> str | None:
    for at, flag in enumerate(words):
        if flag in _ONE_NAME_EACH and (more := list(takewhile(_is_bare_word, words[at + 2 :]))):
            repeated = [word for name in more for word in (flag, name)]
            meant = _command(*words[: at + 2], *repeated, *words[at + 2 + len(more) :])
            return f"{flag} takes one name. Repeat it for each: {meant}"
    return None


def _swapped(words: Sequence[str]) -> str | None:
    command, *paths = _before_flags(words)
    models = [path for path in paths if is_model(Path(path))]
    if command in _MODEL_THEN_DATA and len(models) == 1 and paths[0] not in models:
        data = [path for path in paths if path not in models]
        meant = _command(command, *models, *data, *words[len(paths) + 1 :])
        return f"{paths[0]} is not a model. The model comes first: {meant}"
    return None


def _model_inspected(words: Sequence[str]) -> str | None:
    command, *paths = _before_flags(words)
    if command == "inspect" and paths and is_model(Path(paths[0])):
        meant = _command("info", paths[0])
        return f"{paths[0]} is a model, and inspect reads data files. For a model: {meant}"
    return None


def _text_for_file(words: Sequence[str]) -> str | None:
    command, *paths = _before_flags(words)
    texts = paths[1:]
    is_prose = all(_is_bare_word(text) and (" " in text or not text.isascii()) for text in texts)
    if command == "predict" and texts and is_prose and is_model(Path(paths[0])):
        reading = _command(command, paths[0], *words[len(paths) + 1 :])
        meant = f"echo {printable(shell_word(texts[0]))} | {reading}"
        return f"there is no file {quoted(texts[:1])}. To label a text, pipe it in: {meant}"
    return None


def _before_flags(words: Sequence[str]) -> list[str]:
    return [words[0], *takewhile(lambda word: not word.startswith("-"), words[1:])]


def _is_bare_word(word: str) -> bool:
    """Whether `word` is no flag, no file, and not a file's name mistyped."""
    is_file_name = suffix_of(Path(word)) in {*TABLE_SUFFIXES, ".txt", ".zip", ".onnx"}
    return not (word.startswith("-") or is_file_name or os.path.lexists(word))


def _command(*words: str) -> str:
    return printable(" ".join(["fenlei", *map(shell_word, words)]))
