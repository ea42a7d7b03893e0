"""Finds the documented symbols of a Python module, and the names that it imports."""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress

from cambium.parsers.includes import python_tree
from cambium.parsers.page import Line
from cambium.parsers.symbols import Symbol, dedented

_QUOTES = re.compile(r"""\A[rRuU]?["']+|["']{1,3}\Z""")
_Function = ast.FunctionDef | ast.AsyncFunctionDef


class Module:
    """One parsed module. Raises SyntaxError if the source cannot be parsed."""

    def __init__(self, source: str) -> None:
        self._rows = source.split("\n")
        self.symbols: list[Symbol] = []
        self.names: set[str] = set()  # all that it defines, documented or not
        self.imports: dict[str, str] = {}  # dotted names by their name here; a relative one starts with dots
        self.bases: dict[str, list[str]] = {}  # of each class, as they are written
        self.star_imports: list[str] = []
        self.exported: list[str] = []  # its __all__
        tree = python_tree(source)
        if doc := self._docstring(tree.body[:1]):
            self.symbols.append(Symbol("", doc[0].number, "", dedented(doc), opens_file=True))
        try:
            self._read(tree.body, "")
        except (RecursionError, ValueError):
            raise SyntaxError("an expression is too large") from None

    def _read(self, body: list[ast.stmt], scope: str) -> None:
        for index, node in enumerate(body):
            if isinstance(node, _Function | ast.ClassDef):
                self._add(scope + node.name, node, self._docstring(node.body[:1]))
                if isinstance(node, ast.ClassDef):
                    self.bases[scope + node.name] = [ast.unparse(base).partition("[")[0] for base in node.bases]
                    self._read(node.body, f"{scope}{node.name}.")
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                target = node.targets[0] if isinstance(node, ast.Assign) else node.target
                if isinstance(target, ast.Name):
                    self._add(
                        scope + target.id, node, self._docstring(body[index + 1 : index + 2]) or self._remark(node)
                    )
                    if target.id == "__all__" and node.value:
                        with suppress(ValueError, TypeError):
                            self.exported = [str(name) for name in ast.literal_eval(node.value)]
            elif isinstance(node, ast.ImportFrom) and not scope:
                origin = "." * node.level + (f"{node.module}." if node.module else "")
                self.imports |= {alias.asname or alias.name: origin + alias.name for alias in node.names}
                self.star_imports += [origin] * (node.names[0].name == "*")
            for nested in _branches(node):
                self._read(nested, scope)

    def _add(self, name: str, node: ast.stmt, doc: list[Line]) -> None:
        self.names.add(name)
        doc = dedented(doc) + [line for argument in _arguments(node) for line in self._argument_doc(argument)]
        if doc:
            self.symbols.append(Symbol(name, node.lineno, _signature(node), doc))

    def _docstring(self, first: list[ast.stmt]) -> list[Line]:
        match first:
            case [ast.Expr(value=ast.Constant(value=str(text))) as node]:
                return self._lines(node, text)
        return []

    def _lines(self, node: ast.expr | ast.stmt, text: str) -> list[Line]:
        """Return a string's lines. If escapes join or split them, take the source's, to keep their numbers."""
        rows, typed = text.split("\n"), self._rows[node.lineno - 1 : node.end_lineno]
        if len(rows) != len(typed):
            typed[-1] = typed[-1].encode()[: node.end_col_offset].decode()
            typed[0] = typed[0].encode()[node.col_offset :].decode()
            rows = [row.removesuffix("\\") for row in _QUOTES.sub("", "\n".join(typed)).split("\n")]
        return [Line(row, number) for number, row in enumerate(rows, node.lineno)]

    def _argument_doc(self, argument: ast.arg) -> list[Line]:
        """Return what `Annotated[int, Doc("...")]` says of a parameter."""
        for note in _annotated(argument)[1:]:
            match note:
                case ast.Call(func=ast.Name(id="Doc"), args=[ast.Constant(value=str(text)) as node]):
                    opening = [Line("", argument.lineno), Line(f"{argument.arg}:", argument.lineno)]
                    return opening + dedented(self._lines(node, text))
        return []

    def _remark(self, node: ast.stmt) -> list[Line]:
        """Return the `#:` comment that documents an assignment for Sphinx, from above it or beside it."""
        start, end = node.lineno, node.end_lineno or node.lineno
        while start > 1 and self._rows[start - 2].lstrip().startswith("#:"):
            start -= 1
        beside = self._rows[end - 1].encode()[node.end_col_offset :].decode().strip()
        above = [Line(self._rows[number - 1].lstrip()[2:], number) for number in range(start, node.lineno)]
        return above or ([Line(beside[2:], end)] if beside.startswith("#:") else [])


def _branches(node: ast.stmt) -> Iterator[list[ast.stmt]]:
    """Yield the blocks of a statement under which a module may define things."""
    if isinstance(node, ast.If | ast.Try):
        yield from (node.body, *(handler.body for handler in getattr(node, "handlers", ())), node.orelse)


def _arguments(node: ast.stmt) -> list[ast.arg]:
    return [*node.args.posonlyargs, *node.args.args, *node.args.kwonlyargs] if isinstance(node, _Function) else []


def _annotated(argument: ast.arg) -> list[ast.expr]:
    """Return the type and the notes in a parameter's `Annotated[...]`, if it has that form."""
    match argument.annotation:
        case ast.Subscript(value=ast.Name(id="Annotated"), slice=ast.Tuple(elts=members)):
            return members
    return []


def _signature(node: ast.stmt) -> str:
    """Return the line that defines a symbol. That of a class includes its constructor's, which has the defaults."""
    if isinstance(node, ast.ClassDef):
        bases = ", ".join(map(ast.unparse, [*node.bases, *node.keywords]))
        constructors = [one for one in node.body if isinstance(one, _Function) and one.name == "__init__"]
        return ": ".join([f"class {node.name}" + (bases and f"({bases})"), *map(_signature, constructors[-1:])])
    if isinstance(node, _Function):
        keyword = "async def" if isinstance(node, ast.AsyncFunctionDef) else "def"
        returns = f" -> {ast.unparse(node.returns)}" if node.returns else ""
        written = ast.unparse(node.args)
        for argument in _arguments(node):
            if argument.annotation and (members := _annotated(argument)):
                written = written.replace(ast.unparse(argument.annotation), ast.unparse(members[0]), 1)
        return f"{keyword} {node.name}({written}){returns}"
    return ast.unparse(node)
