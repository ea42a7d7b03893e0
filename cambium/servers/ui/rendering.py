"""This renders the templates. Everything is escaped, and only `markup` makes HTML of an item's text."""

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
from cambium.servers.ui import fields, markup


def render(template: str, status: int, **context: Any) -> HTMLResponse:
    return HTMLResponse(encodable(_ENVIRONMENT.get_template(f"{template}.html").render(context)), status)


def link(page: str, /, **query: object) -> str:
    """Return a relative link, since all pages are siblings. Ids go in the query, where any string is safe."""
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
    "grouped": "{:,}".format,
    "headed": markup.headed,
    "highlighted": markup.highlighted,
    "marked": markup.marked,
    "one_line": one_line,
    "percent": _percent,
    "rendered": markup.rendered,
    "web_host": markup.web_host,
}
_ENVIRONMENT.tests["followed"] = is_followed
_ENVIRONMENT.globals |= {
    "assess": specificity.assess,
    "checked_at": lifecycle.checked_at,
    "citation": citation,
    "endorsers": lifecycle.endorsers,
    "labels": fields.LABELS,
    "link": link,
    "marks": fields.marks,
    "nonce": lambda: secrets.token_hex(8),
    "states_a_rule": lifecycle.states_a_rule,
    "version": versions.version,
}
