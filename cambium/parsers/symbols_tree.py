"""Finds the documented symbols of Go, Rust, Java, JavaScript and TypeScript, with tree-sitter."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module

from tree_sitter import Language, Node, Parser

from cambium.parsers.page import Line
from cambium.parsers.symbols import Symbol, dedented

_COMMENTS = {"comment", "line_comment", "block_comment"}
_ANNOTATIONS = {"attribute_item", "decorator"}  # these stand between a comment and its symbol
_FUNCTION = re.compile(r"function|method_d|constructor|func_literal|lambda|closure|macro_|static_init|^block$")
_NOT_SYMBOLS = re.compile(
    r"import|use_declaration|export_specifier|call_expression|_invocation|member_expression|jsx_|_body"
)
# The nodes that only wrap the one with the name, and the fields that lead from a declaration to its body.
_WRAPPERS = re.compile(
    r"export_statement|expression_statement|var_spec_list|package_clause"
    r"|(?:lexical|variable|ambient|type|const|var|field|constant|package)_declaration"
)
_NAME_FIELDS = ("name", "key", "left", "property")
_INNER_FIELDS = ("declaration", "declarator", "value", "right")
_OUTER_DOC = re.compile(r"/\*\*(?![*/])|///(?!/| *<reference)")
_INNER_DOC = ("//!", "/*!")  # Rust's, which document the module that they are in
_MARKS = re.compile(r"^\s*+(?://[/!]?|/\*[*!]?|\*(?!/))|\s*\*+/$")
_TOOL_DIRECTIVE = re.compile(r"//(?:[a-z0-9]+:\w|nolint|export |line )|// ?\+\w")
_STANDALONE = re.compile(r"@(?:typedef|callback)\s++(?:\{.*\}\s*+)?([\w.$]++)|@(?:file|module|packageDoc)")


def symbols(source: str, language: str) -> tuple[list[Symbol], bool]:
    """Return the documented symbols, and whether the whole source could be parsed."""
    if language != "go" and not any(mark in source for mark in ("/**", "///", *_INNER_DOC)):
        return [], True
    data = source.encode(errors="replace")
    found: list[Symbol] = []
    root = Parser(_grammar(language)).parse(data).root_node
    waiting: list[tuple[Node, tuple[str, ...]]] = [(root, ())]
    while waiting:
        parent, scope = waiting.pop()
        for node, comments in _commented(parent, language):
            if node is None:
                found += _standalone(comments, scope, language)
                continue
            if comments and (name := _name(node)) is not None:
                signature = data[node.start_byte : _body_start(node)].decode(errors="replace")
                signature = re.sub(r"(?m)^\s*(?://|/\*|\*).*", "", signature).strip().rstrip("{=;, ")
                names = ".".join(filter(None, (*scope, name)))
                found.append(Symbol(names, _line(node), signature, _doc(comments), _opens_file(comments)))
            if node.named_child_count and (not _FUNCTION.search(node.type) or _wraps_module(node, parent)):
                waiting.append((node, (*scope, own)[:20] if (own := _own_name(node)) else scope))
    return sorted(found, key=lambda symbol: symbol.line), not root.has_error


@cache
def _grammar(language: str) -> Language:
    if language in ("typescript", "tsx"):
        return Language(getattr(import_module("tree_sitter_typescript"), f"language_{language}")())
    return Language(import_module(f"tree_sitter_{language}").language())


def _commented(parent: Node, language: str) -> Iterator[tuple[Node | None, list[Node]]]:
    """Yield each child with the comments that document it, and None with those that document no child."""
    comments: list[Node] = []
    is_test, code_row = False, -1
    if inner := [node for node in parent.named_children if language == "rust" and _is_inner_doc(node)]:
        yield None, inner
    for node in parent.children:
        is_comment, is_go = node.type in _COMMENTS, language == "go"
        # Go's comment must touch its symbol, and a block comment is whole by itself.
        is_apart = bool(comments) and node.start_point.row > comments[-1].end_point.row + 1
        is_doc = is_comment and node.start_point.row > code_row and (is_go or bool(_OUTER_DOC.match(_text(node))))
        if comments and ((is_go and is_apart) or (is_doc and _text(node).startswith("/*"))):
            yield None, comments
            comments = []
        if is_doc and not is_go and _STANDALONE.search(_text(node)):
            yield None, [node]
        elif is_doc:
            comments.append(node)
        elif node.type in _ANNOTATIONS:
            is_test = is_test or _text(node) in ("#[cfg(test)]", "#[test]")
        elif not is_comment and node.type != "\n":
            if node.is_named and not is_test:
                yield node, comments
            comments, is_test = [], False
            code_row = node.end_point.row if is_go else -1  # a remark beside a line is not about the next one


def _wraps_module(function: Node, parent: Node) -> bool:
    """Tell whether a function is called where it is written, as older JavaScript does to give a module its scope."""
    holder = parent.prev_sibling if parent.type == "arguments" else parent
    return function.type == "function_expression" and bool(holder and holder.type == "parenthesized_expression")


def _is_inner_doc(node: Node) -> bool:
    return node.type in _COMMENTS and _text(node).startswith(_INNER_DOC)


def _standalone(comments: list[Node], scope: tuple[str, ...], language: str) -> list[Symbol]:
    """Return the symbol for a module's own documentation, or for a type that only a JSDoc comment declares."""
    tag = None if language == "go" else _STANDALONE.search(_text(comments[0]))
    if not (tag or (language == "rust" and _is_inner_doc(comments[0]))):
        return []
    name = ".".join(filter(None, (*scope, tag and tag[1])))
    return [Symbol(name, comments[0].start_point.row + 1, "", _doc(comments), _opens_file(comments))]


