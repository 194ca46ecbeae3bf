import os
from functools import cache
from pathlib import Path

import pytest

import fenlei_train
from fenlei.backends.tensorrt import building
from fenlei.errors import BackendError
from fenlei_export.exporting import Converter
from fenlei_train.runs import run as runs


@pytest.fixture(autouse=True)
def engine_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FENLEI_ENGINE_CACHE", str(tmp_path / "engines"))
    return tmp_path / "engines"


@pytest.fixture(scope="session")
def rtx():
    """TensorRT-RTX, which builds engines with no GPU."""
    try:
        return building.library(rtx_only=True)
    except BackendError as error:
        if os.environ.get("FENLEI_REQUIRE_TENSORRT"):
            raise
        pytest.skip(str(error))


@pytest.fixture(scope="session")
def converter(tmp_path_factory, sample, write_tsv, fold_model, cnn_model):
    """Of an architecture: traced once, for all precisions. Most are barely trained."""
    folders = {"fold": fold_model.parent, "char-cnn": cnn_model.parent}
    few = write_tsv(sample.texts[:40], sample.labels[:40])

    @cache
    def of(arch):
        if arch not in folders:
            folders[arch] = tmp_path_factory.mktemp("runs") / arch
            options = {"preset": arch} if arch == "fast" else {"arch": arch, "epochs": 1}
            fenlei_train.train(few, folders[arch], device="cpu", **options)
        return Converter(runs.load(folders[arch]), Path(arch))

    return of


@pytest.fixture(scope="session")
def converted(converter):
    return cache(lambda arch, precision: converter(arch).convert(precision))


@pytest.fixture
def write_profile(tmp_path):
    def write(**keys):
        path = tmp_path / "预算.toml"
        path.write_text("".join(f"{k} = {str(v).lower()}\n" for k, v in keys.items()), "utf-8")
        return str(path)

    return write
