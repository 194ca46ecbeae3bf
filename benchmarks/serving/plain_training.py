"""The fastText model that every interface is set beside."""

from pathlib import Path

from benchmarks.common.peers import FastText
from fenlei._util.files import written_whole
from fenlei.data import Dataset

BUCKETS = 200_000  # a tenth of the default, which favours its speed and its start


def train_plain_model(data: Dataset, path: Path, *, multi_label: bool = False) -> None:
    peer = FastText(data, bucket=BUCKETS, loss="ova" if multi_label else "softmax")
    with written_whole(path) as draft:
        peer.model.save_model(str(draft))
