"""Export: `export` turns a run folder into one checked model file."""

from typing import TYPE_CHECKING

from fenlei._util.lazy import lazy_dir, lazy_names

if TYPE_CHECKING:
    from fenlei_export.exporting import export

__all__ = ["export"]
__dir__ = lazy_dir(__name__)
__getattr__ = lazy_names(__name__, export="exporting")
