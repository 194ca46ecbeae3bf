"""Errors that a user can act on. The command line prints each as one line."""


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
