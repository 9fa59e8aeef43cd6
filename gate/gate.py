"""The gate: it takes claims and a tree, gathers its own evidence, and rules."""

import hashlib
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel

from gate.claim import Case, Claim, Stake
from gate.evidence import Bench
from gate.inspection import inspect
from gate.judge import Demand, Demands, Evidence, Fault, Unseen, judge, unseen
from gate.project import Project
from gate.proofs import Amendment, Check, Foil, Sighting
from gate.secrets import Secrets
from gate.source import declared_tests
from gate.testing import TestRun
from sandbox.git import Git
from sandbox.pool import Sandboxes

REMEMBERED = 64


class Ruling(BaseModel):
    faults: list[Fault] = []
    unseen: dict[str, Unseen] = {}
    """The checks that were not seen to fail. Only asked once nothing else is wrong."""
    base_broken: bool = False
    """What fails does so without the candidate too."""
    checks: dict[str, Check] = {}
    """If green: what the proofs shall say of each check at stake."""
    flakes: list[str] = []

    @property
    def green(self) -> bool:
        return not (self.faults or self.unseen)


class Gate:
    def __init__(self, git: Git, sandboxes: Sandboxes, seconds: float, secrets: Secrets) -> None:
        self.git = git
        self.sandboxes = sandboxes
        self.seconds = seconds
        self.secrets = secrets
        self._evidence: dict[str, Evidence] = {}
        self._foils: dict[tuple[str, str], TestRun] = {}
        self._suites: dict[str, list[str]] = {}

    async def examine(self, tip: Project, claims: Sequence[Claim], commit: str) -> Ruling:
        """Rule on `commit`, which is `tip` with these claims' changes."""
        cases, merged = [Case(self.git, claim) for claim in claims], Project(self.git, commit)
        if faults := inspect(tip, cases, merged, self.secrets):
            return Ruling(faults=faults)
        demands = await self._demands(tip, cases)
        evidence = await self._remembered(tip, merged, demands)
        if faults := judge(demands, evidence):
            # Before the candidate is blamed for what was there before it, the base is tried.
            suspects = {fault.feature for fault in faults if fault.feature} - set(demands.claimed)
            if suspects & set(tip.passing) and (await self.recheck(tip, suspects & set(tip.passing)))[0]:
                return Ruling(faults=faults, base_broken=True)
            if demands.suite and evidence.suite and not evidence.suite.green:
                self._suites.pop(tip.content, None)
                faults = judge(await self._demands(tip, cases), evidence)
        ruling = Ruling(faults=faults, flakes=evidence.flakes)
        for case in cases if not faults else ():
            await self.certify(case, evidence, ruling)
        return ruling

    async def recheck(
        self, project: Project, ids: Iterable[str], *, cold: bool = False
    ) -> tuple[list[Fault], Evidence]:
        """Run these features' checks as the commit has them. Nothing is taken from memory."""
        checks = {}
        for id in ids:
            edited = project.edited(id)
            for path, check in project.proofs[id].checks.items():
                if path in project.files:
                    checks[path] = demand(project, project, path, id, None if path in edited else check.tests)
        demands = Demands(checks=checks)
        async with self.bench(project, project.commit, cold=cold) as bench:
            evidence = await bench.gather(demands)
        return judge(demands, evidence), evidence

    async def without_features(self, case: Case) -> dict[str, tuple[Foil, TestRun]]:
        """How each new or changed check does on a tree that lacks its feature."""
        new = case.claim.feature.kind != "chore"
        foils = {s.path: case.foil(s) for s in case.stakes if s.must_fail or (new and not s.before)}
        runs = {}
        for commit, name in dict.fromkeys(filter(None, foils.values())):
            paths = [path for path in foils if foils[path] == (commit, name)]
            runs |= {path: (name, run) for path, run in (await self._try_on(case, commit, paths)).items()}
        return runs

    async def sight(self, case: Case) -> tuple[dict[str, Sighting], dict[str, Unseen]]:
        """The checks that were seen to fail, and those that had to and were not."""
        gone = "{} has to be seen to fail, and the history before its feature is gone."
        seen, faults = {}, {s.path: Unseen(text=gone.format(s.path)) for s in case.stakes if s.must_fail}
        for path, (foil, run) in (await self.without_features(case)).items():
            if not (why := unseen(run)):
                seen[path] = Sighting(on=foil, failed=[id for id in run.tests if run.tests[id] == "failed"])
                faults.pop(path, None)
            elif path in faults:
                text, output = f"{path} did not fail on {foil}: {why}.", "" if run.green else run.output
                faults[path] = Unseen(text=text, output=output, breakable=run.green or foil != "the base")
        return seen, faults

    async def certify(self, case: Case, evidence: Evidence, ruling: Ruling) -> None:
        """Add to the ruling what can be proved of a case whose checks pass."""
        seen, faults = await self.sight(case)
        ruling.unseen |= faults
        for stake in case.stakes:
            ruling.checks[stake.path] = _check(case, stake, evidence, seen.get(stake.path))

    async def suite(self, project: Project) -> list[str]:
        """The tests of the project's own suite that pass on this commit."""
        if project.content not in self._suites:
            async with self.bench(project, project.commit) as bench:
                self._note_suite(project, await bench.gather(Demands(checks={}, suite=[])))
        return self._suites.get(project.content, [])

    @asynccontextmanager
    async def bench(self, tip: Project, commit: str, *, cold: bool = False) -> AsyncIterator[Bench]:
        async with self.sandboxes.open(commit, landed=None if cold else tip.commit) as box:
            yield Bench(box, tip.checks, self.seconds)

    async def _demands(self, tip: Project, cases: Sequence[Case]) -> Demands:
        checks = {
            path: demand(tip, tip, path, id, check.tests)
            for id, proof in tip.passing.items()
            for path, check in proof.checks.items()
        }
        released: set[str] = set()
        for case in cases:
            candidate = Project(self.git, case.claim.candidate)
            for stake in case.stakes:
                tests = stake.before.tests if stake.before and stake.unchanged else None
                checks[stake.path] = demand(tip, candidate, stake.path, stake.feature, tests)
            for proof in filter(None, map(tip.stored_proofs.get, {stake.feature for stake in case.stakes})):
                released.update(test for check in proof.checks.values() for test in check.tests)
        suite = None
        if tip.checks.suite and not tip.checks.suite_nightly:
            amended = [PurePosixPath(path).stem for case in cases for path in case.claim.amendments]
            kept = (test for test in await self.suite(tip) if test not in released)
            suite = [test for test in kept if not any(stem in test for stem in amended)]
        return Demands(checks=checks, claimed=[case.id for case in cases], lint=tip.checks.lint, suite=suite)

    async def _remembered(self, tip: Project, merged: Project, demands: Demands) -> Evidence:
        """No tree is tested twice for the same demands, unless the machine may have been at fault."""
        key = merged.content + hashlib.sha256(demands.model_dump_json().encode()).hexdigest()
        if key in self._evidence:
            return self._evidence[key]
        async with self.bench(tip, merged.commit) as bench:
            evidence = await bench.gather(demands)
        if evidence.unready is None and all(run.status is not None for run in evidence.together.values()):
            _remember(self._evidence, key, evidence)
            self._note_suite(merged, evidence)
        return evidence

    async def _try_on(self, case: Case, foil: str, paths: list[str]) -> dict[str, TestRun]:
        tree = case.tests_on(foil)
        runs = {path: self._foils[tree, path] for path in paths if (tree, path) in self._foils}
        if len(runs) < len(paths):
            commit = self.git.commit(tree, [case.claim.base], "The checks without their feature")
            async with self.bench(case.base, commit) as bench:
                unready = await bench.prepare()
                for path in paths:
                    if unready is None and (runner := case.base.checks.runner_for(path)):
                        runs[path] = await bench.test(runner, [path])
                        _remember(self._foils, (tree, path), runs[path])
                    else:
                        runs[path] = TestRun(status=1, reported=False, output=unready or "")
        return runs

    def _note_suite(self, project: Project, evidence: Evidence) -> None:
        if evidence.suite:
            passed = [test for test, result in evidence.suite.tests.items() if result == "passed"]
            _remember(self._suites, project.content, passed)


def demand(tip: Project, source: Project, path: str, feature: str, tests: list[str] | None) -> Demand:
    runner = tip.checks.runner_for(path)
    declared = declared_tests(path, source.text(path)) if tests is None else []
    return Demand(feature=feature, runner=runner.pattern if runner else "", tests=tests, declared=declared)


def _check(case: Case, stake: Stake, evidence: Evidence, seen: Sighting | None) -> Check:
    if stake.before and stake.unchanged:
        return stake.before
    amendments = list(stake.before.amendments if stake.before else [])
    if reason := case.claim.amendments.get(stake.path):
        amendments.append(Amendment(by=case.id, reason=reason))
    elif stake.before:
        amendments.append(Amendment(by="a person", reason="Edited outside a session."))
    tests = sorted(evidence.alone[stake.path].tests)
    return Check(blob=stake.entry.id, tests=tests, seen_to_fail=seen, amendments=amendments)


def _remember(memory: dict[Any, Any], key: object, value: object) -> None:
    memory[key] = value
    if len(memory) > REMEMBERED:
        del memory[next(iter(memory))]
