"""Chinese text classification: `load` a model file, or call a server with `Client`."""

import os
from importlib import import_module
from typing import TYPE_CHECKING

from fenlei.errors import FenleiError

if TYPE_CHECKING:
    from fenlei.classifier import Classifier, load
    from fenlei.client import AsyncClient, Client

__version__ = "0.1.0"
__all__ = ["AsyncClient", "Classifier", "Client", "FenleiError", "load"]

# ONNX Runtime would report its use to Microsoft. It reads this once, before any call can tell it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that `fenlei --help` pays for neither NumPy nor gRPC.
_HOMES = {
    "AsyncClient": "fenlei.client",
    "Classifier": "fenlei.classifier",
    "Client": "fenlei.client",
    "load": "fenlei.classifier",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'fenlei' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
