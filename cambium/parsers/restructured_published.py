"""Rewrites reStructuredText as Sphinx shows it: without comments and table padding, and with includes in place."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise

from cambium.parsers import includes
from cambium.parsers.includes import Includer, as_directive, indented
from cambium.parsers.page import Line, Reference, block_end, without_gaps

# Directives that steer the build, or whose text a site does not show.
HIDDEN = re.compile(
    r"toctree|contents|index|highlight|(?:\w+:)?currentmodule|role|default-\w+|sectnum|meta|tabularcolumns|rst-class"
    r"|todo|testsetup|testcleanup|spelling(?::word-list)?"
)
_EXPLICIT = re.compile(r"\s*+\.\.(?:$|\s++(?:([\w.:+-]+?) ?::(?:\s++|$))?(.*))")
_OPTION = re.compile(r"\s++:([\w-]++):(?:\s++(.*))?")
_AS_TYPED = re.compile(
    r"code(?:-block)?|sourcecode|doctest|test(?:code|output)|parsed-literal|raw|math|ipython|graphviz"
    r"|image|(?:\w+:)?module|\w+author"
)
_SAYS_SOMETHING = re.compile(
    r"note|warning|tip|hint|important|caution|danger|attention|error|seealso|admonition|deprecated|version\w+|math"
)
_SIMPLE_BORDER = re.compile(r"\s*+={2,}+(?: ++={2,}+)++\s*+")
_GRID_BORDER = re.compile(r"\s*+\+(?:[-=]++\+)++\s*+")
_PART_BORDER = re.compile(r"\+(?:[-=]++\+)++")  # beside a cell that spans rows
_UNDERLINE = re.compile(r"|(\W)\1++")  # or a blank line
_AUTODOC_DEFAULTS = re.compile(r"^autodoc_default_\w+ *=([^}\]]*)", re.MULTILINE)
_MEMBERS_OPTION = re.compile(r"""["']((?:inherited-)?members)["'](?!: *False)""")
_SENTENCE_WORDS = 4


def published(lines: list[Line], includer: Includer) -> list[Line]:
    return without_gaps(list(_rewritten(lines, includer)))


def folders(target: str, includer: Includer) -> list[str]:
    """Return where Sphinx looks for a file. A path that starts with a slash starts at the folder of conf.py."""
    if not target.startswith("/"):
        return includer.beside
    return [posixpath.dirname(config)] if (config := includer.nearest("conf.py")) else includer.above


def is_macro(name: str, argument: str, *, has_body: bool) -> bool:
    """Tell whether a directive has no words of its own, as when an extension writes its text."""
    words = [] if name.endswith("-output") else [word for word in argument.split() if "." not in word.rstrip(".")]
    is_worded = "(" in argument or len(words) >= _SENTENCE_WORDS
    return not (has_body or is_worded or _SAYS_SOMETHING.fullmatch(name))


def references(name: str, argument: str, options: Mapping[str, str], body: list[str], module: str) -> list[Reference]:
    """Return the objects that a directive of autodoc or autosummary shows."""
    if name == "autosummary":
        entries = (row.strip().lstrip("~") for row in body)
        return [Reference(entry, module, "toctree" in options) for entry in entries if re.fullmatch(r"[\w.]+", entry)]
    named = tuple(re.findall(r"\w+", options.get("members", "")))
    target = argument.partition("(")[0].strip().replace("::", ".")
    inherited = "inherited-members" in options
    return [Reference(target, module, named or inherited or "members" in options, inherited)] if target else []


def _rewritten(lines: list[Line], includer: Includer) -> Iterator[Line | None]:
    at, module, owner = 0, "", (0, "")  # the class whose members are being listed, and where that ends
    while at < len(lines):
        line, end = lines[at], at + 1
        if not (found := _EXPLICIT.fullmatch(line.text)):
            if line.text.rstrip().endswith("::") and not _text(lines, end):
                end = block_end(
                    lines, at, line.indent + len(re.findall(r"^(?:[-*+] +|\d+\. +)?", line.text.lstrip())[0])
                )
                yield from lines[at:end]
            elif (table := _table(lines, at)) is not None:
                end, rows = table
                yield from rows
            else:
                yield line
            at = end
            continue
        name, argument = (found[1] or "").lower(), (found[2] or "").strip()
        if name or argument or _text(lines, end):  # an empty comment ends at a blank line
            end = block_end(lines, at, line.indent)
        block = lines[at:end]
        options = _options(block)
        body = [one.text for one in block[1 + len(options) :] if one.text.strip()]
        if name.rpartition(":")[2] in ("currentmodule", "module", "automodule"):
            module = argument
        if HIDDEN.fullmatch(name) or not (name or argument.startswith(("[", "|", "_"))):
            yield None
        elif name in ("include", "mdinclude", "literalinclude"):
            argument = argument or "".join(body[:1]).strip()
            yield from _included(name, argument, options, line, includer) or as_directive(block)
        elif name.startswith("auto"):
            within = f"{module}.{owner[1]}".strip(".") if at < owner[0] else module
            includer.page.references += references(name, argument, _defaults(includer) | options, body, within)
            owner = (end, argument.partition("(")[0]) if name == "autoclass" else owner
            if name == "autosummary" or all(re.match(r"\s*+(?::|\.\. auto|\S++$)", row) for row in body):
                end = end if name == "autosummary" else at + 1 + len(options)
                yield from as_directive(lines[at:end])
            else:
                end = at + 1 + len(options)
                yield from lines[at:end]
        elif name == "raw" and not body:
            yield from as_directive(block)
        elif not name or _AS_TYPED.fullmatch(name):
            yield from block
        elif is_macro(name, argument, has_body=bool(body)):
            yield from (one._replace(role="macro") for one in block)
        else:  # its body is text like any other, and may hold comments and includes
            end = at + 1
            yield line._replace(role="macro") if is_macro(name, argument, has_body=False) else line
        at = end


def _defaults(includer: Includer) -> dict[str, str]:
    """Return the options that conf.py gives every directive of autodoc, as far as they matter here."""
    config = includer.text(includer.nearest("conf.py"))
    return dict.fromkeys(_MEMBERS_OPTION.findall("".join(_AUTODOC_DEFAULTS.findall(config))), "")


def _text(lines: list[Line], at: int) -> str:
    return lines[at].text.strip() if at < len(lines) else ""


def _options(block: list[Line]) -> dict[str, str]:
    options = {}
    for line in block[1:]:
        if not (found := _OPTION.fullmatch(line.text)):
            break
        options[found[1]] = (found[2] or "").strip()
    return options


def _included(name: str, target: str, options: dict[str, str], at: Line, includer: Includer) -> list[Line] | None:
    if target.startswith("<"):  # one of docutils' own lists of characters
        return [at.saying("")]
    prefix, where = " " * at.indent, folders(target, includer)
    select = partial(includes.sphinx_literal if name == "literalinclude" else includes.docutils_include, options)
    if name == "literalinclude" or "literal" in options or "code" in options:
        if not (code := includer.lines(at, target, where, select)):
            return None
        opening = f".. code-block:: {options.get('language') or options.get('code', '')}".rstrip()
        caption = [f"   :caption: {options['caption']}"] if options.get("caption") else []
        return indented([*map(at.saying, (opening, *caption, "")), *indented(code, "   ")], prefix)
    shown = includer.lines(at, target, where, select, _markdown if target.endswith(".md") else published)
    return shown and indented([*shown, at.saying("")], prefix)


def _markdown(lines: list[Line], includer: Includer) -> list[Line]:
    """Return included Markdown with its headings underlined, so that they start sections here too."""
    from cambium.parsers import markdown, markdown_published

    shown = markdown_published.included_page(lines, includer)
    for start, end, level, title in reversed(markdown.outline([line.text for line in shown], is_mdx=False).headings):
        title = " ".join(markdown.without_anchor(title).split())
        shown[start:end] = map(shown[start].saying, ("", title, "=-~^'+"[level - 1] * (2 * len(title) + 4), ""))
    return shown


def _table(lines: list[Line], at: int) -> tuple[int, list[Line]] | None:
    """Return where the table that starts here ends, and its rows with one space around each cell."""
    top = lines[at]
    is_grid = bool(_GRID_BORDER.fullmatch(top.text))
    if not (is_grid or _SIMPLE_BORDER.fullmatch(top.text)) or not _UNDERLINE.fullmatch(
        _text(lines, at - 1) if at else ""
    ):
        return None
    border, end = _GRID_BORDER if is_grid else _SIMPLE_BORDER, at + 1
    while end < len(lines) and not (border.fullmatch(lines[end].text) and not _text(lines, end + 1)):
        below = _text(lines, end + 1)
        if not _text(lines, end) and (is_grid or not below or border.fullmatch(below)):
            return None
        end += 1
    if end == len(lines):
        return None
    starts = [found.start() for found in re.finditer(r"=+", top.text)]
    rows: list[tuple[Line, list[str]]] = []
    is_new = True
    for line in lines[at + 1 : end]:
        if not line.text.strip(" -=+"):
            is_new = is_new or bool(line.text.strip())
            if "=" in line.text and rows:
                rows.append((line, ["---"] * len(rows[-1][1])))
            continue
        if is_grid:
            row = _PART_BORDER.sub(lambda found: " ".join("|" * found[0].count("+")), line.text.strip())
            cells = [cell.strip() for cell in re.split(r"(?<!\S)\||\|(?!\S)", row[1:-1])]
        else:
            edges = [
                0,
                *(line.text.rfind(" ", 0, start) + 1 if len(line.text) > start else start for start in starts[1:]),
            ]
            cells = [line.text[left:right].strip() for left, right in pairwise([*edges, len(line.text)])]
        if is_new or len(cells) != len(rows[-1][1]) or (cells[0] and not is_grid):
            rows.append((line, cells))
        else:
            rows[-1] = rows[-1][0], [f"{old} {new}".strip() for old, new in zip(rows[-1][1], cells, strict=True)]
        is_new = is_grid and bool(_PART_BORDER.search(line.text))
    return end + 1, [line.saying(f"{' ' * top.indent}| {' | '.join(cells)} |") for line, cells in rows]
