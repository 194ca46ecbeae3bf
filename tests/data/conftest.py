import json
import sys

import pytest

from fenlei import errors
from fenlei_cli import main


@pytest.fixture
def save(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(autouse=True)
def python_spelling(monkeypatch):
    """A command that runs in this process changes how messages spell options."""
    monkeypatch.setattr(errors, "_speller", errors._as_argument)


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs fenlei in this process. Gives what it printed, or its error if it failed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(main, "_SELDOM_COLLECTING", set())

    def run(*words, fails=False):
        monkeypatch.setattr(sys, "argv", ["fenlei", *map(str, words)])
        with pytest.raises(SystemExit) as ended:
            sys.exit(main.main())
        printed = capsys.readouterr()
        assert bool(ended.value.code) == fails, printed
        return printed.err if fails else printed.out

    return run


@pytest.fixture
def inspected(command):
    return lambda *words: json.loads(command("inspect", *words, "--json"))
