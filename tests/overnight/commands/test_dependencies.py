"""Whatever the source imports, an install brings along."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[3]


def imported(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_third_party_import_is_declared():
    document = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, own = document["project"], document["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    extras = [
        each for name, group in project["optional-dependencies"].items() if name != "dev" for each in group
    ]
    declared = {canonicalize_name(Requirement(each).name) for each in [*project["dependencies"], *extras]}
    providers = packages_distributions()
    undeclared = {
        (name, str(path.relative_to(ROOT)))
        for package in own
        for path in (ROOT / package).rglob("*.py")
        if not path.is_relative_to(ROOT / "overnight/evaluation/tasks")
        for name in set(imported(path)) - {*own, *sys.stdlib_module_names}
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, [name])))
    }
    assert undeclared == set()
