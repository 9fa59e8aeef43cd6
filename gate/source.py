"""What a check's source shows without running it, in the languages whose runners drop tests silently."""

import ast
import re
from collections.abc import Iterator

DECLARATIONS = {
    ".go": re.compile(r"^func (Test\w+)\(\w+ \*testing\.T\)", re.MULTILINE),
    ".rs": re.compile(r"^\s*#\[(?:\w+::)?test\]\s*(?:#\[.*\]\s*)*(?:async )?fn (\w+)", re.MULTILINE),
}
Function = ast.FunctionDef | ast.AsyncFunctionDef


def declared_tests(path: str, source: str) -> list[str]:
    if path.endswith(".py"):
        return [test.name for test in _python_tests(source)]
    pattern = DECLARATIONS.get(path[-3:])
    return pattern.findall(source) if pattern else []


def is_helper(path: str, source: str) -> bool:
    """Go has no place for a shared fixture but a file that is named like a test."""
    return path.endswith(".go") and not declared_tests(path, source)


def asserts_nothing(path: str, source: str) -> bool:
    """Whether its tests do nothing, so that only a missing import could ever fail it."""
    tests = list(_python_tests(source)) if path.endswith(".py") else []
    return bool(tests) and all(map(_is_idle, tests))


def _python_tests(source: str) -> Iterator[Function]:
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return
    classes = [node for node in module.body if isinstance(node, ast.ClassDef)]
    for node in (*module.body, *(member for group in classes for member in group.body)):
        if isinstance(node, Function) and node.name.startswith("test"):  # noqa: SIM102
            if not any("fixture" in ast.unparse(decorator) for decorator in node.decorator_list):
                yield node


def _is_idle(test: Function) -> bool:
    acts = (ast.Name, ast.Import, ast.ImportFrom, ast.Raise)
    return not any(isinstance(node, acts) for statement in test.body for node in ast.walk(statement))
