"""How a text is cleaned before a model reads it: regular expressions, applied in order.

A model file holds the rules that it was trained with, so changing these changes no older model.
They mean the same in Python and JavaScript, and keep to the forms that `cleaning` compiles.
"""

from fenlei.spec import BLANK_RANGES, INVISIBLE_RANGES, Rule, character_class

# What may be evidence leaves one mark, whose weight is learnt like any character's.
MARKS = LINK, NUMBER, EXCLAMATIONS, QUESTIONS = "🔗", "🔢", "❗", "❓"

_ACCENTS = ((0x0300, 0x036F),)  # the alphabet folds é to e, so both forms agree


def _any_case(word: str) -> str:
    return "".join(f"[{letter}{letter.upper()}]" for letter in word)


_DIGIT = "0-9０-９"
_ALPHANUMERIC = f"A-Za-zＡ-Ｚａ-ｚ{_DIGIT}"
_STARS = "★☆⭐"
_ADDRESS = "[A-Za-z0-9._~:/?#@$&*+=%-]*"
_HOST = "[A-Za-z0-9-]{1,63}"
_RULED_LINE = Rule("[=_#+—－＝＿─━-]{3,}", "")  # dropped twice: it may be drawn with spaces
# All of it goes, so that a text reads the same however it was cut into words.
WHITE_SPACE = Rule(character_class(BLANK_RANGES), "")

CLEANING = (
    Rule(character_class(INVISIBLE_RANGES + _ACCENTS), ""),
    # Markup. Entities come first, because tags are often escaped.
    Rule("&amp;", "&"),
    Rule("&lt;", "<"),
    Rule("&gt;", ">"),
    Rule("&quot;", '"'),
    Rule("&[A-Za-z0-9#]{2,8};", " "),
    Rule("<style[^<]*</style>", " "),
    Rule("<script[^<]*</script>", " "),
    # A tag is all ASCII or has an attribute, since titles are also written as <QQ三国>.
    Rule("<[A-Za-z/!?][ -;=?-~]*>", " "),
    Rule("<[A-Za-z][A-Za-z0-9 :_-]*=[^<>]*>", " "),
    Rule("\\\\[nrt]", " "),  # a line break that was escaped
    # Links and mail addresses.
    Rule(f"{_any_case('http')}[sS]?://{_ADDRESS}", LINK),
    Rule(f"{_any_case('www')}[.]{_ADDRESS}", LINK),
    Rule(f"[A-Za-z0-9._-]{{1,63}}@{_HOST}[.]{_ADDRESS}", LINK),
    Rule(f"{_HOST}[.]com{_ADDRESS}", LINK),
    Rule(f"{_HOST}[.]cn{_ADDRESS}", LINK),
    _RULED_LINE,
    # Ids, from their first digit, while spaces still part them from words.
    Rule(f"[{_DIGIT}][{_ALPHANUMERIC}_-]{{19,}}", NUMBER),
    WHITE_SPACE,
    Rule(f"[{_DIGIT}]{{4}}年[{_DIGIT}]{{1,2}}月[{_DIGIT}]{{1,2}}[日号]", NUMBER),
    # Telephone and order numbers, dates and times. A score such as 108-102 is shorter.
    Rule(f"[{_DIGIT}][{_DIGIT}:：/.*-]{{7,}}", NUMBER),
    _RULED_LINE,
    Rule("[!！]{3,}", EXCLAMATIONS),
    Rule("[?？]{3,}", QUESTIONS),
    Rule(f"[{_STARS}]{{6,}}", ""),
    # Of any other run of up to four characters, two repeats stay. A rating's stars all do.
    Rule(f"([^{_DIGIT}{_STARS}]{{1,4}}?)(?=\\1\\1)", ""),
)
