"""Finds the outline of reStructuredText.

docutils' own state machine finds the titles, but is kept out of every block. No directive or role is ever looked up,
so nothing is included, fetched or run, and Sphinx's own keep their text.
"""

import re
from functools import cache
from typing import Any

from docutils import frontend, nodes, utils
from docutils.parsers.rst import Parser, states

from cambium.parsers.page import Heading, Outline

_LABEL = re.compile(r"\.\. +_[^:]+:$")
_DIRECTIVE = re.compile(r"\.\. +([\w.:+-]+?) ?::(?: |$)")
_FOOTNOTE = re.compile(r"\.\. +\[")
_SPHINX_FIELD = re.compile(r":(?:orphan|tocdepth|nosearch|no-search|nocomments|github_url):")
# Directives that steer the build, or stand for text that is elsewhere.
_WORDLESS = re.compile(
    r"toctree|contents|index|(?:literal)?include|highlight|(?:\w+:)?(?:current)?module|role|default-\w+|sectnum|meta"
    r"|tabularcolumns|rst-class|image|(?:section|module|code)author"
)
_AUTODOC = re.compile(r"auto\w+")


def outline(lines: list[str]) -> Outline:
    machine = _Machine()
    document = utils.new_document("", _settings())
    machine.run([line.expandtabs().rstrip() for line in lines], document)
    machine.found.machinery.update(number for number, line in enumerate(lines[:10]) if _SPHINX_FIELD.match(line))
    return machine.found


@cache
def _settings() -> Any:
    settings = frontend.get_default_settings(Parser)  # reads no docutils.conf
    settings.report_level = settings.halt_level = utils.Reporter.SEVERE_LEVEL + 1
    settings.file_insertion_enabled = settings.raw_enabled = False
    return settings


class _Machine(states.RSTStateMachine):
    def __init__(self) -> None:
        self.found = Outline()
        self.styles: list[object] = []  # a title's level is the order in which its adornment first came
        super().__init__([Body, Text, Line], "Body")


class _Shallow:
    state_machine: Any

    def section(self, title: str, source: str, style: str | tuple[str, str], lineno: int, messages: object) -> None:
        machine = self.state_machine
        if style not in machine.styles:
            machine.styles.append(style)
        start = lineno - len(style)  # a style has a character for the underline, and one for an overline
        machine.found.headings.append(Heading(start, lineno + 1, machine.styles.index(style) + 1, title))

    def inline_text(self, text: str, lineno: int) -> Any:
        return [nodes.Text(text)], []

    def skip_block(self, match: re.Match[str], context: object, next_state: str) -> Any:
        self.state_machine.get_first_known_indented(match.end())
        return [], next_state, []


class Body(_Shallow, states.Body):
    """The state between blocks. docutils finds a state by the name of its class."""

    # Without their rules, tables and the other lists are paragraphs, and no title can start inside one.
    initial_transitions = ("bullet", "field_marker", "explicit_markup", "anonymous", "line", "text")
    bullet = field_marker = anonymous = _Shallow.skip_block

    def indent(self, match: re.Match[str], context: object, next_state: str) -> Any:
        machine = self.state_machine
        start = machine.line_offset
        machine.get_indented()
        machine.found.code.update(range(start, machine.line_offset + 1))
        return context, next_state, []

    def explicit_markup(self, match: re.Match[str], context: object, next_state: str) -> Any:
        machine = self.state_machine
        start, first = machine.line_offset, match.string
        block = machine.get_first_known_indented(match.end())[0]
        span = range(start, machine.line_offset + 1)
        name = directive[1].lower() if (directive := _DIRECTIVE.match(first)) else ""
        body = [line for line in block[1:] if line.strip()]
        if _LABEL.match(first) and not body:
            machine.found.machinery.update(span)
        elif _AUTODOC.fullmatch(name) and all(len(line.split()) == 1 or line.lstrip()[0] == ":" for line in body):
            machine.found.silent.update(span)
        elif name.startswith(("code", "sourcecode")) and not _WORDLESS.fullmatch(name):
            machine.found.code.update(span)
        elif _WORDLESS.fullmatch(name) or not (name or _FOOTNOTE.match(first)):
            machine.found.silent.update(span)
        return [], next_state, []


class Text(_Shallow, states.Text):
    def indent(self, match: re.Match[str], context: object, next_state: str) -> Any:
        """Skip a definition, or the rest of a numbered item."""
        self.state_machine.get_indented()
        return [], "Body", []

    def literal_block(self) -> Any:
        return []  # it is left for Body, as an indented block


class Line(_Shallow, states.Line):
    pass
