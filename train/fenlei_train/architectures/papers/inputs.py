"""What the papers' networks are given to read: characters, words or pinyin."""

import string
from collections import Counter
from dataclasses import replace

from msgspec import structs

from fenlei import spec
from fenlei.text.rules import WHITE_SPACE
from fenlei.transcription import Transcriber
from fenlei_train import lexicon
from fenlei_train.architectures.alphabet import characters_by_frequency
from fenlei_train.loop import Task
from fenlei_train.rows.examples import Examples
from fenlei_train.settings import Settings

# Each is named for its size with the blank and the padding.
PINYIN_SYMBOLS = {
    42: string.ascii_lowercase + string.digits + ",.?!",
    70: string.ascii_lowercase + string.digits + string.punctuation,
}
MAX_WORDS, LONGEST_WORD = 15_000, 6  # any other word is spelt out in characters

_PUNCTUATION = str.maketrans("。、“”‘’《》【】—", ".,\"\"''<>[]-")
_OTHER_FORMAT: dict[str, spec.AlphabetName] = {"pinyin-a": "pinyin-b", "pinyin-b": "pinyin-a"}


def max_length(settings: Settings) -> int:
    if settings.pinyin:
        return 1000
    return 480 if settings.segment else 300  # the spaces between words are not to cost text


def symbols(task: Task) -> list[str]:
    """The alphabet, for a task that has been transcribed."""
    if task.settings.pinyin:
        return list(PINYIN_SYMBOLS[task.settings.symbols])
    return characters_by_frequency(task.train.encoded, min_count=2)


def choose_transcription(task: Task) -> spec.Transcription | None:
    settings = task.settings
    if settings.alphabet == "hanzi" and not settings.segment:
        return None
    folding, cleaning = _folding(settings.pinyin), task.train.cleaning
    if settings.pinyin:  # in text that is pinyin already, spaces part the syllables
        cleaning = tuple(rule for rule in cleaning if rule != WHITE_SPACE)
    chosen = spec.Transcription(settings.alphabet, settings.segment, folding, cleaning=cleaning)
    if settings.alphabet != "words":
        return chosen
    spaced = Transcriber(structs.replace(chosen, alphabet="hanzi"), 2 * max_length(settings))
    counts = Counter(word for one in spaced(task.train.texts) for word in one.split())
    words = [word for word, n in counts.most_common() if n > 1 and 1 < len(word) <= LONGEST_WORD]
    return structs.replace(chosen, words=words[:MAX_WORDS])


def transcribe(task: Task, transcription: spec.Transcription) -> Task:
    def rewritten(examples: Examples, alphabet: spec.AlphabetName) -> Examples:
        way = structs.replace(transcription, alphabet=alphabet)
        texts = Transcriber(way, max_length(task.settings))(examples.texts)
        return replace(examples, texts=texts, cleaning=spec.NO_CLEANING)

    train, dev = (rewritten(part, transcription.alphabet) for part in (task.train, task.dev))
    if task.settings.augment:
        train += rewritten(task.train, _OTHER_FORMAT[transcription.alphabet])
    filler = rewritten(task.train.unlabelled(task.filler), transcription.alphabet).encoded.decode()
    return replace(task, train=train, dev=dev, filler=[one for one in filler if one])


def _folding(pinyin: bool) -> tuple[str, str]:
    """The graph's own folding would come too late to help jieba. A character that Simplified text
    uses too is left alone: 著名 must not be read as 着名."""
    folding = {
        code: folded
        for code, folded in lexicon.load().folding.items()
        if not ("一" <= chr(code) <= "\u9fff" and chr(code).encode("gb2312", "ignore"))
    }
    if pinyin:
        folding = {code: _PUNCTUATION.get(to, to) for code, to in folding.items()} | _PUNCTUATION
    return "".join(map(chr, folding)), "".join(map(chr, folding.values()))