def _opens_file(comments: list[Node]) -> bool:
    above = comments[0].prev_sibling
    return above is None or above.type == "hash_bang_line"


def _doc(comments: list[Node]) -> list[Line]:
    rows = [
        Line(_MARKS.sub("", row.rstrip()), number)
        for comment in comments
        for number, row in enumerate(_text(comment).rstrip("\n").split("\n"), comment.start_point.row + 1)
        if not _TOOL_DIRECTIVE.match(row)
    ]
    return dedented(rows)


def _own_name(node: Node) -> str:
    if node.type == "property_identifier":  # a member of an enum
        return _text(node)
    if node.type == "impl_item":
        return _text(node.child_by_field_name("type")).partition("<")[0]
    if _NOT_SYMBOLS.search(node.type):
        return ""
    name = next((_text(child) for field in _NAME_FIELDS if (child := node.child_by_field_name(field))), "")
    receiver = re.search(r"(\w+)(?:\[.*\])?\)$", _text(node.child_by_field_name("receiver")))
    return f"{receiver[1]}.{name}" if receiver else name.strip("\"'")[:200]


def _inner(node: Node) -> Node | None:
    """Return the node that a declaration wraps or assigns."""
    if inner := next(filter(None, map(node.child_by_field_name, _INNER_FIELDS)), None):
        return inner
    is_wrapper = _WRAPPERS.fullmatch(node.type) and not node.child_by_field_name("name")
    return next((child for child in node.named_children if child.type not in _COMMENTS), None) if is_wrapper else None


def _name(node: Node) -> str | None:
    """Return the name that a node declares: empty for a package, and None if it declares nothing."""
    if node.type.startswith("package_"):
        return ""
    if name := _own_name(node):
        return name
    inner = _inner(node) if _WRAPPERS.fullmatch(node.type) else None
    return (inner and _name(inner)) or ("default" if _text(node).startswith("export default") else None)


def _body_start(node: Node) -> int:
    part: Node | None = node
    while part:
        if body := part.child_by_field_name("body"):
            return body.start_byte
        if part.type in ("type_spec", "macro_definition") and (brace := (part.text or b"").find(b"{")) >= 0:
            return part.start_byte + brace
        part = _inner(part)
    return min(node.end_byte, node.start_byte + 2_000)


def _line(node: Node) -> int:
    """Return the line of the symbol's name, which in Java may be below its annotations."""
    return (node.child_by_field_name("name") or node).start_point.row + 1


def _text(node: Node | None) -> str:
    return node.text.decode(errors="replace") if node and node.text else ""
