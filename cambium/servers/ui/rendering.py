"""Templates, and the formats that they use. Everything is escaped, and no template marks text as safe."""

import json
import re
import secrets
from datetime import UTC, datetime
from difflib import SequenceMatcher
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from cambium.base import clock
from cambium.base.text import counted, encodable, one_line
from cambium.notes import lifecycle, specificity
from cambium.servers.ui import actions

_WEB_ADDRESS = re.compile(r"https?://[^\s/\\]\S*")
_WORD_OR_GAP = re.compile(r"\w+|\W+")


def render(template: str, status: int, **context: Any) -> HTMLResponse:
    return HTMLResponse(encodable(_ENVIRONMENT.get_template(f"{template}.html").render(context)), status)


def link(page: str, /, **query: object) -> str:
    """Relative, since all pages are siblings. Ids go in the query, where any string is safe."""
    return f"./{page}?{urlencode(encodable(query))}" if query else f"./{page}"


def _marked(text: str, other: str) -> list[tuple[str, bool]]:
    """The text in runs, each with whether it differs from the other text."""
    words, other_words = _WORD_OR_GAP.findall(text), _WORD_OR_GAP.findall(other)
    changes = SequenceMatcher(None, words, other_words, autojunk=False).get_opcodes()
    return [("".join(words[start:end]), change != "equal") for change, start, end, _, _ in changes if end > start]


def _percent(probability: float) -> str:
    return "<1%" if probability < 0.01 else ">99%" if 0.99 < probability < 1 else f"{probability:.0%}"


def _day(stamp: object) -> str:
    """A stamp that was edited by hand into something else is shown as it is."""
    moment = clock.parse(str(stamp))
    return f"{moment.day} {moment:%b %Y}" if moment else str(stamp or "undated")


def _age(stamp: str) -> str:
    moment = clock.parse(stamp)
    if moment is None:
        return "at an unknown time"
    days = (datetime.now(UTC) - moment).days
    return f"{counted(days, 'day')} ago" if days > 0 else "within the last day"


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _is_web_address(value: object) -> bool:
    return isinstance(value, str) and _WEB_ADDRESS.fullmatch(value) is not None


_ENVIRONMENT = Environment(
    loader=PackageLoader("cambium.servers.ui"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_ENVIRONMENT.filters |= {
    "age": _age,
    "as_text": _as_text,
    "counted": counted,
    "day": _day,
    "grouped": "{:,}".format,
    "marked": _marked,
    "one_line": one_line,
    "percent": _percent,
}
_ENVIRONMENT.tests["web_address"] = _is_web_address
_ENVIRONMENT.globals |= {
    "assess": specificity.assess,
    "editable": actions.editable,
    "fingerprint": actions.fingerprint,
    "link": link,
    "nonce": lambda: secrets.token_hex(8),
    "offered": actions.offered,
    "states_a_rule": lifecycle.states_a_rule,
}
