"""The server's log, on standard error. It never holds a query, an item's text or a token."""

import logging
import sys
import traceback
from typing import Any


class WithoutExceptionText(logging.Formatter):
    """Gives where an exception was raised and its type. Its message may quote the input that caused it."""

    def formatException(self, exception_info: Any) -> str:
        kind, _, frames = exception_info
        return "".join(traceback.format_tb(frames)) + getattr(kind, "__name__", "")


def start_logging() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(WithoutExceptionText("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("cambium.servers.http").setLevel(logging.INFO)
