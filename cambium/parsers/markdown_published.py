"""Rewrites Markdown and MDX as a site shows them: without comments and table padding, and with includes in place."""

import posixpath
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property, partial

from cambium.parsers import front_matter, includes
from cambium.parsers import restructured_published as sphinx
from cambium.parsers.includes import Includer, Selector, as_directive, indented
from cambium.parsers.page import Line, Reference, block_end, without_gaps

_PREFIX = re.compile(r"[ \t>]*+")
_LIST_MARKER = re.compile(r"[ \t]*+(?:[-*+:]|\d{1,9}[.)]|\[\^[^\]]++\]:)[ \t]++")
_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|\d++[.)]) ++)?(`{3,}+(?!.*`)|~{3,}+|:{3,}+(?=\{[\w:-]++\}))\s*+(.*)")
_ADMONITION = re.compile(r"\s*+(?:!!!|\?\?\?|===)[+!]? ")
_OPENER = re.compile(
    r"\\.|(`++)(?:.{0,1000}?(?<!`)\1(?!`))?|(<!--(?!\s*@include:)|\{/\*|\{#(?=\s)|\{%-? *comment *-?%\}"
    r"|^<(?:style|script)(?![\w-]))"
)
_CLOSERS = {"<!": re.compile("-->"), "{/": re.compile(r"\*/ *\}"), "{#": re.compile(r"#\}")}
_CLOSERS["<s"] = re.compile(r"</(?:style|script)>")
_SPREAD_COMMENT = re.compile(r"\s*+/\*(?>(?s:.*?)\*/)\s*+\} *+$", re.MULTILINE)
_END_COMMENT = re.compile(r"\{%-? *endcomment *-?%\}")
_HIDDEN = re.compile(
    r"\s*+(?:\[[^\]]*+\]: *+(?:#|<>) ++[(\"'].*|\[\[?_?toc_?\]\]?|\{\{#title .*|\{:\s*[.#][^}]*+\}"
    r"|\([\w:. -]++\)="
    r"|(?:<(?:a|span) (?:id|name)=[^<>]*?(?:/>|></(?:a|span)>)\s*+)++)\s*+",
    re.IGNORECASE,
)
# These lines are for a template engine or a plugin, such as those of DocFX, Doxygen, Obsidian and OpenAPI.
_MACRO = re.compile(
    r"\s*+(?:\{\{(?:(?!\}\}).)*+\}\}|\{%(?:(?!%\}).)*+%\}|!!\w[^!]*+!!|!\[\[[^\[\]]++\]\]|\[[A-Z]++\([^()]*+\)\]"
    r"|\[![\w-]++ ?\[[^\[\]]*+\]\([^()]*+\)\]|:::\w++ [^:]++:::"
    r"|[@\\](?:snippet|include|copydoc)\w*+ \S++(?: \S++)?)\s*+"
)
_OPEN_MACRO = re.compile(r"\s*+\{(?:%(?!.*%\})|\{[<%](?!.*\}\}))")
_GENERATED_BLOCKS = ("@docs", "@autodocs", "@index", "@contents", "@meta")  # Documenter's
_PROSE = re.compile(r"""["'](?:[^\s"']++\s){3}""")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[-:|\s>]*+")
_CODE_OR_PADDING = re.compile(r"(`[^`]*+`)|[ \t]{2,}+")
_MYST = re.compile(r"\{([\w:-]++)\}\s*+(.*)")
_MYST_SIGN = re.compile(r"\s*+(?:`{3,}+|:{3,}+)\{[\w:-]{3,}+\}|\([\w:.-]++\)=$")
_MYST_CODE = ("code", "code-block", "code-cell", "sourcecode", "math", "mermaid", "raw")
_OPTION = re.compile(r"\s*+:?([\w-]++):(?:\s++(.*))?")
_DOCSTRINGS = re.compile(r"\s*+:::(?: ++|(?=\w++\.))([\w./-]++)\s*+")
_IMPORT = re.compile(
    r"""import\s++(\w++)(?:,\s*+\{[^{}]*+\})?\s++from\s++['"](?:!*+raw-loader!)?([^'"?]++)(\?raw)?['"]"""
)
_COMPONENT = re.compile(r"\s*+(?:<(\w++)(?:\s[^<>]*?)?/>|(?:<\w[^<>]*+>\s*+)?\{(\w++)\}(?:\s*+</\w++>)?)\s*+")
_CODE_PROPERTY = re.compile(r"\b(?:code|children)=\{(\w++)\}")
_FILE_PROPERTY = re.compile(r"""\bfile=["']?(?:<rootDir>)?([^\s"'#]++)(?:#(L[\dL-]++))?""")
_SNIPPET_BLOCK = re.compile(r"[\s>]*+-++8<-++\s*+")
_SNIPPET_MARKER = re.compile(r"(?<!-)-++8<-++\s++\[\s*+(?:(?P<start>start)|end)\s*+:\s*+(?P<name>[\w-]++)\s*+\]")
_BOOK_MARKER = re.compile(r"ANCHOR(?:(?P<start>:)|_END:)\s*+(?P<name>[\w-]++)")
_REGION_MARKER = re.compile(r"#(?:(?P<start>region)|endregion)\s++(?P<name>[\w-]++)")
_ARGUMENT = re.compile(r"""\b([\w-]{1,40})=(?:"((?:\\.|[^"\\])*+)"|'((?:\\.|[^'\\])*+)'|(\S++))""")
# Each names the generator or plugin that reads it. These work as preprocessors, and so inside examples too.
_INCLUDE = re.compile(
    r"""^[\s>]*+-++8<-++\s++["'](?P<snippets>[^"']++)["']\s*+$"""
    r"|(?<!\\)\{\{\s*+#(?:include|rustdoc_include|playground)\s++(?P<mdbook>[^\s{}]++)[^{}]*+\}\}"
    r"|(?<!\\)\{!(?P<markdown_include>[^!{}]++(?:!lines=[\d -]++|(?=!\})))!?\}"
    r"|^\s*+\{\*\s++(?P<fastapi>[^*]++)\*\}\s*+$"
    r"|\{%-?\s*+include(?:-markdown|_relative)?\s++(?P<template>(?:(?!-?%\}|\{%).)++)-?%\}"
    r"|^\s*+<<<\s++(?P<vitepress>[@./]\S++).*|<!--\s*+@include:\s*+(?P<vitepress_page>[^\s>]+?)\s*+-->"
    r"""|^\s*+\{\{< *+include ++"?(?P<quarto>[^\s">]++)"? *+>\}\}"""
    r"|\[!(?i:include) ?\[[^\[\]]*+\]\((?P<docfx>[^\s()]++)\)\]"
    r"""|^\s*+\[[^\[\]]*+\]\((?P<docsify>[^\s()]++) ++["']:include[^()]*+\)"""
)
_MARKUP = (".md", ".markdown", ".mdx", ".qmd")
_PLAIN_INCLUDE = re.compile(r"\{%-?\s*+include\s")
_TEMPLATES = (".html", ".jinja", ".jinja2", ".j2", ".twig", ".liquid", ".njk")
_MOST_TAG_LINES = 20
_MOST_NESTING = 20


