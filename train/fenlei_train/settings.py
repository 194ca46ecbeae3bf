"""What a user can choose about a training run. Everything else follows from the data."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from fenlei.errors import InputError, option
from fenlei.spec import AlphabetName
from fenlei_train.architectures import ARCHITECTURES, entry

Vectors = Literal["learned", "one-hot-pca", "word2vec"]
Preset = Literal["accurate", "fast"]
Symbols = Literal[42, 70]
Device = Literal["auto", "cpu", "cuda"]
ClassWeight = Mapping[Any, float] | Iterable[str] | str


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The options of `fenlei_train.train`, which describes them, once they are checked."""

    arch: str = "fold"
    preset: Preset = "accurate"
    seed: int = 0
    epochs: int | None = None
    multi_label: bool = False
    hierarchy: bool = False
    class_weight: dict[str, float] = field(default_factory=dict)
    typos: bool = False
    no_cleaning: bool = False
    min_precision: float | None = None
    max_size: int | None = None  # bytes
    teacher: str | None = None
    device: Device = "auto"
    profile: str | None = None
    # The papers' architectures
    alphabet: AlphabetName = "hanzi"
    symbols: Symbols = 42
    segment: bool = False
    augment: bool = False
    vectors: Vectors = "learned"
    dimensions: int | None = None
    no_shuffle: bool = False

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> "Settings":
        """From a caller's arguments, in any form that they take. Other names are passed over."""
        given = {one.name: arguments[one.name] for one in fields(cls) if one.name in arguments}
        given["class_weight"] = _class_weights(given.get("class_weight") or {})
        if isinstance(given.get("max_size"), str):
            given["max_size"] = _bytes(given["max_size"])
        for name in ("teacher", "profile"):  # either may be a path
            given[name] = given.get(name) and str(given[name])
        return cls(**given)

    @property
    def pinyin(self) -> bool:
        return self.alphabet.startswith("pinyin")

    def __post_init__(self) -> None:
        self._check_values()
        # An option that some architecture declares is refused by those that do not.
        for one in fields(self):
            takers = [name for name, each in ARCHITECTURES.items() if one.name in each.options]
            unsupported = takers and one.name not in entry(self.arch).options
            if unsupported and getattr(self, one.name) != one.default:
                raise InputError(
                    f"{option(one.name)} does not work with {option('arch', self.arch)}. "
                    f"It needs one such as {option('arch', takers[0])}."
                )
        if (self.augment or self.symbols != 42) and not self.pinyin:
            raise InputError(
                f"{option('augment')} and {option('symbols')} need "
                f"{option('alphabet', 'pinyin-a')} or pinyin-b."
            )
        if self.segment and self.alphabet == "words":
            raise InputError(
                f"{option('alphabet', 'words')} is segmented already. "
                f"Leave out {option('segment')}."
            )
        if self.preset == "fast" and self.epochs:
            raise InputError(
                f"{option('preset', 'fast')} is solved in one go. Leave out {option('epochs')}."
            )

    def _check_values(self) -> None:
        kinds = {"preset": Preset, "device": Device, "alphabet": AlphabetName}
        for name, kind in (kinds | {"vectors": Vectors, "symbols": Symbols}).items():
            if (given := getattr(self, name)) not in (choices := get_args(kind)):
                listed = ", ".join(map(str, choices))
                raise InputError(f"{option(name)} must be one of {listed}, not {given!r}.")
        for name, least, most in (
            ("dimensions", 1, 4096),
            ("epochs", 1, 10**6),
            ("seed", 0, 2**32 - 1),
            ("max_size", 1, 10**12),
        ):
            if (given := getattr(self, name)) is not None and not least <= given <= most:
                raise InputError(
                    f"{option(name)} must lie between {least} and {most}, not {given}."
                )
        if self.min_precision is not None and not 0 < self.min_precision < 1:
            raise InputError(
                f"{option('min_precision')} must lie between 0 and 1, such as 0.95, "
                f"not {self.min_precision}."
            )
        for label, weight in self.class_weight.items():
            if not 1e-3 <= weight <= 1e3:
                raise InputError(
                    f"{option('class_weight')} for {label} must lie between 0.001 and 1000."
                )


def _class_weights(given: ClassWeight) -> dict[str, float]:
    if isinstance(given, Mapping):
        return {str(label): float(weight) for label, weight in given.items()}
    weights = {}
    for pair in [given] if isinstance(given, str) else given:
        if not (match := re.fullmatch(r"(.+)=(\d*\.?\d+)", pair)):
            raise InputError(
                f"{option('class_weight')} takes LABEL=NUMBER, such as 投诉=3, not {pair!r}."
            )
        weights[match[1]] = float(match[2])
    return weights


def _bytes(size: str) -> int:
    if not (match := re.fullmatch(r"(\d*\.?\d+) ?([KM])B?", size.upper())):
        raise InputError(f"{option('max_size')} takes a size such as 800KB or 1.5MB, not {size!r}.")
    return max(1, int(float(match[1]) * {"K": 1e3, "M": 1e6}[match[2]]))
