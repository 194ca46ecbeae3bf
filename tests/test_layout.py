"""The layout's rules: imports point one way, and only the command line prints or knows flags."""

import ast
import re
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

# Each package may import those after it.
PACKAGES = {
    "fenlei_cli": "cli",
    "fenlei_bench": "benchmarks",
    "fenlei_export": "export",
    "fenlei_train": "train",
    "fenlei_serve": "serve",
    "fenlei": ".",
}
LIBRARIES = list(PACKAGES)[1:]
ENTRY_POINT = ROOT / "fenlei" / "__main__.py"  # for `python -m fenlei`
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]+")


@cache
def nodes(folder):
    """Every syntax node under `folder`, with its place as FILE:LINE."""
    paths = [path for path in sorted(folder.rglob("*.py")) if path != ENTRY_POINT]
    assert paths
    return [
        (f"{path.relative_to(ROOT)}:{node.lineno}", node)
        for path in paths
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.stmt | ast.expr)
    ]


def source(package):
    return nodes(ROOT / PACKAGES[package] / package)


def imports_of(forbidden, found):
    def modules(node):
        if isinstance(node, ast.Import):
            return [alias.name for alias in node.names]
        return [node.module] if isinstance(node, ast.ImportFrom) and not node.level else []

    return [
        f"{place} imports {module}"
        for place, node in found
        for module in modules(node)
        if module.partition(".")[0] in forbidden
    ]


@pytest.mark.parametrize("package", PACKAGES)
def test_imports_point_down(package):
    above = list(PACKAGES)[: list(PACKAGES).index(package)]
    found = imports_of({*above, "benchmarks"}, source(package))
    # The estimator's `save` is the one exception.
    assert [
        one for one in found if not re.search(r"estimator.py:\d+ imports fenlei_export$", one)
    ] == []


def test_the_benchmarks_do_not_import_the_command_line():
    assert imports_of({"fenlei_cli"}, nodes(ROOT / "benchmarks")) == []


@pytest.mark.parametrize("package", ["fenlei", "fenlei_serve"])
def test_predicting_and_serving_need_no_torch(package):
    assert imports_of({"torch"}, source(package)) == []


@pytest.mark.parametrize("package", LIBRARIES)
def test_a_library_neither_parses_arguments_nor_prints(package):
    assert imports_of({"cyclopts", "rich"}, source(package)) == []
    calls = [(place, node) for place, node in source(package) if isinstance(node, ast.Call)]
    assert [place for place, call in calls if getattr(call.func, "id", "") == "print"] == []


@pytest.mark.parametrize("package", LIBRARIES)
def test_a_library_spells_no_flag(package):
    """`fenlei.errors.option` gives the argument to Python callers, and the flag to the command."""
    docstrings = {node.value for _, node in source(package) if isinstance(node, ast.Expr)}
    flags = [
        f"{place} spells {flag}"
        for place, node in source(package)
        if isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings
        for flag in FLAG.findall(node.value)
    ]
    assert flags == []


def test_numba_has_an_upper_bound():
    """Loading a model uses its private names. See fenlei/_util/compiling.py."""
    assert re.search(r'"numba[^"]*<', (ROOT / "pyproject.toml").read_text("utf-8"))
