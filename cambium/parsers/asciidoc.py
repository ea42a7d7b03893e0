"""Reads AsciiDoc: its outline, and its text as Asciidoctor and Antora show it."""

import posixpath
import re
from collections.abc import Iterator
from functools import partial
from operator import eq, ge, gt, le, lt, ne

from cambium.parsers import front_matter, includes
from cambium.parsers.includes import Includer, as_directive
from cambium.parsers.page import Heading, Line, Outline, without_gaps

_TITLE = re.compile(r"(={1,6}+|#{1,6}+)[ \t]++(\S.*)")
_UNDERLINES = "=-~^+"  # the older form of a title, by level
_DELIMITER = re.compile(r"([-.=*_+/])\1{3,}+|--|[|,:!]={3,}+|```(?=[^`]*$)")
_VERBATIM = "-.+`"
_ANCHOR = re.compile(r"\[\[[\w:.-]++(?:,[^\[\]]*+)?\]\]|\[#[\w:.-]++\](?!#)|anchor:[\w:.-]++\[[^\[\]]*+\]")
_BLOCK_ATTRIBUTES = re.compile(r"\[[^\[\]]*+\]")
_ATTRIBUTE = re.compile(r":(!?)(\w[\w-]*+)(!?):(?:\s++(.*))?")
_REFERENCE = re.compile(r"(?<!\\)\{(\w[\w-]*+)\}")
_CONDITION = re.compile(r"(ifdef|ifndef|ifeval|endif)::([^\[\s]*+)\[(.*)\]")
_INCLUDE = re.compile(r"include::([^\[]++)\[(.*)\]")
_MACRO = re.compile(r"[\w-]++::[^\s\[]*+\[.*\]")
_OPTION = re.compile(r"""\b(\w{1,40})=(?:"([^"]*+)"|'([^']*+)'|([^,]*+))""")
_TAG = re.compile(r"\b(?:(?P<start>tag)|end)::(?P<name>[^\s\[]{1,200})\[\](?=\s|$)")
_RESOURCE = re.compile(r"(?:[^:$]*:)??(?:([^:$]*):)?(partial|example|page|attachment)\$(.*)")
_BUILT_IN = {"empty": "", "sp": " ", "nbsp": " ", "plus": "+", "backend-html5": "", "basebackend-html": ""}
_BUILT_IN |= {"cpp": "C++", "pp": "++", "vbar": "\\|", "startsb": "[", "endsb": "]", "lt": "<", "gt": ">", "amp": "&"}
_BUILT_IN |= {"asterisk": "*", "caret": "^", "tilde": "~", "backslash": "\\", "backtick": "`", "zwsp": "", "blank": ""}
_COMPARISON = re.compile(r"([^=!<>]++)([=!]=|[<>]=?)([^=!<>]++)")
_OPERATORS = {"==": eq, "!=": ne, "<": lt, "<=": le, ">": gt, ">=": ge}
_VALUE_CHARACTERS = 500  # an attribute may be defined through others, and so double at each line


def outline(lines: list[str]) -> Outline:
    found, blocks, number = Outline(), _Blocks(), 0
    while number < len(lines):
        text, size = lines[number].rstrip(), 1
        below = lines[number + 1].rstrip() if number + 1 < len(lines) else ""
        if not blocks.open and (title := _TITLE.fullmatch(text)):
            found.headings.append(Heading(number, number + 1, len(title[1]), title[2].removesuffix(f" {title[1]}")))
        elif not blocks.open and _is_underlined(text, below):
            found.headings.append(Heading(number, number + 2, _UNDERLINES.index(below[0]) + 1, text))
            size = 2
        elif blocks.read(text) or blocks.is_comment:
            found.silent.add(number)
        elif blocks.is_verbatim:
            found.code.add(number)
        elif text.startswith("//") or _ATTRIBUTE.fullmatch(text) or _BLOCK_ATTRIBUTES.fullmatch(text):
            found.silent.add(number)
        number += size
    for start, *_ in found.headings:
        if start and _BLOCK_ATTRIBUTES.fullmatch(lines[start - 1].rstrip()):  # they belong to the heading
            found.machinery.add(start - 1)
    return found