def published(lines: list[Line], includer: Includer, nesting: int = 0) -> list[Line]:
    return without_gaps(list(_Rewriter(lines, includer, nesting).rewritten()))


class _Rewriter:
    def __init__(self, lines: list[Line], includer: Includer, nesting: int) -> None:
        self._lines = lines
        self._includer = includer
        self._nesting = nesting
        self._at = 0  # the next line to read
        self._imports: dict[str, tuple[str, bool]] = {}  # a path, and whether it is shown as code
        self._unclosed: set[re.Pattern[str]] = set()

    def rewritten(self) -> Iterator[Line | None]:
        """Yield each line as it is shown, and None where one is removed."""
        lines, is_mdx = self._lines, self._includer.path.lower().endswith(".mdx")
        margin, may_be_code, is_table = 0, True, False  # of the block that the line is in
        while self._at < len(lines):
            line = lines[self._at]
            self._at += 1
            if not line.text.strip():
                may_be_code, is_table = True, False
                yield line
            elif may_be_code and not is_mdx and line.indent >= margin + 4:
                yield from self._included(line, is_code=True)
            elif fence := _FENCE.match(line.text):
                yield from self._fenced(line, fence[1], fence[2])
                margin, may_be_code = line.indent, True
            else:
                marker = _LIST_MARKER.match(line.text)
                is_container = _ADMONITION.match(line.text) or line.text.lstrip().startswith("<")
                margin = len(marker[0].expandtabs(4)) if marker else line.indent + 4 * bool(is_container)
                is_table = is_table or ("|" in line.text and bool(_TABLE_RULE.fullmatch(self._next)))
                may_be_code = False
                yield from self._prose(line, is_table=is_table)

    def as_example(self) -> Iterator[Line | None]:
        """Yield the lines of an example, in which only includes are acted on."""
        while self._at < len(self._lines):
            yield from self._included(self._take(self._at + 1)[0], is_code=True)

    @property
    def _next(self) -> str:
        return self._lines[self._at].text if self._at < len(self._lines) else ""

    def _take(self, end: int) -> list[Line]:
        taken, self._at = self._lines[self._at : end], end
        return taken

    def _prose(self, line: Line, *, is_table: bool) -> Iterator[Line | None]:
        if line.text.strip() == "{" and self._next.lstrip().startswith("/*"):  # as Prettier lays out an MDX comment
            ahead = "\n".join(one.text for one in self._lines[self._at : self._at + _MOST_TAG_LINES])
            if comment := _SPREAD_COMMENT.match(ahead):
                self._at += comment[0].count("\n") + 1
                line = line.saying("")
        line = self._uncommented(line)
        if line.text.strip()[1:] in self._imports and (rest := self._up_to(re.compile(r"[^<>]*/>\s*"))):
            line = _joined(line, rest)  # a component whose properties are on lines of their own
        text = line.text
        if not text.strip() or _HIDDEN.fullmatch(text) or (text.startswith("%") and self._is_myst):
            yield line.saying("") if re.fullmatch(r"[-=]+\s*", self._next) else None  # or a heading would appear
        elif imported := _IMPORT.match(text):
            if (is_code := bool(imported[3]) or "raw-loader!" in text) or imported[2].endswith(_MARKUP):
                self._imports[imported[1]] = imported[2], is_code
            yield line
        elif self._imports and (name := self._component(text)):
            target, is_code = self._imports[name]
            folders = self._includer.beside if target.startswith(".") else self._includer.above
            yield from self._placed(line, re.sub(r"^[@~](?:site)?/", "", target), folders, str, as_code=is_code)
        elif (found := _DOCSTRINGS.fullmatch(text)) and ("." in found[1] or not self._has_containers):
            yield from self._docstrings(line, found[1])
        elif is_table:
            yield _unpadded(line)
        else:
            yield from self._included(line, is_code=False)

    @cached_property
    def _is_myst(self) -> bool:
        return self._nesting > 0 or any(_MYST_SIGN.match(line.text) for line in self._lines)

    @cached_property
    def _has_containers(self) -> bool:
        """Tell whether `::: tip` opens a box, which would be closed somewhere, or names a module."""
        return any(line.text.strip() == ":::" for line in self._lines)

    def _uncommented(self, line: Line) -> Line:
        """Return the line without comments. One that runs on takes the lines up to its end with it."""
        kept, text, start, at = "", line.text, 0, 0
        while found := _OPENER.search(text, at):
            at = found.end()
            if not found[2]:
                continue
            closer, before = _CLOSERS.get(found[2][:2], _END_COMMENT), text[start : found.start()]
            if closer not in self._unclosed and (closed := closer.search(text, at)):
                kept, start = kept + before, closed.end()
            elif last := self._closing(closer, is_block=text.lstrip(" \t>").startswith(("<", "{"))):
                kept, text, start = kept + before, last.string, last.end()
                line = line if kept.strip() else self._lines[self._at - 1]
            else:
                continue
            at = start = start + (kept.endswith(" ") and text[start : start + 1] == " ")
        return line.saying((kept + text[start:]).rstrip()) if start else line

    def _closing(self, closer: re.Pattern[str], *, is_block: bool) -> re.Match[str] | None:
        """Move past the line that ends a comment. One that starts inside a paragraph must end in it."""
        end = len(self._lines) if is_block else min(len(self._lines), self._at + _MOST_TAG_LINES)
        for index in range(self._at, 0 if closer in self._unclosed else end):
            if found := closer.search(self._lines[index].text):
                self._at = index + 1
                return found
            if not (is_block or self._lines[index].text.strip()):
                return None
        if end == len(self._lines):
            self._unclosed.add(closer)
        return None

    def _fenced(self, opening: Line, fence: str, info: str) -> Iterator[Line | None]:
        end, lines = self._at, self._lines
        while end < len(lines) and not _closes(lines[end], opening, fence):
            end += 1
        body = self._take(end)
        closing = self._take(end + 1)
        if (directive := _MYST.match(info)) and directive[1] not in _MYST_CODE and self._nesting < _MOST_NESTING:
            yield from self._myst(directive[1], directive[2].strip(), opening, body, closing)
        elif info.strip() in _GENERATED_BLOCKS:
            yield from as_directive([opening, *body, *closing])
        elif info.strip() == "mdx-code-block" and self._nesting < _MOST_NESTING:  # Docusaurus takes its fence away
            inner = _Rewriter(body, self._includer, self._nesting + 1)
            inner._imports = self._imports
            yield from (None, *inner.rewritten(), None)
        elif (named := _FILE_PROPERTY.search(info)) and not any(line.text.strip() for line in body):
            select = partial(includes.line_ranges, ranges=(named[2] or "1-").replace("L", ""))
            found = self._includer.lines(opening, named[1], [*self._includer.beside, *self._includer.above], select)
            yield from [opening, *found, *closing] if found else as_directive([opening, *closing])
        else:
            shown = _in_example(body, self._includer)
            if {line.role for line in shown if line.text.strip()} == {"directive"}:
                yield from as_directive([opening, *shown, *closing])
            else:  # beside other lines, a directive that names no file is an example of the syntax
                yield from (opening, *(line._replace(role="text") for line in shown), *closing)

    def _myst(self, name: str, argument: str, opening: Line, body: list[Line], end: list[Line]) -> list[Line | None]:
        includer, whole = self._includer, [opening, *body, *end]
        rows = [line.text for line in body if line.text.strip() not in ("", "---")]
        options = {found[1]: (found[2] or "").strip().strip("\"'") for row in rows if (found := _OPTION.fullmatch(row))}
        if name in ("include", "literalinclude"):
            is_code = name == "literalinclude" or not {"literal", "code"}.isdisjoint(options)
            select = partial(includes.sphinx_literal if name != "include" else includes.docutils_include, options)
            placed = self._placed(opening, argument, sphinx.folders(argument, includer), select, as_code=is_code)
            if placed[0].role == "directive" and not placed[0].file:
                return [*as_directive(whole)]
            return [*([opening.saying(options["caption"])] if options.get("caption") else []), *placed]
        if name == "eval-rst":
            shown = sphinx.published(body, includer)
            roles = {line.role for line in shown if line.text.strip()}
            role = "text" if "text" in roles else min(roles, default=None)
            return (
                [opening._replace(role=role), *shown, *(line._replace(role=role) for line in end)] if role else [None]
            )
        if sphinx.HIDDEN.fullmatch(name):
            return [None]
        if name.startswith("auto"):
            includer.page.references += sphinx.references(name, argument, options, rows, "")
            return [*as_directive(whole)]
        if sphinx.is_macro(name, argument, has_body=any(not row.lstrip().startswith(":") for row in rows)):
            return [line._replace(role="macro") for line in whole]
        is_cell = len(name) < 3 or name in ("python", "bash", "julia", "sql")  # Quarto writes a language this way
        return [opening, *(body if is_cell else published(body, includer, self._nesting + 1)), *end]

    def _component(self, text: str) -> str:
        found = _COMPONENT.fullmatch(text)
        names = [found[1], found[2], *_CODE_PROPERTY.findall(text)] if found else []
        return next((name for name in names if name in self._imports), "")

    def _docstrings(self, line: Line, name: str) -> list[Line]:
        """Read a directive of mkdocstrings, whose options are YAML on the indented lines below it."""
        below = self._take(block_end(self._lines, self._at - 1, line.indent))
        options = textwrap.dedent("\n".join(one.text for one in below))
        given, inherited = (front_matter.setting(options, key) for key in ("members", "inherited_members"))
        if inherited is None:
            config = self._includer.text(self._includer.nearest("mkdocs.yml", "mkdocs.yaml"))
            inherited = front_matter.setting(config, "inherited_members")
        members = tuple(map(str, given)) if isinstance(given, list) else str(given).lower() not in ("false", "no")
        self._includer.page.references.append(Reference(name, "", members, str(inherited).lower() in ("true", "yes")))
        return as_directive([line, *below])

    def _included(self, line: Line, *, is_code: bool) -> Iterator[Line | None]:
        """Yield the line, with the text of any file that it includes."""
        if _SNIPPET_BLOCK.fullmatch(line.text) and (named := self._up_to(_SNIPPET_BLOCK)):
            for one in named[:-1]:
                if (target := one.text.strip(" \t>")) and not target.startswith(";"):
                    yield from self._included(one.saying(f'{_prefix(line)}--8<-- "{target}"'), is_code=is_code)
            return
        if _SNIPPET_MARKER.search(line.text) and not is_code:
            yield None
            return
        if _OPEN_MACRO.match(line.text) and (rest := self._up_to(re.compile(r".*[%}]\}\s*"))):
            line = _joined(line, rest)
        found = _INCLUDE.search(line.text)
        if not found or (not is_code and line.text.count("`", 0, found.start()) % 2):
            is_macro = not is_code and _MACRO.fullmatch(line.text) and not _PROSE.search(line.text)
            yield line._replace(role="macro") if is_macro else line
            return
        syntax = str(found.lastgroup)
        target, folders, select = _request(syntax, found[syntax].strip(), self._includer)
        if is_code and _PLAIN_INCLUDE.match(found[0]) and ("." not in target or target.endswith(_TEMPLATES)):
            yield line  # an example from a web framework's templates
            return
        before, after = line.text[: found.start()], line.text[found.end() :]
        is_listing = syntax in ("fastapi", "vitepress") or (syntax == "docsify" and not target.endswith(_MARKUP))
        as_code = is_listing and not is_code
        shown = self._placed(line, target, folders, select, as_code=as_code, in_example=is_code)
        if not (before.strip(" \t>") or after.strip()):
            yield from shown
        elif shown[0].role == "directive":
            yield line
        else:
            shown[0] = shown[0].saying(before + shown[0].text.removeprefix(_prefix(line)))
            yield from shown[:-1]
            yield from self._included(shown[-1].saying(shown[-1].text + after), is_code=is_code)

    def _up_to(self, last: re.Pattern[str]) -> list[Line]:
        ahead = range(self._at, min(self._at + _MOST_TAG_LINES, len(self._lines)))
        return next((self._take(index + 1) for index in ahead if last.fullmatch(self._lines[index].text)), [])

    def _placed(
        self, at: Line, target: str, folders: list[str], select: Selector, *, as_code: bool, in_example: bool = False
    ) -> list[Line]:
        as_page = sphinx.published if target.endswith(".rst") else included_page
        publish = None if as_code else _in_example if in_example else as_page
        if not (shown := self._includer.lines(at, target, folders, select, publish)):
            return as_directive([at])
        return indented(fenced(shown, target) if as_code else shown, _prefix(at))


