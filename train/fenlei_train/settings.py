"""What a user can choose about a training run. Everything else follows from the data."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Literal, get_args

from cyclopts import Parameter

from fenlei.errors import InputError
from fenlei.spec import AlphabetName

Vectors = Literal["learned", "one-hot-pca", "word2vec"]
Preset = Literal["accurate", "fast"]
Flag = Annotated[bool, Parameter(show_default=False)]


@Parameter(name="*", group="The papers' architectures (all but fold)")
@dataclass(frozen=True, kw_only=True)
class PaperOptions:
    alphabet: AlphabetName = "hanzi"
    """What Chinese text is read as: characters, words, or pinyin as zho1ng (a) or zhong1 (b)."""

    symbols: Literal[42, 70] = 42
    """The size of the pinyin alphabet. The larger has all of ASCII's punctuation."""

    segment: Flag = False
    """Put spaces between words, and in pinyin only there."""

    augment: Flag = False
    """Train on each row in both pinyin formats."""

    vectors: Vectors = "learned"
    """Each symbol's vector: learned with the network, or made from the training rows and fixed."""

    dimensions: int | None = None
    """The length of those vectors. By default 1024 for one-hot-pca and 50 for word2vec."""

    no_shuffle: Flag = False
    """Leave out Falcon's channel shuffle."""

    @property
    def pinyin(self) -> bool:
        return self.alphabet.startswith("pinyin")

    def __post_init__(self) -> None:
        for name, choices in (
            ("alphabet", get_args(AlphabetName)),
            ("vectors", get_args(Vectors)),
            ("symbols", (42, 70)),
        ):
            if (given := getattr(self, name)) not in choices:
                raise InputError(f"--{name} must be one of {choices}, not {given!r}.")
        if self.dimensions is not None and not 1 <= self.dimensions <= 4096:
            raise InputError(f"--dimensions must lie between 1 and 4096, not {self.dimensions}.")
        if (self.augment or self.symbols != 42) and not self.pinyin:
            raise InputError("--augment and --symbols need --alphabet pinyin-a or pinyin-b.")
        if self.segment and self.alphabet == "words":
            raise InputError("--alphabet words is segmented already. Leave out --segment.")


@dataclass(frozen=True, kw_only=True)
class Settings(PaperOptions):
    arch: str = "fold"
    preset: Preset = "accurate"
    seed: int = 0
    epochs: int | None = None
    multi_label: bool = False
    class_weights: dict[str, float] = field(default_factory=dict)
    typos: bool = False
    min_precision: float | None = None
    max_size: int | None = None  # bytes
    teacher: str | None = None
    unlabelled: Path | None = None
    device: str = "auto"
    profile: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.no_shuffle and self.arch != "falcon":
            raise InputError("--no-shuffle works only with --arch falcon.")
        for name, default in asdict(PaperOptions()).items():
            if self.arch == "fold" and getattr(self, name) != default:
                raise InputError(f"--{name} needs another --arch than fold, such as char-cnn.")
        if self.epochs is not None and self.epochs < 1:
            raise InputError(f"--epochs must be 1 or more, not {self.epochs}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must lie between 0 and {2**32 - 1}, not {self.seed}.")
        if self.min_precision is not None and not 0 < self.min_precision < 1:
            raise InputError(
                f"--min-precision must lie between 0 and 1, such as 0.95, not {self.min_precision}."
            )
        for label, weight in self.class_weights.items():
            if not 1e-3 <= weight <= 1e3:
                raise InputError(f"--class-weight for {label} must lie between 0.001 and 1000.")
        if self.unlabelled and not self.teacher:
            raise InputError("--unlabelled needs --teacher, which labels those texts.")
        if self.preset not in get_args(Preset):
            raise InputError(f"--preset must be accurate or fast, not {self.preset!r}.")
        if self.arch != "fold" and (self.max_size is not None or self.preset == "fast"):
            raise InputError("--max-size and --preset fast work only with --arch fold.")
        if self.preset == "fast" and self.epochs:
            raise InputError("--preset fast is solved in one go. Leave out --epochs.")
