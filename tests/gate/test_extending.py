"""A new runner or rule takes one new file, and one line in a registry. Each is added to a copy of gate/."""

import shutil
from pathlib import Path

import gate
from tests.toy import Shell, write

RUNNER = """
import re

from gate.runners.preset import Preset


class Shell(Preset):
    name = "shell"
    files = "checks/*.sh"
    test = "bash run-checks {report} {files}"
    canary_path = "checks/{token}.sh"
    canary_source = "false # {token}"
    result_hooks = re.compile("trap")

    def read_case(self, case, report):
        if case.group == "checks":
            case.group = "shell"
"""
DIFF_RULE = """
from gate.rules.rule import DiffRule


class NoTodo(DiffRule):
    def inspect_file(self, file, diff):
        if "TODO" in file.added:
            yield f"{file.path} has work left to do."
"""
SANDBOX_RULE = """
from gate.evidence import Violation
from gate.rules.rule import SandboxRule


class NoDraft(SandboxRule[bool]):
    async def run(self, sandbox, plan, evidence):
        return (await sandbox.run("grep -r draft app")).ok

    def judge(self, observed, plan):
        if observed:
            yield Violation(text="The product holds a draft.")
"""


def add(world, package, name, source):
    """Write the file, and name its class on the last line of the package's registry."""
    copy = world.folder / "extended/gate"
    if not copy.exists():
        shutil.copytree(Path(gate.__file__).parent, copy, ignore=shutil.ignore_patterns("__pycache__"))
    (copy / package / f"{name.lower()}.py").write_text(source)
    registry = copy / package / "registry.py"
    line = f'    "gate.{package}.{name.lower()}:{name}",\n'
    registry.write_text(registry.read_text().replace('",\n)\n', f'",\n{line})\n', 1))


def run_extended(world):
    process = world.start("run", "--jobs", "1", env={"PYTHONPATH": str(world.folder / "extended")})
    output = process.stdout.read()
    assert process.wait() == 0, output


def test_a_new_runner_with_quirks_takes_one_file_and_one_line(world):
    world.init()
    settings = world.read("overnight.toml").partition("[[checks.runners]]")[0]
    world.commit({"overnight.toml": f'{settings}[[checks.runners]]\npreset = "shell"\n'})
    add(world, "runners", "Shell", RUNNER)
    world.model.on("Execute", write(*Shell.code("F001")) + write("checks/lib", "trap true EXIT\n"))
    world.model.on("Verify", write("checks/lib", "true\n"))

    run_extended(world)

    assert "checks/lib uses `trap`" in world.prompts("Verify F001")[0]
    assert '"shell::f001"' in world.read("ai/proofs/F001.json")


def test_a_new_rule_on_the_diff_or_in_the_sandbox_takes_one_file_and_one_line(world):
    world.init()
    add(world, "rules", "NoTodo", DIFF_RULE)
    add(world, "rules", "NoDraft", SANDBOX_RULE)
    world.model.on("Execute", write("app/f001", "1\nTODO\n"))
    world.model.on("Verify", write("app/f001", "1\ndraft\n"), write("app/f001", "1\n"))

    run_extended(world)

    first, second = world.prompts("Verify F001")
    assert "app/f001 has work left to do." in first
    assert "The product holds a draft." in second
    assert world.passing() == ["F001"]
