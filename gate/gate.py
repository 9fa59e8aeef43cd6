"""The gate: it takes claims and a tree, gathers its own evidence, and rules."""

import hashlib
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager

from pydantic import BaseModel

from gate.claim import Case, Claim, Stake
from gate.evidence import Bench, demands_of, fresh
from gate.foils import Foils
from gate.inspection import inspect
from gate.judge import Demands, Evidence, Fault, Unseen, judge, lost_from_suite
from gate.layout import FOLDERS
from gate.project import Project
from gate.proofs import Amendment, Check, Sighting
from gate.secrets import Secrets
from gate.text import clip
from sandbox.errors import MachineFault
from sandbox.git import Git
from sandbox.memory import Memory
from sandbox.pool import Sandboxes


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
        self.foils = Foils(self.bench)
        self._evidence: Memory[str, Evidence] = Memory()
        self._suites: Memory[str, list[str]] = Memory()

    async def examine(self, tip: Project, claims: Sequence[Claim], commit: str) -> Ruling:
        """Rule on `commit`, which is `tip` with these claims' changes."""
        cases, merged = [Case(self.git, claim) for claim in claims], Project.at(self.git, commit)
        if faults := inspect(tip, cases, merged, self.secrets):
            return Ruling(faults=faults)
        demands = await self._demands(tip, cases)
        evidence = await self._remembered(tip, merged, demands)
        if faults := judge(demands, evidence):
            # Before the candidate is blamed for what was there before it, the base is tried.
            suspects = {fault.feature for fault in faults if fault.feature} - set(demands.claimed)
            if suspects & set(tip.passing) and (await self.recheck(tip, suspects & set(tip.passing)))[0]:
                return Ruling(faults=faults, base_broken=True)
            if lost_from_suite(demands, evidence):
                # Only what passes on the base both times is demanded. Some tests flake, and some ids vary.
                self._suites.pop(tip.content, None)
                again = set(await self.suite(tip))
                self._suites[tip.content] = [t for t in demands.suite or [] if t in again or not again]
                faults = judge(await self._demands(tip, cases), evidence)
        ruling = Ruling(faults=faults, flakes=evidence.flakes)
        for case in cases if not faults else ():
            ruling.faults += await self.foils.doubts(case, evidence)
            await self.certify(case, evidence, ruling)
        return ruling

    async def recheck(
        self, project: Project, ids: Iterable[str], *, cold: bool = False
    ) -> tuple[list[Fault], Evidence]:
        """Run these features' checks as the commit has them. Nothing is taken from memory."""
        checks = demands_of(project, ids)
        for id in {demand.feature for demand in checks.values()}:
            checks |= {
                path: fresh(project, path, id, project.checks)
                for path in project.edited(id)
                if path in checks
            }
        demands = Demands(checks=checks)
        async with self.bench(project, project.commit, cold=cold) as bench:
            evidence = await bench.gather(demands)
        return judge(demands, evidence), evidence

    async def certify(self, case: Case, evidence: Evidence, ruling: Ruling) -> None:
        """Add to the ruling what can be proved of a case whose checks pass."""
        seen, faults = await self.foils.sight(case)
        ruling.unseen |= faults
        for stake in case.stakes:
            ruling.checks[stake.path] = _check(case, stake, evidence, seen.get(stake.path))

    async def suite(self, project: Project) -> list[str]:
        """The tests of the project's own suite that pass on this commit."""
        if project.content not in self._suites:
            async with self.bench(project, project.commit) as bench:
                evidence = await bench.gather(Demands(checks={}, suite=[]))
            # Unless a repair is due, a base that can't be set up must not pass for one with no green test.
            if evidence.unready is not None and len(project.passing) == len(project.proofs):
                raise MachineFault(
                    f"The base could not be set up for its suite:\n{clip(evidence.unready, 1500)}"
                )
            self._note_suite(project, evidence)
        return self._suites.get(project.content, [])

    @asynccontextmanager
    async def bench(self, tip: Project, commit: str, *, cold: bool = False) -> AsyncIterator[Bench]:
        async with self.sandboxes.open(commit, landed=None if cold else tip.commit) as box:
            yield Bench(box, tip.checks, self.seconds)

    async def _demands(self, tip: Project, cases: Sequence[Case]) -> Demands:
        checks = demands_of(tip, tip.passing)
        for case in cases:
            candidate = Project(self.git, case.claim.candidate)
            for stake in case.stakes:
                known = stake.unchanged and demands_of(case.base, [stake.feature]).get(stake.path)
                checks[stake.path] = known or fresh(candidate, stake.path, stake.feature, tip.checks)
        demands = Demands(
            checks=checks,
            claimed=[case.id for case in cases],
            lint=tip.checks.lint,
            records=[tip.layout.spec, tip.layout.features, tip.layout.progress, *FOLDERS],
        )
        if tip.checks.suite and not tip.checks.suite_nightly:
            demands.suite = await self.suite(tip)
            demands.released = [test for case in cases for test in case.released(demands.suite)]
        return demands

    async def _remembered(self, tip: Project, merged: Project, demands: Demands) -> Evidence:
        """No tree is tested twice for the same demands, unless chance or the machine may be at fault."""
        key = merged.content + hashlib.sha256(demands.model_dump_json().encode()).hexdigest()
        if key in self._evidence:
            return self._evidence[key]
        async with self.bench(tip, merged.commit) as bench:
            evidence = await bench.gather(demands)
        ended = evidence.unready is None and all(run.status is not None for run in evidence.together.values())
        earlier = any(fault.feature not in (None, *demands.claimed) for fault in judge(demands, evidence))
        if ended and not earlier and not lost_from_suite(demands, evidence):
            self._evidence[key] = evidence
            self._note_suite(merged, evidence)
        return evidence

    def _note_suite(self, project: Project, evidence: Evidence) -> None:
        if evidence.suite:
            passed = [test for test, result in evidence.suite.tests.items() if result == "passed"]
            self._suites[project.content] = passed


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
