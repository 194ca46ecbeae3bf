"""How long jobs report progress. Showing it is the caller's business."""

from collections.abc import Callable

# Called with what is being done, the steps that are finished and the steps in all.
OnProgress = Callable[[str, int, int], None]


def ignore_progress(description: str, done: int, total: int) -> None:
    """The default `OnProgress`."""