def without_anchor(title: str) -> str:
    return _ANCHOR.sub("", title)


def published(lines: list[Line], includer: Includer) -> list[Line]:
    given = front_matter.setting(includer.text(includer.nearest("antora.yml")), "attributes")
    attributes = (
        {name: str(value).removesuffix("@") for name, value in given.items()} if isinstance(given, dict) else {}
    )
    return _Rewriter(_BUILT_IN | attributes).published(0, lines, includer)


class _Blocks:
    """Tracks which delimited blocks a line is in."""

    def __init__(self) -> None:
        self.open: list[str] = []

    @property
    def is_verbatim(self) -> bool:
        return bool(self.open) and self.open[-1] != "--" and self.open[-1][0] in _VERBATIM

    @property
    def is_comment(self) -> bool:
        return bool(self.open) and self.open[-1][0] == "/"

    def read(self, text: str) -> bool:
        """Take in the next line, and tell whether it opens or closes a block."""
        if self.open and text == self.open[-1]:
            self.open.pop()
            return True
        found = None if self.is_verbatim or self.is_comment else _DELIMITER.match(text)
        if found and found[0] in (text, "```"):
            self.open.append(found[0])
            return True
        return False


class _Rewriter:
    """Holds what carries over from a page into the files that it includes, and back."""

    def __init__(self, attributes: dict[str, str]) -> None:
        self._attributes = attributes
        self._continued = ""  # the attribute whose value goes on in the next line
        self._blocks = _Blocks()
        self._conditions: list[bool] = []  # whether the lines under each open condition are shown

    def published(self, offset: int, lines: list[Line], includer: Includer) -> list[Line]:
        return without_gaps(list(self._rewritten(lines, includer, offset)))

    def _rewritten(self, lines: list[Line], includer: Includer, offset: int) -> Iterator[Line | None]:
        blocks, above, is_hidden = self._blocks, "", False
        has_attributes = False  # whether the present example asks for attributes to be filled in
        for line in lines:
            text = line.text.rstrip() if blocks.is_comment else self._conditional(line.text.rstrip())
            if text is None:
                yield None
                continue
            was_comment = blocks.is_comment
            is_delimiter = not (not blocks.open and _is_underlined(above, text)) and blocks.read(text)
            # The style "comment" hides the paragraph or the block below it.
            was_hidden = is_hidden
            is_hidden = text == "[comment]" or (is_hidden and bool(blocks.open or (text and not is_delimiter)))
            if is_delimiter:
                has_attributes = bool(re.fullmatch(r"\[.*subs=.*attributes.*\]", above[:300]))
            above = text
            if was_comment or blocks.is_comment or (text and was_hidden) or (is_hidden and not blocks.is_verbatim):
                yield None
            elif found := _INCLUDE.fullmatch(text):
                yield from self._included(line, found[1], found[2], includer, offset) or as_directive([line])
            elif is_delimiter or blocks.is_verbatim:
                yield line.saying(self._substituted(text)) if has_attributes else line
            else:
                yield self._prose(line, text, offset)

    def _conditional(self, text: str) -> str | None:
        """Return the text of a line, or None if it is a condition or one hides it."""
        is_shown = not self._conditions or self._conditions[-1]
        if not (found := _CONDITION.fullmatch(text)):
            return text if is_shown else None
        kind, names, rest = found.groups()
        if kind == "endif":
            del self._conditions[-1:]
            return None
        is_set = (all if "+" in names else any)(name in self._attributes for name in re.split("[,+]", names))
        is_shown = is_shown and (
            _may_hold(self._substituted(rest)) if kind == "ifeval" else is_set == (kind == "ifdef")
        )
        if rest and kind != "ifeval":
            return rest if is_shown else None
        self._conditions.append(is_shown)
        return None

    def _prose(self, line: Line, text: str, offset: int) -> Line | None:
        if text.startswith("//") or text in ("toc::[]", "<<<") or _ANCHOR.fullmatch(text):
            return None
        text = self._substituted(text)
        if self._continued and text:
            self._set(self._continued, self._attributes[self._continued][:_VALUE_CHARACTERS] + text.lstrip())
            return None
        self._continued = ""
        if found := _ATTRIBUTE.fullmatch(text):
            if found[1] or found[3]:
                self._attributes.pop(found[2], None)
            else:
                self._set(found[2], found[4] or "")
            return None
        if not self._blocks.open and (title := _TITLE.fullmatch(text)):
            level = len(title[1]) + offset + _offset(self._attributes.get("leveloffset", ""))
            return line.saying(f"{'=' * min(max(level, 1), 6)} {title[2].removesuffix(' ' + title[1])}")
        if self._blocks.open[-1:] and self._blocks.open[-1][0] == "|":
            text = re.sub(r"[ \t]{2,}+", " ", text)
        return line._replace(text=text, role="macro" if _MACRO.fullmatch(text) else "text")

    def _set(self, name: str, value: str) -> None:
        self._continued = name if value.endswith(" \\") else ""
        self._attributes[name] = value[:-1] if self._continued else value

    def _substituted(self, text: str) -> str:
        return _REFERENCE.sub(lambda found: self._attributes.get(found[1], found[0])[:_VALUE_CHARACTERS], text)

    def _included(self, at: Line, target: str, written: str, includer: Includer, offset: int) -> list[Line] | None:
        options = {name: "".join(values) for name, *values in _OPTION.findall(written)}
        target = re.sub(r"^\{(partial|example)sdir\}/", r"\1$", self._substituted(target)).removeprefix("{docdir}/")
        folders = includer.beside
        if resource := _RESOURCE.fullmatch(target):  # Antora's, such as ROOT:partial$intro.adoc
            module, family, target = resource.groups()
            folders = [
                posixpath.join(folder, f"../{module}" if module else "", f"{family}s") for folder in includer.above
            ]
        publish = partial(self.published, offset + _offset(options.get("leveloffset", "")))
        return includer.lines(at, target, folders, partial(_selected, options), publish)


