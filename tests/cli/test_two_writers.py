import pytest

from fenlei._util.files import claimed_output
from fenlei.errors import OutputError
from fenlei_cli.commands import bench, corpus


def test_a_plot_that_is_being_written_is_refused(tmp_path):
    plot = tmp_path / "speed.png"
    with claimed_output(plot, force=False), pytest.raises(OutputError, match="another job"):
        bench.bench(["model.onnx"], plot=plot)


def test_a_corpus_that_is_being_written_is_refused(sample_file, tmp_path):
    last = tmp_path / "test.tsv"
    with claimed_output(last, force=False), pytest.raises(OutputError, match="another job"):
        corpus.split([sample_file], output=tmp_path)
    assert not list(tmp_path.iterdir())
