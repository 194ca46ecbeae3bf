"""The commands that the READMEs show are run as they stand, but for the server's port."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
ADDRESS = "127.0.0.1:50051"


def read(name):
    return (ROOT / name).read_text("utf-8")


def blocks(name, language):
    """The lines of a page's code blocks, without their comments."""
    code = "".join(re.findall(rf"^```{language}\n(.*?)^```", read(name), re.DOTALL | re.MULTILINE))
    return [line.partition("#")[0].rstrip() for line in code.splitlines()]


def test_both_languages_show_the_same_commands():
    for language in ("sh", "python"):
        assert blocks("README.zh.md", language) == blocks("README.md", language) != []
    spans = [re.findall(r"`((?:pip|fenlei) .*?)`", read(n)) for n in ("README.md", "README.zh.md")]
    assert set(spans[1]) <= set(spans[0])


def test_ci_runs_the_make_commands():
    others = [line for line in blocks("README.md", "sh") if not line.startswith("fenlei ")]
    assert others
    for line in others:
        assert re.search(rf"^(\w+=\S+ )*{re.escape(line)}$", read(".ci/run"), re.MULTILINE)


def test_the_index_names_every_page():
    named = set(re.findall(r"^\| \[.*?\]\((docs/.*?)\)", read("README.md"), re.MULTILINE))
    assert named == {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")}


def test_training_serving_and_calling(sample, write_tsv, run_cli, monkeypatch):
    monkeypatch.chdir(write_tsv(sample.texts[:100], sample.labels[:100]).parent)
    lines = [line for line in blocks("README.md", "sh") if line.startswith("fenlei ")]
    train, serve, call = (shlex.split(line)[1:] for line in lines)
    trained = run_cli(*train)
    assert trained.returncode == 0, trained.stderr

    python = [sys.executable, "-X", "utf8"]
    with subprocess.Popen(
        [*python, "-m", "fenlei", *serve],
        env=os.environ | {"FENLEI_SERVE_PORT": "0"},
        stdout=subprocess.PIPE,
        encoding="utf-8",
    ) as server:
        try:
            address = server.stdout.readline().split()[-1]
            called = run_cli(*(word.replace(ADDRESS, address) for word in call))
            code = "\n".join(blocks("README.md", "python")).replace(ADDRESS, address)
            printed = subprocess.check_output([*python, "-c", code], encoding="utf-8")
        finally:
            server.kill()
    assert '"label": "停电报修"' in called.stdout
    assert printed.splitlines() == ["['好评']", *["['停电报修']"] * 2]


def test_the_python_pages_examples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(
        "".join(
            re.findall(r"^```python\n(.*?)^```", read("docs/python.md"), re.DOTALL | re.MULTILINE)
        ),
        {},
    )
    assert (tmp_path / "model.onnx").exists()
