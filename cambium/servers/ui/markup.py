"""This turns an item's text into HTML that is safe to show, with the words that match a search marked.

Raw HTML stays text, no image is loaded, and only web addresses become links.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import takewhile
from operator import eq
from pathlib import PurePosixPath

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.container import container_plugin

from cambium.following.followed import is_followed
from cambium.notes.items import Item
from cambium.servers.ui import to_markdown
from cambium_index.keywords import analysis

_WORD = re.compile(r"(\w+)")
# With no user name, which could pass for the host.
_WEB_ADDRESS = re.compile(r"https?://([^\s/\\?#@]+)(?:[/?#]\S*)?")
_AS_MARKDOWN: dict[str, Callable[[str], str]] = {
    **dict.fromkeys((".md", ".markdown", ".mdx", ".ipynb"), str),
    **dict.fromkeys((".rst", ".rest"), to_markdown.from_restructured),
    **dict.fromkeys((".adoc", ".asciidoc"), to_markdown.from_asciidoc),
}
_STRUCTURE = ("fence", "table_open")
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"]).use(admon_plugin)
_PARSER.use(container_plugin, "aside", validate=lambda title, marks: bool(title.strip()))  # such as `:::tip`
_PARSER.parse("*a*")  # it compiles its rules at first use, which two threads must not do at once
Run = tuple[str, bool]  # some text, and whether it differs

_WORD_OR_GAP = re.compile(r"\w+|\W+")
_SHOWN_WHOLE = 1_200  # characters
_CONTEXT = 120
_EXACTLY_COMPARED = 1_000  # words and gaps; beyond that, the commonest are passed over, or it takes seconds


def web_host(value: object) -> str:
    """Return the host of a web address. A stored address may be any text, and no other kind is safe to follow."""
    found = _WEB_ADDRESS.fullmatch(value) if isinstance(value, str) else None
    return found[1] if found else ""


def highlighted(text: str, terms: Collection[str] = ()) -> Markup:
    """Escape the text, and mark each word that the index reads as one of these terms."""
    if not terms:
        return escape(text)
    pieces = _WORD.split(text)
    return Markup().join(
        Markup("<mark>%s</mark>") % piece if place % 2 and not _terms_of(piece).isdisjoint(terms) else piece
        for place, piece in enumerate(pieces)
    )


def headed(text: str, item: Item) -> tuple[str, str]:
    """Return a followed item's headings or subject, and all or part of its text without a line that repeats them."""
    if not is_followed(item):
        return "", text
    heading = str(item.source.get("heading") or ("" if item.source.get("path") else item.content.partition("\n")[0]))
    first_line, _, rest = text.partition("\n")
    repeats = heading and f" > {heading}".endswith(f" > {first_line}")
    return heading, rest.lstrip("\n") if repeats else text


def rendered(text: str, item: Item, terms: Collection[str] = ()) -> Markup:
    """Render all or part of an item's text.

    Pages of the docs are rendered, and so are notes with a table or a code block. Other text, such as a docstring, is
    shown as it was typed, since Markdown would eat the marks in `__init__.py` or `*.log`, and join its lines.
    """
    path = str(item.source.get("path") or "") if is_followed(item) else ""
    as_markdown = _AS_MARKDOWN.get(PurePosixPath(path).suffix.lower())
    tokens = _PARSER.parse((as_markdown or str)(text)) if as_markdown or not is_followed(item) else []
    if as_markdown or any(token.type in _STRUCTURE for token in tokens):
        line_end = "\n" if as_markdown else "<br>"
        return Markup('<div class="body prose" dir="auto">%s</div>') % Markup("".join(_html(tokens, terms, line_end)))
    style = "body text source" if path else "body text"
    return Markup('<div class="%s" dir="auto">%s</div>') % (style, highlighted(text, terms))


def _html(tokens: Sequence[Token], terms: Collection[str], line_end: str) -> Iterator[str]:
    """Tags come from the parser's own list, and the only attributes are those written here."""
    is_linked = False
    for token in tokens:
        match token.type:
            case "inline":
                yield from _html(token.children or (), terms, line_end)
            case "fence" | "code_block":
                yield f'<pre tabindex="0"><code>{highlighted(token.content, terms)}</code></pre>'
            case "code_inline":
                yield f"<code>{highlighted(token.content, terms)}</code>"
            case "softbreak":
                yield line_end
            case "image":
                yield f'<span class="word">image: {highlighted(token.content, terms) or "not shown"}</span>'
            case "link_open" if is_linked := bool(web_host(token.attrs["href"])):
                yield f'<a href="{escape(token.attrs["href"])}" rel="noreferrer">'
            case "link_open" | "link_close":
                yield "</a>" if is_linked else ""
            case "heading_open" | "heading_close":  # below the page's own
                yield "<h3>" if token.nesting > 0 else "</h3>"
            case "container_aside_open":
                yield f"<div><p>{highlighted(token.info.strip(), terms)}</p>"
            case "ordered_list_open":
                yield f'<ol start="{int(token.attrs.get("start", 1))}">'
            case _ if token.hidden:  # the paragraphs of a tight list
                pass
            case _ if token.tag:
                yield f"</{token.tag}>" if token.nesting < 0 else f"<{token.tag}>"
            case _:
                yield highlighted(token.content, terms)


@lru_cache(maxsize=20_000)
def _terms_of(word: str) -> frozenset[str]:
    return frozenset(analysis.terms(word))


def marked(text: str, other: str) -> list[Run]:
    """A long text is cut where the two agree, so that a difference shows wherever it is."""
    runs = _runs(_WORD_OR_GAP.findall(text), _WORD_OR_GAP.findall(other))
    if len(text) <= _SHOWN_WHOLE:
        return runs
    return [(_cut(run, _SHOWN_WHOLE // 2 if differs else _CONTEXT), differs) for run, differs in runs]


def _runs(words: list[str], others: list[str]) -> list[Run]:
    start = _shared_start(words, others)
    end = _shared_start(words[start:][::-1], others[start:][::-1])
    middle, other_middle = words[start : len(words) - end], others[start : len(others) - end]
    is_long = max(len(middle), len(other_middle)) > _EXACTLY_COMPARED
    changes = SequenceMatcher(None, middle, other_middle, autojunk=is_long).get_opcodes()
    inner = [(middle[first:last], change != "equal") for change, first, last, _, _ in changes]
    runs = [(words[:start], False), *inner, (words[len(words) - end :], False)]
    return [("".join(run), differs) for run, differs in runs if run]


def _shared_start(words: list[str], others: list[str]) -> int:
    return sum(takewhile(bool, map(eq, words, others)))


def _cut(run: str, kept: int) -> str:
    return run if len(run) <= 3 * kept else f"{run[:kept]} […] {run[-kept:]}"