def included_page(lines: list[Line], includer: Includer) -> list[Line]:
    """Return an included Markdown file as it is shown, which is without its front matter."""
    return published(lines[front_matter.length("\n".join(line.text for line in lines)) :], includer)


def fenced(lines: list[Line], name: str) -> list[Line]:
    """Return the lines as an example, in the language that the name's ending gives."""
    fence = "`" * max([3, *(len(run) + 1 for line in lines for run in re.findall(r"^\s*(`{3,})", line.text))])
    return [lines[0].saying(fence + posixpath.splitext(name)[1][1:]), *lines, lines[-1].saying(fence)]


def _in_example(lines: list[Line], includer: Includer) -> list[Line]:
    return without_gaps(list(_Rewriter(lines, includer, 0).as_example()))


def _closes(line: Line, opening: Line, fence: str) -> bool:
    mark = line.text.strip(" \t>")
    return mark.startswith(fence) and not mark.strip(fence[0]) and line.indent < opening.text.index(fence) * 4 + 4


def _joined(line: Line, rest: list[Line]) -> Line:
    return line.saying(" ".join([line.text, *(one.text.strip() for one in rest)]))


def _prefix(line: Line) -> str:
    return "".join(_PREFIX.findall(line.text)[:1])


def _unpadded(line: Line) -> Line:
    prefix = _prefix(line)
    row = _CODE_OR_PADDING.sub(lambda found: found[1] or " ", line.text[len(prefix) :].rstrip())
    return line.saying(prefix + (re.sub("-{4,}", "---", row) if _TABLE_RULE.fullmatch(row) else row))


