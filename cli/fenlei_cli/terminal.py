"""Output for people: results on standard output, progress and remarks on standard error."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn
from rich.table import Table

from fenlei._util.messages import printable

# Labels and texts are users' words, so Rich must not read `[red]` or `:smile:` in them.
results = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
remarks = Console(markup=False, emoji=False, highlight=False, soft_wrap=True, stderr=True)


def print_table(
    columns: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None
) -> None:
    table = Table(title=title, title_justify="left", box=None, header_style="bold")
    for column in columns:
        table.add_column(column, overflow="fold")
    for row in rows:
        table.add_row(*(printable(str(cell)) for cell in row))
    results.print(table, soft_wrap=False)


def progress_bar(*, quiet: bool = False) -> Progress:
    """A bar that shows on a terminal only, and leaves nothing behind."""
    return Progress(
        *Progress.get_default_columns(),
        TimeElapsedColumn(),
        console=remarks,
        transient=True,
        redirect_stdout=False,
        disable=quiet or not remarks.is_terminal,
    )


def remark(*lines: str) -> None:
    for line in lines:
        remarks.print(printable(line))


class ProgressBar:
    """An `OnProgress` that shows a bar from a job's first call until all its steps are done."""

    def __init__(self) -> None:
        self._bar = progress_bar()

    def __call__(self, description: str, done: int, total: int) -> None:
        if done >= total:
            self.close()
            return
        if not self._bar.task_ids:
            self._bar.add_task(description)
            self._bar.start()
        (job,) = self._bar.task_ids
        self._bar.update(job, description=description, completed=done, total=total)

    def close(self) -> None:
        if self._bar.task_ids:
            self._bar.stop()
            self._bar = progress_bar()
