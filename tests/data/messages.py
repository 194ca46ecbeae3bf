"""Twelve messages to a building's manager (model-written and model-labelled)."""

import json
from collections import Counter

ROWS = [
    ("车库的卷帘门卡住升不上去", "报修"),
    ("取暖费能不能分两次交", "缴费"),
    ("隔壁的音响开到凌晨两点", "投诉"),
    ("卫生间的天花板渗水了", "报修"),
    ("我交的钱怎么还没有到账", "缴费"),
    ("保洁一个星期没来拖地", "投诉"),
    ("对讲机按了没有声音", "报修"),
    ("请把上个季度的明细发给我", "缴费"),
    ("草坪被人圈起来种菜了", "投诉"),
    ("阳台外面的排水管裂开了", "报修"),
    ("空置的房子也要交全款吗", "缴费"),
    ("门卫对老人说话很不客气", "投诉"),
]
TEXTS = [text for text, _ in ROWS]
COUNTS = dict(Counter(label for _, label in ROWS))


def lines(pattern, top=""):
    """`pattern` for each row, filled with its text, label and number `n`."""
    rows = (pattern.format(text=text, label=label, n=n) for n, (text, label) in enumerate(ROWS))
    return top + "".join(f"{row}\n" for row in rows)


def json_lines(shape):
    return "".join(json.dumps(shape(*row), ensure_ascii=False) + "\n" for row in ROWS)


def texts_of(label):
    return [text for text, given in ROWS if given == label]
