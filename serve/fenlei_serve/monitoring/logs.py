"""Log events with fields. Nothing that a caller sent is ever one of them."""

import json
import logging
import sys
import traceback
from datetime import datetime, timezone

from fenlei._util.messages import printable

logger = logging.getLogger("fenlei.serve")


def log(event: str, level: int = logging.INFO, /, **fields: object) -> None:
    pairs = "".join(f" {name}={value}" for name, value in fields.items())
    logger.log(level, "%s%s", event, printable(pairs), extra={"event": event, "fields": fields})


def log_fault(event: str, error: BaseException, /, **fields: object) -> None:
    """Log the type of `error` and where it arose. Its message could quote a caller's text."""
    frames = [f"{f.filename}:{f.lineno}" for f in traceback.extract_tb(error.__traceback__)]
    log(event, logging.ERROR, **fields, error=type(error).__name__, frames=frames)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, timezone.utc)
        entry = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "event": getattr(record, "event", None) or record.getMessage(),
            "pid": record.process,
            **getattr(record, "fields", {}),
        }
        return json.dumps(entry, ensure_ascii=False, default=str)


def log_to_stderr(log_format: str) -> None:
    handler = logging.StreamHandler()
    if log_format == "text" or (log_format == "auto" and sys.stderr.isatty()):
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%X"))
    else:
        handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler])
    logger.setLevel(logging.INFO)
