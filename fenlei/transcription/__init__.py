"""Rewriting texts as pinyin or words, for the models that read those: the same in training and
in serving. jieba and pypinyin are imported only for such a model."""

from collections.abc import Callable, Iterable

from fenlei import spec, text


class Transcriber:
    def __init__(self, transcription: spec.Transcription, max_length: int | None) -> None:
        self._folding = str.maketrans(*transcription.folding)
        self._cleaning = transcription.cleaning
        self._rewrite = _rewriter(transcription)
        # Enough characters to give a symbol more than the model reads. The rest would be waste.
        longest = max(map(len, transcription.words), default=1)
        self._limit = max_length and (max_length + 1) * longest + 1

    def __call__(self, texts: Iterable[str]) -> list[str]:
        texts = text.encode(text.as_list(texts), self._cleaning).decode()
        tidied = (" ".join(one.translate(self._folding).split()) for one in texts)
        return [self._rewrite(one[: self._limit]) for one in tidied]


def _rewriter(transcription: spec.Transcription) -> Callable[[str], str]:
    if transcription.alphabet.startswith("pinyin"):
        from fenlei.transcription.pinyin import romaniser

        return romaniser(transcription.alphabet, transcription.segment)

    from fenlei.transcription.words import segmenter

    cut = segmenter()
    if transcription.alphabet == "hanzi":
        return lambda one: " ".join([word for word in cut(one) if word != " "])
    codes = {word: chr(code) for code, word in enumerate(transcription.words, spec.FIRST_WORD)}
    return lambda one: "".join([codes.get(word, word) for word in cut(one)])
