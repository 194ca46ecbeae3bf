import pytest

import fenlei_train
from benchmarks.papers.__main__ import main
from benchmarks.papers.experiments import EXPERIMENTS


def test_every_experiment_writes_its_table_and_plot_and_is_not_trained_twice(tmp_path, monkeypatch):
    names = [name for name in EXPERIMENTS if name != "rivals"]
    main(*names, output=tmp_path, quick=True)
    # Not convnet-large, whose checkpoints take half a gigabyte.
    main("rivals", output=tmp_path, quick=True, only=["convrec", "bag-of-words", "n-grams-tfidf"])
    folder = tmp_path / "quick"
    for name in EXPERIMENTS:
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert "Quick check, no result" in (folder / f"{name}.md").read_text("utf-8")

    table = (folder / "typos.md").read_text("utf-8")
    assert "| 0 | 5 | 10 | 15 | 20 |" in table
    monkeypatch.setattr(fenlei_train, "train", lambda *_, **__: pytest.fail("trained again"))
    main("typos", output=tmp_path, quick=True)
    assert (folder / "typos.md").read_text("utf-8") == table
