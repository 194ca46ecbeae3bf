"""What a protocol gives the dispatcher: methods that read a request, and write its reply."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from fenlei._util.network import chosen_bytes
from fenlei_serve.answers import Answers
from fenlei_serve.errors import BadRequest
from fenlei_serve.options import Limits
from fenlei_serve.served import ServedModel

# A millisecond or so of work. More than this is not done on an event loop.
_MOST_QUICK_TEXTS = 1024
_MOST_QUICK_CELLS = 65_536  # scores, and bytes of the reply


def check_count(texts: int, limits: Limits) -> None:
    """For a protocol to call as soon as it knows how many texts a request holds."""
    if not 0 <= texts <= limits.max_texts:
        raise BadRequest(f"{texts:,} texts in a request. The limit is {limits.max_texts:,}.")


class Query(Struct, gc=False):
    """Texts for a model, and how to reply once it has answered."""

    model: ServedModel
    texts: list[str]
    request: Any
    write: "Callable[[Query, Answers], Any]"
    # Set for one text whose reply reads only this row, so that others can be scored with it.
    row: int | None = None
    reply_bytes: int = 0  # of scores, for each text
    explain: bool = False
    threshold: float | None = None

    def check(self, limits: Limits, size: int) -> bool:
        """Refuse a request of `size` bytes that is past a limit, or say whether it is quick."""
        texts, count = self.texts, len(self.texts)
        if self.threshold is not None and not 0 <= self.threshold <= 1:
            raise BadRequest(f"The threshold must lie between 0 and 1, not {self.threshold}.")
        if self.threshold is not None and self.model.multi_label:
            self.reply_bytes += chosen_bytes(len(self.model.labels), self.threshold)
        # No text has more characters than its request has bytes.
        longest = max(texts, key=len, default="") if size > limits.max_characters else ""
        if len(longest) > limits.max_characters:
            raise BadRequest(
                f"Text {texts.index(longest)} has {len(longest):,} characters. "
                f"The limit is {limits.max_characters:,}."
            )
        if count > 1 and count * self.reply_bytes > limits.max_message_bytes:
            raise BadRequest(
                f"The reply would pass the limit of {limits.max_message_bytes:,} bytes. "
                f"Send at most {max(1, limits.max_message_bytes // self.reply_bytes):,} texts."
            )
        cells = count * (len(self.model.labels) + self.reply_bytes)
        few = count <= _MOST_QUICK_TEXTS and cells <= _MOST_QUICK_CELLS
        return few and self.model.inline and not self.explain


class Method(Struct, frozen=True):
    name: str  # in the metrics
    read: Callable[..., Any]  # from a request's bytes to a Query, or straight to the reply
    streams: bool = False  # one reply for each request of a stream
    public: bool = False  # needs no token and no place, and is not counted
