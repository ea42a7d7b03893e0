"""This rewrites the usual markup of reStructuredText and AsciiDoc as Markdown, so that one safe renderer shows all.

It goes by the shapes of lines, since an excerpt is seldom a valid document. What it does not know stays as text.
"""

import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from textwrap import dedent, indent

_DEEPEST = 8  # blocks within blocks; deeper ones are shown as they were typed
_CODE_DIRECTIVES = ("code", "code-block", "sourcecode", "literalinclude", "parsed-literal", "doctest", "math", "raw")
_DIRECTIVE = re.compile(r"\.\. +([\w:-]+?)::(?: +|$)(.*)")
_OPTIONS = re.compile(r"\A(?::[\w-]+:(?: .*)?(?:\n|\Z))+")
_ITEM = re.compile(r"(?:[-*+•]|(#|\d{1,4})[.)]|:([^:`]+):)(?: +|$)(.*)")
_PREFORMATTED = re.compile(r">>>|\+-[-+]+$|=+(?: +=+)+$")
_RESTRUCTURED_INLINE = re.compile(
    r"(?P<literal>``.+?``)|(?<!\w)(?::(?P<role>[\w:+-]{1,40}):)?`(?P<text>[^`]+)`(?P<link>_{0,2})|(?P<mark>[_~]|^#)",
    re.DOTALL,
)
_TARGET = re.compile(r"(.*?)<([^<>]+)>", re.DOTALL)

_ADMONITION = re.compile(r"\[?(NOTE|TIP|IMPORTANT|WARNING|CAUTION)(?:: |\]$)(.*)")
_ASCIIDOC_ITEM = re.compile(r" *(\.{1,5}|\*{1,5}|-) +(.*)")
_TERM = re.compile(r"([^\s`].{0,200}?|`[^`]+`):{2,4}(?: +|$)(.*)")
_ONLY_LAYOUT = re.compile(r"\[(?!…)[^\]]*\]+|={4,}|\*{4,}|_{4,}|--|\+")
_MACRO = re.compile(r"`[^`]+`|\b(?:link:|xref:|(?=https?://))([^\s\[]{1,500})\[([^\[\]]*)\]|<<([^<>,]+),?([^<>]*)>>")
_CELL = re.compile(r"(?:(?:^|(?<=\s))[\d.+*<^>]{0,8}[adehlms]?)?(?<!\\)\|", re.MULTILINE)


def from_restructured(text: str, depth: int = 0) -> str:
    if depth > _DEEPEST:
        return _fenced(text)
    return "\n\n".join(_restructured_blocks(deque(dedent(text).splitlines()), depth + 1))


def _restructured_blocks(lines: deque[str], depth: int) -> Iterator[str]:
    is_literal = False  # the paragraph before ended in "::"
    while lines:
        if not (line := lines[0]).strip():
            lines.popleft()
            continue
        was_literal, is_literal = is_literal, False
        if line[0].isspace():
            yield _fenced(_indented(lines)) if was_literal else _quoted(from_restructured(_indented(lines), depth))
        elif directive := _DIRECTIVE.match(line):
            lines.popleft()
            yield _directive(directive[1], directive[2], _indented(lines), depth)
        elif item := _ITEM.match(line):
            lines.popleft()
            marker = f"{item[1].replace('#', '1')}. " if item[1] else "- "
            body = from_restructured(f"{f'**{item[2]}:** ' if item[2] else ''}{item[3]}\n{_indented(lines)}", depth)
            yield marker + indent(body, " " * len(marker)).lstrip()
        elif _PREFORMATTED.match(line):
            yield _fenced("\n".join(_taken(lines, lambda line: bool(line.strip()))))
        else:
            paragraph = "\n".join(_taken(lines, lambda line: bool(line[:1].strip()))).rstrip()
            if is_literal := paragraph.endswith("::"):
                paragraph = re.sub(r"(?:^|\s):$", "", paragraph[:-1])
            yield _RESTRUCTURED_INLINE.sub(_restructured_inline, paragraph)


