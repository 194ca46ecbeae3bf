"""`fenlei doctor`."""

from fenlei import backends
from fenlei.backends.tensorrt import building
from fenlei.errors import BackendError
from fenlei_cli.terminal import print_table, results


def doctor() -> None:
    """Show which backends work on this machine, and why the others don't."""
    verdicts = {name: backends.examine(name) for name in backends.MODULES}
    print_table(
        ["backend", "works", "details"],
        ([name, "yes" if works else "no", details] for name, (works, details) in verdicts.items()),
    )
    try:
        results.print(
            f"`fenlei export --target tensorrt` builds with {building.library().version}."
        )
    except BackendError:
        results.print("`fenlei export --target tensorrt` is not available.")
