"""Training: `train` turns labelled files into a run folder; `TextClassifier` takes lists."""

from pathlib import Path
from typing import TYPE_CHECKING

from fenlei._util.lazy import lazy_dir, lazy_names

if TYPE_CHECKING:
    from fenlei_train.estimator import TextClassifier
    from fenlei_train.runs.pipeline import train

__all__ = ["SAMPLE", "TextClassifier", "train"]
__dir__ = lazy_dir(__name__)
__getattr__ = lazy_names(__name__, train="runs.pipeline", TextClassifier="estimator")

# Messages to an electric utility, model-written and model-labelled.
SAMPLE = Path(__file__).parent / "data" / "utility-messages.tsv"
