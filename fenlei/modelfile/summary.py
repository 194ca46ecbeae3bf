"""What a model file says about itself, as plain data."""

from typing import Any

import msgspec

from fenlei.modelfile import ModelFile


def summarise(file: ModelFile) -> dict[str, Any]:
    """The file's metadata without its probes, and its version, format and size."""
    info: dict[str, Any] = msgspec.to_builtins(file.info)
    del info["probes"]
    return {"version": file.version, "format": file.format, "bytes": len(file.content)} | info
