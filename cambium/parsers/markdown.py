"""Finds the outline of Markdown and MDX."""

import html
import re
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock

from cambium.parsers.page import Heading, Outline

# Site generators allow imports in .md files too, where only the full form tells one from a sentence.
_IMPORT = re.compile(r"""import\s+(?:[\w\s{},*$]{1,2000}\sfrom\s+)?(['"])[^'"\n]+\1;?[ \t]*$""", re.MULTILINE)
_EXPORT = re.compile(r"export\s+(?:const|let|var|default|function|async|class|[{*])")
_MOST_MODULE_LINES = 500
_TAG = r"</?[A-Za-z][\w.:-]*+(?:\s[^<>]*+)?/?>"
_HTML_HEADING = re.compile(r"\s*<h([1-6])(?:\s[^<>]*+)?>(.*?)</h\1>[ \t]*$", re.DOTALL | re.IGNORECASE | re.MULTILINE)
_ONLY_MARKUP = re.compile(rf"(?:\s++|(?><!--.*?-->)|(?>\{{/\*.*?\*/\}})|{_TAG})*+", re.DOTALL)
_PROSE_ATTRIBUTE = re.compile(r"""\b(?!class|style)\w++=["'](?:[^\s"']++\s){3}""")
_MYST_LABEL = re.compile(r"\([\w:.-]+\)=")
_ANCHOR = re.compile(
    r"(?<!\$)\\?\{(?::? *+(?:(?:[#.]|data-)[^\s{}=]++(?!=) *+|[\w-]++=(?:\"[^\"]*+\"|'[^']*+') *+)++"
    r"|/\* *+#[^\s*]++ *+\*/)\}\s*+$"
    r"|\[#[\w-]++\]$|<(a|span)\s++(?:id|name|class)=[^<>]*+(?:(?<=/)>|>\s*+</\1>)"
    r"|\[[#¶§🔗]?\]\(#[^()]*+\)"
)
_ANCHOR_AROUND = re.compile(r"<a\s++(?:id|name)=[^<>]*+>([^<>]*+)(?:</a>)?")


def without_anchor(title: str) -> str:
    return _ANCHOR_AROUND.sub(r"\1", _ANCHOR.sub("", title))


def outline(lines: list[str], *, is_mdx: bool) -> Outline:
    found = Outline()
    # Some keyboards give a no-break space after a #, since both take the same modifier key.
    tokens = _parser().parse("\n".join(lines).replace("#\xa0", "# "), {"is_mdx": is_mdx})
    for index, token in enumerate(tokens):
        if token.map is None:
            continue
        start, end = token.map
        if token.type in ("fence", "code_block"):
            found.code.update(range(start, end))
        elif token.level:
            continue
        elif token.type == "heading_open":
            found.headings.append(Heading(start, end, int(token.tag[1]), tokens[index + 1].content))
        elif token.type == "html_block" and (heading := _HTML_HEADING.match(token.content)):
            title = html.unescape(re.sub(_TAG, "", heading[2]))
            found.headings.append(Heading(start, start + heading[0].count("\n") + 1, int(heading[1]), title))
        elif token.type == "module" or (end - start == 1 and _MYST_LABEL.fullmatch(lines[start])):
            found.machinery.update(range(start, end))
        elif token.type in ("hr", "definition") or _is_only_markup("\n".join(lines[start:end])):
            found.silent.update(range(start, end))
    return found


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"inline_definitions": True})
    parser.disable("inline")  # only the blocks matter, and text is kept as it was typed
    parser.block.ruler.before("lheading", "module", _module)
    parser.parse("a")  # it compiles its rules at first use, which two threads must not do at once
    return parser


def _module(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Match MDX's `import` and `export`, which run to the first blank line outside braces."""
    at = state.bMarks[start]
    if state.level or not (_IMPORT.match(state.src, at) or (state.env.get("is_mdx") and _EXPORT.match(state.src, at))):
        return False
    depth = 0
    for line in range(start, min(end, start + _MOST_MODULE_LINES)):
        text = state.src[state.bMarks[line] : state.eMarks[line]]
        depth += text.count("{") - text.count("}")
        # An import ends with its own line, so text that follows it closely is not lost.
        if depth <= 0 and (line + 1 == end or state.isEmpty(line + 1) or text.rstrip().endswith((";", "'", '"'))):
            state.line = line + 1
            state.push("module", "", 0).map = [start, state.line]
            return True
    return False


def _is_only_markup(block: str) -> bool:
    is_comment = block.lstrip().startswith(("<!--", "{/*"))
    return bool(_ONLY_MARKUP.fullmatch(block)) and (is_comment or not _PROSE_ATTRIBUTE.search(block))
