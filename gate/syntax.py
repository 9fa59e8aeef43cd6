"""Syntax trees of Python, JavaScript, TypeScript, Go and Rust that ignore formatting and comments."""

import ast
import importlib
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Node, Parser

GRAMMARS = {
    ".py": ("python", "language"),
    ".go": ("go", "language"),
    ".rs": ("rust", "language"),
    ".tsx": ("typescript", "language_tsx"),
    **dict.fromkeys((".ts", ".mts", ".cts"), ("typescript", "language_typescript")),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), ("javascript", "language")),
}
PUNCTUATION = {",", ";", "(", ")", "\n", "line_continuation", "empty_statement"}
WRAPPERS = {"parenthesized_expression", "required_parameter", "formal_parameters", "statement_list"}
SYNONYMS = {"expression_list": "tuple", "tuple_pattern": "pattern_list"}
STRING = re.compile(r"""(?s)([a-zA-Z]*)('{3}|"{3}|'|")(.*)\2""")
# Go runs these comments: an example's expected output, and a file's build constraint.
GO_DIRECTIVE = re.compile(r"(?i)//\s*((unordered )?output:|go:build|\+build)")


class Tree(NamedTuple):
    kind: str
    text: str = ""
    """Only a leaf has text."""
    children: tuple["Tree", ...] = ()

    def walk(self) -> Iterator["Tree"]:
        pending = [self]
        while pending:
            yield (tree := pending.pop())
            pending += reversed(tree.children)

    def child(self, *kinds: str) -> "Tree | None":
        return next((child for child in self.children if child.kind in kinds), None)

    @property
    def names(self) -> list[str]:
        """Its identifiers, in order."""
        return [tree.text for tree in self.walk() if "identifier" in tree.kind and tree.text]

    @property
    def words(self) -> str:
        """Its tokens apart from strings, separated by spaces."""
        return " ".join(tree.text for tree in self.walk() if tree.text and tree.kind != "string")


def parse(path: str, *versions: str) -> list[Tree]:
    """A tree for each version of a file, or none if there is no grammar for it.

    Code that is nested very deeply raises `RecursionError`.
    """
    if not (grammar := GRAMMARS.get(PurePosixPath(path).suffix.lower())):
        return []
    if path.endswith(".py"):
        # Python's own printer also undoes how strings are split and quoted, but it knows no newer syntax.
        with suppress(SyntaxError, ValueError, MemoryError), warnings.catch_warnings(action="ignore"):
            versions = tuple(ast.unparse(ast.parse(source)) for source in versions)
    roots = (_parser(*grammar).parse(source.encode()).root_node for source in versions)
    return [tree for root in roots for tree in _convert(root, path.endswith(".go"))]


@cache
def _parser(package: str, function: str) -> "Parser":
    from tree_sitter import Language, Parser

    return Parser(Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function)()))


def _convert(node: "Node", is_go: bool) -> list[Tree]:
    """No tree for punctuation, and the children's trees for a node that only groups them."""
    if node.type in PUNCTUATION:
        return []
    if node.type == "string" or node.type.endswith("string_literal"):
        return [Tree("string", _unquoted(_text(node)))]
    if not node.child_count and node.parent and node.type not in WRAPPERS:
        text = " ".join(_text(node).split()) if node.type == "jsx_text" else _text(node)
        return [Tree(node.type, text)] if text else []
    children: list[Tree] = []
    directed = False
    for child in node.children:
        if "comment" not in child.type:
            children += _convert(child, is_go)
            directed = False
        elif directed := is_go and (directed or bool(GO_DIRECTIVE.match(_text(child)))):
            children.append(Tree("directive", " ".join(_text(child).split())))
    is_docstring = node.type == "expression_statement" and [child.kind for child in children] == ["string"]
    if is_docstring:
        return []
    if node.type in WRAPPERS:
        return children
    return [Tree(SYNONYMS.get(node.type, node.type), "", tuple(children))]


def _text(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


def _unquoted(literal: str) -> str:
    """The same text for either kind of quotation mark."""
    if not (found := STRING.fullmatch(literal)):
        return literal
    return found[1].lower() + '"' + re.sub(r"""\\(['"])""", r"\1", found[3])
