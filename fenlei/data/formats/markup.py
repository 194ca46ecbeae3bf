"""HTML and XML, which are recognised only to be refused."""

import re
from typing import NoReturn

from fenlei.data.source import TABLE_SUFFIXES, Source

# A usual first tag, or any tag that has the first line to itself.
_OPENING = re.compile(
    r"\s*<(?:\?xml|!doctype|html|table|doclist>|doc>|[a-z][^<>\n]*> *\n)", re.IGNORECASE
)


def matches(source: Source) -> bool:
    expects_table = source.request.labelled or source.suffix in TABLE_SUFFIXES
    return expects_table and bool(_OPENING.match(source.opening))


def refuse(source: Source) -> NoReturn:
    raise source.report.error(
        "is HTML or XML, which is not read. If it is a table, save it from Excel as xlsx; "
        "otherwise convert it to CSV or JSON Lines."
    )
