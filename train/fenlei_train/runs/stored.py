"""A network's scores as its model file will give them, without the cost of an export."""

import copy
from collections.abc import Callable
from pathlib import Path

from msgspec import structs

from fenlei import text
from fenlei._util.arrays import Floats
from fenlei.backends.native import NativeBackend
from fenlei.modelfile import ModelFile
from fenlei.spec import ModelInfo
from fenlei.transcription import Transcriber
from fenlei_train.architectures.network import Network, Scorer, run
from fenlei_train.architectures.tables import quantise_tables


def default_precision(info: ModelInfo) -> str:
    """Rounding tables costs nothing and makes them a quarter the size. Rounding products may."""
    return "int8" if info.traits.quantiser == "tables" else "fp32"


def with_byte_tables(network: Network) -> Network:
    network = copy.deepcopy(network)
    quantise_tables(network)
    return network


def scores_in_pytorch(network: Network, info: ModelInfo, texts: list[str]) -> Floats:
    """In full precision, for texts that have been transcribed if the model needs that."""
    encoded = text.encode(texts, info.cleaning).cut(info.max_length)
    scores: Floats = run(Scorer(network, info), encoded).numpy()
    return scores


def transcribed(info: ModelInfo, texts: list[str]) -> list[str]:
    return Transcriber(info.transcription, info.max_length)(texts) if info.transcription else texts


def scores_as_stored(network: Network, info: ModelInfo) -> Callable[[list[str]], Floats]:
    """In the default precision, on the backend that `fenlei.load` chooses."""
    if info.traits.cost == "heavy":
        return lambda texts: scores_in_pytorch(network, info, transcribed(info, texts))
    # The kernel reads a file's tables by name, and never its graph.
    tables = {name: table.numpy() for name, table in with_byte_tables(network).state_dict().items()}
    info = structs.replace(info, precision=default_precision(info))
    return NativeBackend(ModelFile(Path("model"), b"", info, "", tables)).scores
