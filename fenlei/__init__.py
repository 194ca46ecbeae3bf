"""Chinese text classification: `load` a model file, or call a server with `Client`."""

import os
from typing import TYPE_CHECKING

from fenlei._util.lazy import lazy_dir, lazy_names
from fenlei.errors import FenleiError

if TYPE_CHECKING:
    from fenlei.classifier import Classifier, load
    from fenlei.client import AsyncClient, Client

__version__ = "0.1.0"
__all__ = ["AsyncClient", "Classifier", "Client", "FenleiError", "load"]
__dir__ = lazy_dir(__name__)
__getattr__ = lazy_names(
    __name__, AsyncClient="client", Classifier="classifier", Client="client", load="classifier"
)

# ONNX Runtime would report its use to Microsoft. It reads this once, before any call can tell it.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
