"""Errors that a user can act on. The command line prints each as one line."""

from collections.abc import Callable

# How an option is written in a message, from its Python name and perhaps a value.
Speller = Callable[[str, object], str]


def _as_argument(name: str, value: object) -> str:
    return name if value is None else f"{name}={value!r}"


_speller: Speller = _as_argument


def option(name: str, value: object = None) -> str:
    """An option as the caller writes it: `max_size` or `force=True`, or a front end's own form."""
    return _speller(name, value)


def spell_options_with(speller: Speller) -> None:
    """For a front end, such as a command line, whose users write options in another way."""
    global _speller
    _speller = speller


class FenleiError(Exception):
    """The message names the thing, what is wrong with it and the remedy."""


class InputError(FenleiError, ValueError):
    """A text or an option is not acceptable."""


class DataError(FenleiError):
    """A data file cannot be read, or cannot be learnt from."""


class ModelError(FenleiError):
    """A model file or run folder is damaged, not ours, or from a newer release."""


class OutputError(FenleiError):
    """An output cannot be written, or writing it would destroy something."""


class ExportError(FenleiError):
    """An exported model does not agree with the PyTorch model that it came from."""


class BackendError(FenleiError):
    """A backend cannot run this model on this machine."""


class ClusterError(FenleiError):
    """A Ray cluster cannot be joined, or the processes of one job cannot work together."""