def _request(syntax: str, written: str, includer: Includer) -> tuple[str, list[str], Selector]:
    """Return the file that a directive names, the folders to look in, and what selects its text."""
    anywhere = [*includer.beside, *includer.above]
    if syntax == "mdbook":
        target, _, part = written.partition(":")
        return target, includer.beside, partial(_part, part, _BOOK_MARKER)
    if syntax == "snippets":
        target, _, part = written.partition(":")
        return target, [*_base_paths(includer), *reversed(anywhere)], partial(_part, part, _SNIPPET_MARKER)
    if syntax == "template":
        target = "".join(re.findall(r""""([^"]*)"|'([^']*)'|(\S+)""", written)[0]) if written else ""
        options = {name: "".join(values) for name, *values in _ARGUMENT.findall(written)}
        folders = [*anywhere, *(posixpath.join(folder, "_includes") for folder in includer.above)]
        return target, folders, partial(_delimited, options)
    if syntax.startswith("vitepress"):
        target, name, lines = re.findall(r"^(?:@/)?([^#{]*)(?:#([\w-]+))?(?:\{(\d*,\d*)\})?", written)[0]
        part = name or (lines.replace(",", ":") if syntax == "vitepress_page" else "")  # else they are highlighted
        return target, anywhere, partial(_part, part, _REGION_MARKER)
    target = re.split(r"[\s!|]", written.lstrip("+-> "))[0]
    ranges = "".join(re.findall(r"(?:\[ln:|\bln\[|!lines=)([\d\s,:-]+)", written)[:1])
    return target, [*_base_paths(includer), *anywhere], partial(includes.line_ranges, ranges=ranges or "1-")