def _may_hold(comparison: str) -> bool:
    """Evaluate an `ifeval`. One that needs an attribute which only the build sets is taken to hold."""
    if "{" in comparison or not (found := _COMPARISON.fullmatch(comparison)):
        return True
    sides, compare = [side.strip(" \"'") for side in (found[1], found[3])], _OPERATORS[found[2]]
    try:
        return bool(compare(*map(float, sides)))
    except ValueError:
        return bool(compare(*sides))


def _is_underlined(text: str, below: str) -> bool:
    is_rule = len(below) > 2 and below[0] in _UNDERLINES and not below.strip(below[0])
    return is_rule and text[:1].isalnum() and abs(len(text) - len(below)) < 2


def _offset(written: str) -> int:
    return int(written) if re.fullmatch(r"[-+]?\d", written) else 0


def _selected(options: dict[str, str], text: str) -> str:
    """Select by `lines`, or by `tags`, where `!name` leaves a region out, `*` is any region and `**` is every line."""
    if ranges := options.get("lines"):
        return includes.line_ranges(text, ranges)
    if not (given := options.get("tags") or options.get("tag")):
        return text
    wanted = {name.lstrip("!"): not name.startswith("!") for name in map(str.strip, re.split("[;,]", given))}
    shown, chosen = [wanted.get("**", not any(wanted.values()))], []
    for row in text.split("\n"):
        if not (found := _TAG.search(row)):
            chosen += [row] * shown[-1]
        elif found["start"]:
            shown.append(wanted.get(found["name"], wanted.get("*", shown[-1])))
        elif len(shown) > 1:
            shown.pop()
    return "\n".join(chosen)
