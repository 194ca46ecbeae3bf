"""Names that a package imports on first use, so that `--help` waits for no heavy library."""

from collections.abc import Callable
from importlib import import_module


def lazy_names(package: str, **homes: str) -> Callable[[str], object]:
    """A `__getattr__` for `package`, given each name's module within it."""

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{homes[name]}"), name)

    return find


def lazy_dir(package: str) -> Callable[[], list[str]]:
    """A `__dir__` for `package`, so that completion and `help` find names not yet imported."""

    def names() -> list[str]:
        module = import_module(package)
        return sorted({*vars(module), *module.__all__})

    return names