def _directive(name: str, argument: str, body: str, depth: int) -> str:
    content = _OPTIONS.sub("", body)
    if name in _CODE_DIRECTIVES and content.strip():
        return _fenced(content)
    if name == "list-table" and len(rows := re.split(r"(?m)^\* (?=-)", content)) > 1:
        cells = (re.split(r"(?m)^(?:  )?-(?: |$)", row)[1:] for row in rows[1:])
        table = _table([[_RESTRUCTURED_INLINE.sub(_restructured_inline, cell) for cell in row] for row in cells])
        return f"{from_restructured(f'{argument} {rows[0]}', depth)}\n\n{table}"
    return _quoted(from_restructured(f"**{name.capitalize()}** {argument}\n\n{body}", depth))


def _restructured_inline(found: re.Match[str]) -> str:
    if not found["text"]:
        return found["literal"] or f"\\{found['mark']}"
    target = _TARGET.fullmatch(found["text"])
    label = (target[1].strip() or target[2]) if target and (found["role"] or found["link"]) else found["text"]
    if found["link"]:
        return f"[{label}](<{target[2]}>)" if target else label
    return label if found["role"] in ("ref", "doc", "term") else f"`{label.lstrip('~')}`"


def from_asciidoc(text: str) -> str:
    return "\n".join(_asciidoc_lines(deque(map(str.rstrip, text.splitlines()))))


def _asciidoc_lines(lines: deque[str]) -> Iterator[str]:
    columns = 0  # as a table's attributes give them
    while lines:
        line = lines.popleft()
        if delimiter := re.fullmatch(r"-{4,}|\.{4,}|\|={3,}|(`{3,})\w*", line):
            body = "\n".join(_taken(lines, (delimiter[1] or line).__ne__))
            yield f"\n{_asciidoc_table(body, columns) if line[0] == '|' else _fenced(body)}\n"
            columns = 0
            if lines:
                lines.popleft()
        elif admonition := _ADMONITION.match(line):
            yield f"\n> **{admonition[1].capitalize()}** {_asciidoc_inline(admonition[2])}"
        elif _ONLY_LAYOUT.fullmatch(line):
            if given := re.search(r'cols=(?:"?(\d{1,2})(?:\*|"?\])|"([^"]*)")', line):
                columns = int(given[1]) if given[1] else given[2].count(",") + 1
            yield ""
        elif item := _ASCIIDOC_ITEM.match(line):
            yield f"{'    ' * (len(item[1]) - 1)}{'1. ' if item[1][0] == '.' else '- '}{_asciidoc_inline(item[2])}"
        elif title := re.fullmatch(r"(?:\.|=+ )([^\s./].*)", line):
            yield f"\n**{_asciidoc_inline(title[1])}**\n"
        elif term := _TERM.match(line):
            yield f"- **{_asciidoc_inline(term[1])}** {_asciidoc_inline(term[2])}"
        else:
            yield re.sub(r"^(?=<\d+> )", "- ", re.sub(r" \+$", "  ", _asciidoc_inline(line)))


def _asciidoc_table(body: str, columns: int) -> str:
    before, *cells = map(_asciidoc_inline, _CELL.split(body))
    if not cells:
        return _fenced(body)
    columns = columns or len(_CELL.findall(body.strip().partition("\n")[0])) or 1
    return f"{before}\n\n{_table([cells[start : start + columns] for start in range(0, len(cells), columns)])}"


def _asciidoc_inline(text: str) -> str:
    def link(found: re.Match[str]) -> str:
        if found[1]:
            return f"[{found[2].removesuffix('^') or found[1]}](<{found[1]}>)"
        return found[4] or found[3] or found[0]

    return _MACRO.sub(link, text)


def _taken(lines: deque[str], belongs: Callable[[str], bool]) -> Iterator[str]:
    while lines and belongs(lines[0]):
        yield lines.popleft()


def _indented(lines: deque[str]) -> str:
    return dedent("\n".join(_taken(lines, lambda line: not line[:1].strip())))


def _fenced(text: str) -> str:
    fence = "```" + max(re.findall(r"`+", text), key=len, default="")
    return "\n".join((fence, text.strip("\n"), fence))


def _quoted(markdown: str) -> str:
    return indent(markdown, "> ", lambda _: True)


def _table(rows: list[list[str]]) -> str:
    """The header is as wide as the widest row, since Markdown drops the cells beyond it."""

    def line(cells: Iterable[str]) -> str:
        return "| " + " | ".join(re.sub(r"\\?\|", r"\\|", " ".join(cell.split())) for cell in cells) + " |"

    width = max(1, *map(len, rows))
    return "\n".join(map(line, (rows[0] + [""] * (width - len(rows[0])), ["---"] * width, *rows[1:])))