def _base_paths(includer: Includer) -> list[str]:
    """Return the folders that the site's mkdocs.yml has includes start from."""
    if not (config := includer.nearest("mkdocs.yml", "mkdocs.yaml")):
        return []
    given = front_matter.setting(includer.text(config), "base_path") or []
    bases = [str(base).replace("$config_dir", ".") for base in (given if isinstance(given, list) else [given])]
    return [posixpath.join(posixpath.dirname(config), base) for base in (*bases, ".")]


def _part(part: str, marker: re.Pattern[str], text: str) -> str:
    """Select by a region's name or by ranges of lines."""
    if re.fullmatch(r"[-\d:,]+", part):
        is_start = marker is _SNIPPET_MARKER and part.isdigit()  # for mdBook, one number is one line
        text = includes.line_ranges(text, f"{part}:" if is_start else part)
    elif part:
        text = includes.region(text, part, marker)
    return includes.without_markers(text, marker)


def _delimited(options: dict[str, str], text: str) -> str:
    """Select as the include-markdown plugin does."""
    start, end = (re.sub(r"\\([\"'])", r"\1", options.get(name, "")).replace("\\n", "\n") for name in ("start", "end"))
    text = includes.between(text, start, end if end in text else "")
    if not re.fullmatch("[1-5]", offset := options.get("heading-offset", "")):
        return text
    heading = re.compile(r"^(`{3,}+)(?s:.*?)(?:^\1|\Z)|^(#{1,6}+) ", re.MULTILINE)
    return heading.sub(lambda found: f"{(found[2] + '#' * int(offset))[:6]} " if found[2] else found[0], text)
