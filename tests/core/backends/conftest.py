import os

import pytest

from fenlei.backends.tensorrt import building
from fenlei.errors import BackendError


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
