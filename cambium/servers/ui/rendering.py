"""Templates, and the formats that they use. Everything is escaped, and no template marks text as safe."""

import re
import secrets
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from cambium.base import clock
from cambium.base.text import counted, encodable, one_line
from cambium.following.citing import citation
from cambium.following.followed import is_followed
from cambium.notes import lifecycle, specificity, versions
from cambium.servers.ui import comparing, fields, wording

# With no user name, which could pass for the host.
_WEB_ADDRESS = re.compile(r"https?://([^\s/\\?#@]+)(?:[/?#]\S*)?")


def render(template: str, status: int, **context: Any) -> HTMLResponse:
    return HTMLResponse(encodable(_ENVIRONMENT.get_template(f"{template}.html").render(context)), status)


def link(page: str, /, **query: object) -> str:
    """Relative, since all pages are siblings. Ids go in the query, where any string is safe."""
    return f"./{page}?{urlencode(encodable(query))}" if query else f"./{page}"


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


def _web_host(value: object) -> str:
    """Empty unless it is a web address. A stored address may be any text, and no other kind is safe to follow."""
    found = _WEB_ADDRESS.fullmatch(value) if isinstance(value, str) else None
    return found[1] if found else ""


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
    "as_text": fields.as_text,
    "counted": counted,
    "day": _day,
    "for_people": wording.for_people,
    "grouped": "{:,}".format,
    "marked": comparing.marked,
    "one_line": one_line,
    "percent": _percent,
    "web_host": _web_host,
}
_ENVIRONMENT.tests["followed"] = is_followed
_ENVIRONMENT.globals |= {
    "assess": specificity.assess,
    "citation": citation,
    "endorsers": lifecycle.endorsers,
    "labels": fields.LABELS,
    "link": link,
    "marks": fields.marks,
    "nonce": lambda: secrets.token_hex(8),
    "states_a_rule": lifecycle.states_a_rule,
    "version": versions.version,
}
