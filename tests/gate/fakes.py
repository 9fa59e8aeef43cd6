"""A gate whose sandboxes and commits are made up, so that its logic is tested without a process."""

import shlex
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import PurePosixPath
from types import SimpleNamespace

from gate.evidence import GatePlan
from gate.gate import Gate
from gate.rules.required_checks import proved_checks
from repository.layout import Layout
from repository.proofs import Check, Proof
from sandbox.protocol import CommandResult

SETTINGS = b"""
[checks]
lint = "lint"
suite = "suite {report}"

[[checks.runners]]
files = "checks/*.sh"
test = "test {report} {files}"
canary_path = "checks/canary_{token}.sh"
canary_source = "# {token}"
"""
TAGS = {"passed": "", "failed": "<failure/>", "skipped": "<skipped/>"}


class FakeSandbox:
    """The check `checks/a.sh` holds the one test `a`, which passes unless `outcomes` says otherwise.

    An outcome is a status, `hangs`, or a function from the names being run and the number of this test's
    run to one of those. The suite holds the one test `own`.
    """

    root, scratch = "/repo", "/scratch"

    def __init__(self, *, lint=0, setup=0, canary="failed", changed=(), prefix="", **outcomes):
        self.lint, self.setup_status, self.canary, self.changed_files = lint, setup, canary, list(changed)
        self.prefix, self.outcomes = prefix, outcomes
        self.files, self.runs = {}, Counter()

    async def setup(self):
        return CommandResult(self.setup_status, "")

    async def changed(self):
        return self.changed_files

    async def write(self, path, content):
        self.files[path] = content

    async def read(self, path):
        if path not in self.files:
            raise FileNotFoundError(path)
        return self.files[path]

    async def run(self, command, timeout):
        if not command.startswith("bash "):
            return CommandResult(self.lint if command == "(\nlint\n)" else 0, "")
        _, report, *files = shlex.split(self.files[command.removeprefix("bash ")].decode())
        names = [PurePosixPath(file).stem for file in files] or ["own"]
        results = {self.prefix + name: self._outcome(name, names) for name in names}
        if "hangs" in results.values():
            return CommandResult(None, "")
        cases = "".join(f"<testcase name='{name}'>{TAGS[each]}</testcase>" for name, each in results.items())
        self.files[report] = f"<testsuite>{cases}</testsuite>".encode()
        return CommandResult(int("failed" in results.values()), "")

    def _outcome(self, name, names):
        if name.startswith("canary"):
            return self.canary
        self.runs[name] += 1
        outcome = self.outcomes.get(name, "passed")
        return outcome(names, self.runs[name]) if callable(outcome) else outcome


def snapshot(commit):
    """A commit on which the features `a` and `b` pass."""
    checks = {id: {f"checks/{id}.sh": Check(blob="", tests=[id])} for id in "ab"}
    proofs = {id: Proof(feature=id, test_case="", checks=checks[id]) for id in checks}
    fake = SimpleNamespace(commit=commit, content=commit, settings=SETTINGS, layout=Layout())
    fake.proofs = fake.passing = proofs
    fake.files = {f"checks/{id}.sh": None for id in checks}
    fake.preload, fake.edited = lambda: fake, lambda id: []
    return fake


async def examine(folder, candidate, base=None):
    """The gate's result for a new feature `new`, given how the candidate and the base behave."""
    sandboxes = {"candidate": candidate, "base": base or FakeSandbox()}

    @asynccontextmanager
    async def open_sandbox(commit, landed=None):
        yield sandboxes[commit]

    async def passing_in_suite(tip):
        evidence = await gate.gather(tip, GatePlan(checks={}, suite=[]))
        return evidence.suite.with_status("passed")

    gate = Gate(SimpleNamespace(state=folder), SimpleNamespace(open=open_sandbox), 60, None)
    gate.suite = passing_in_suite
    tip = snapshot("base")
    checks = proved_checks(tip, "ab") | {"checks/new.sh": {"feature": "new", "runner": "checks/*.sh"}}
    plan = GatePlan(checks=checks, submitted=["new"], tests_only=False, suite=["own"])
    return await gate.assign_blame(tip, plan, await gate.gather(snapshot("candidate"), plan))
