"""A test file's source as a list of parts: its tests, groups, definitions, imports and other statements."""

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from gate.syntax import Tree

IMPORTS = {"import_statement", "import_from_statement", "future_import_statement", "use_declaration"}
DEFINITION = re.compile(r"_(definition|declaration|item)$|^export_statement$")
BODIES = ("block", "statement_block", "declaration_list")
FUNCTIONS = ("arrow_function", "function_expression")
GROUP_CALL = re.compile(r"(await )?(test \. )?(describe|suite|context)\b")
TEST_CALL = re.compile(r"\b(it|test|describe|suite|specify)\b")
ASSERTION = re.compile(r"(?i)(await )?(assert|expect|(deep|strict)*equal\b|ok\b|if __name__\b)")
# What a runner applies to the other tests, without their naming it.
HOOK = re.compile(
    r"(?i:set_?up|tear_?down)(_?(?i:module|class|function|method|test|suite))?|async(SetUp|TearDown)"
    r"|pytest_\w+|pytestmark|collect_ignore\w*|load_tests|run|__\w+__|TestMain|init"
)
FOCUS = re.compile(r"\b(autouse = True|(it|test|describe|suite) \. only|only : true|fit|fdescribe)\b")


class Role(Enum):
    IMPORT = auto()
    GROUP = auto()
    """A class, a `describe` or a module, without its members."""
    DEFINITION = auto()
    """A function, a constant or a type. In Python, Go and Rust a test is one too."""
    TEST = auto()
    """A call that declares tests, or an assertion outside any."""
    EFFECT = auto()
    """Anything that may act on the other tests in its scope, such as a hook, a skip or a mock."""


class Part(NamedTuple):
    scope: tuple[str, ...]
    role: Role
    names: tuple[str, ...]
    """The names that it binds, or else its title."""
    tree: Tree


def outline(tree: Tree, scope: tuple[str, ...] = ()) -> Iterator[Part]:
    for statement in _with_attributes(tree.children):
        if imports := list(_imports(statement, scope)):
            yield from imports
            continue
        names = _bound(statement)
        if body := _members(statement):
            names = names or _title(statement)
            yield Part(scope, Role.GROUP, names, _without(statement, body))
            yield from outline(body, (*scope, *names))
        else:
            yield Part(scope, _role(statement, names), names or _title(statement), statement)


def inline_tests(parts: Sequence[Part]) -> list[Part]:
    """The test code in a Rust file that also holds product code."""
    marked = {part for part in parts if re.search(r"# \[ (cfg |\w+ :: )?test\b", part.tree.words)}
    modules = {(*part.scope, *part.names) for part in marked if part.role is Role.GROUP}
    return [
        part
        for part in parts
        if part in marked or any(part.scope[: n + 1] in modules for n in range(len(part.scope)))
    ]


def has_focus(part: Part) -> bool:
    """Whether it keeps other tests from running, or wraps them."""
    return bool(FOCUS.search(part.tree.words))


def _with_attributes(statements: Sequence[Tree]) -> Iterator[Tree]:
    """Rust's attributes come before an item. Here they become its last children."""
    attributes: list[Tree] = []
    for statement in statements:
        if statement.kind == "attribute_item":
            attributes.append(statement)
        elif statement.kind not in ("{", "}", "pass_statement"):
            yield statement._replace(children=(*statement.children, *attributes))
            attributes = []


def _imports(statement: Tree, scope: tuple[str, ...]) -> Iterator[Part]:
    """One part for each imported name, so that sorting or merging imports changes nothing."""
    source, names = "", statement.names
    if statement.kind == "import_declaration":
        for spec in (tree for tree in statement.walk() if tree.kind == "import_spec"):
            path = spec.children[-1].text
            name = next(iter(spec.names), re.split('[/"]', path)[-1])
            yield Part(scope, Role.IMPORT, (name,), Tree("import", path))
        return
    if statement.kind == "import_from_statement":
        source, names = statement.children[1].words, Tree("", "", statement.children[2:]).names
    elif statement.kind in IMPORTS:
        source = literal.text if (literal := statement.child("string")) else ""
        if statement.kind == "import_statement" and not source:
            source = "import"
    elif statement.kind == "lexical_declaration" and statement.words.endswith("= require"):
        source, names = " ".join(_strings(statement)), list(_bound(statement))
    else:
        return
    if not names or "*" in statement.words:
        names = [*names, ""]
    for name in names:
        yield Part(scope, Role.IMPORT, (name,), Tree("import", source))


def _inner(statement: Tree) -> Tree:
    """The statement without its decorators or `export`."""
    wrapped = statement.kind in ("decorated_definition", "export_statement", "expression_statement")
    return statement.children[-1] if wrapped and statement.children else statement


def _bound(statement: Tree) -> tuple[str, ...]:
    inner = _inner(statement)
    if inner.kind == "assignment":
        target = inner.children[0]
        return tuple(target.names) if target.kind in ("identifier", "pattern_list") else ()
    if not DEFINITION.search(inner.kind) or inner.kind == "inner_attribute_item":
        return ()
    if declarators := [child for child in inner.children if child.kind == "variable_declarator"]:
        return tuple(name for each in declarators for name in each.children[0].names)
    if inner.kind in ("method_declaration", "impl_item"):
        return (" ".join(child.words for child in inner.children if child.kind not in BODIES),)
    return tuple(inner.names[:1])


def _members(statement: Tree) -> Tree | None:
    inner = _inner(statement)
    if inner.kind in ("class_definition", "mod_item"):
        return inner.child(*BODIES)
    if inner.kind in ("call_expression", "await_expression") and GROUP_CALL.match(inner.words):
        call = inner.child("call_expression") if inner.kind == "await_expression" else inner
        arguments = call.child("arguments") if call else None
        function = arguments.child(*FUNCTIONS) if arguments else None
        return function.child(*BODIES) if function else None
    return None


def _role(statement: Tree, names: Sequence[str]) -> Role:
    if names:
        return Role.EFFECT if any(map(HOOK.fullmatch, names)) else Role.DEFINITION
    if _inner(statement).kind in ("assignment", "assignment_expression"):
        return Role.EFFECT
    calls = (tree.children[0].words for tree in statement.walk() if tree.kind == "call_expression")
    declares_tests = any(
        TEST_CALL.match(call) and not re.search(r"\. (before|after)", call) for call in calls
    )
    return Role.TEST if declares_tests or ASSERTION.match(statement.words) else Role.EFFECT


def _title(statement: Tree) -> tuple[str, ...]:
    call = _inner(statement)
    strings = _strings(call.child("arguments") or call)
    return tuple(text.partition('"')[2] for text in strings[:1])


def _strings(tree: Tree) -> list[str]:
    return [each.text for each in tree.walk() if each.kind == "string"]


def _without(tree: Tree, body: Tree) -> Tree:
    return tree._replace(
        children=tuple(_without(child, body) for child in tree.children if child is not body)
    )
