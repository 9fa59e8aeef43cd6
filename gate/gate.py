"""The gate: it takes claims and a tree, gathers its own evidence, and rules."""

import hashlib
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from pydantic import BaseModel

from gate.baseline import Baseline, feature_checks, measure, without_suite
from gate.claim import Case, Claim, Stake
from gate.errors import MissingEvidence
from gate.evidence import Bench, OutOfTime, demands_of, fresh
from gate.foils import Foils
from gate.inspection import inspect
from gate.judge import Cause, Demands, Evidence, Fault, Unseen, judge, lost_from_suite
from gate.layout import FOLDERS
from gate.project import Project
from gate.proofs import Amendment, Check, Sighting
from gate.secrets import Secrets
from gate.testing import TestRun
from sandbox.git import Git
from sandbox.memory import Memory
from sandbox.pool import Sandboxes

NEARLY_OUT_OF_TIME = 0.5
"""If the base alone takes this share of `gate_seconds`, a timeout is no sign that a candidate hangs."""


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
        self.flakes: dict[str, None] = {}
        """The tests that have passed only when tried again, in the order in which they did."""
        self._evidence: Memory[str, Evidence] = Memory()
        self._suites: Memory[str, list[str]] = Memory()
        self._suite_runs: Memory[str, TestRun] = Memory()
        self._base_faults: Memory[str, list[Fault]] = Memory()

    async def examine(self, tip: Project, claims: Sequence[Claim], commit: str) -> Ruling:
        """Rule on `commit`, which is `tip` with these claims' changes."""
        cases, merged = [Case(self.git, claim) for claim in claims], Project.at(self.git, commit)
        if faults := inspect(tip, cases, merged, self.secrets):
            return Ruling(faults=faults)
        demands = await self._demands(tip, cases)
        evidence = await self._remembered(tip, merged, demands)
        # Before the candidate is blamed for what may have been there before it, the base is tried.
        if faults := judge(demands, evidence):
            if evidence.timeout:
                await self._require_time(tip)
            if suspects := {f.feature for f in faults if f.feature and f.feature in tip.passing}:
                on_base, found = await self.recheck(
                    tip, tip.passing if evidence.order_dependent else suspects
                )
                if found.renamed or any(fault.cause != Cause.RULE for fault in on_base):
                    return Ruling(faults=faults, base_broken=True)
                demands.order_dependent = found.order_dependent
            if not evidence.timeout and evidence.suite and lost_from_suite(demands, evidence):
                # Only what passes on the base both times is demanded. Some tests flake, and some ids vary.
                self._suites.pop(tip.content, None)
                again = set(await self.suite(tip))
                demands.suite = self._suites[tip.content] = [t for t in demands.suite or [] if t in again]
            faults = await self._with_inherited(tip, judge(demands, evidence), demands)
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
        evidence = await self.gather(project, demands, cold=cold)
        return judge(demands, evidence), evidence

    async def certify(self, case: Case, evidence: Evidence, ruling: Ruling) -> None:
        """Add to the ruling what can be proved of a case whose checks pass."""
        seen, faults = await self.foils.sight(case)
        ruling.unseen |= faults
        for stake in case.stakes:
            ruling.checks[stake.path] = _check(case, stake, evidence, seen.get(stake.path))

    async def suite(self, project: Project) -> list[str]:
        """The tests of the project's own suite that pass on this commit, if they are fit to guard it."""
        if project.content not in self._suites:
            baseline, run = await self.measure_baseline(project)
            if baseline.problem:
                raise MissingEvidence(baseline.text())
            self._suites[project.content] = _passed(run)
        return self._suites[project.content]

    async def measure_baseline(self, project: Project) -> tuple[Baseline, TestRun | None]:
        """Run the project's own suite, compare it with last time, and keep the result for people to see."""
        if not project.checks.suite:
            baseline = without_suite(project, project.checks, feature_checks(project))
            baseline.store(self.git.state)
            return baseline, None
        last = Baseline.load(self.git.state)
        # A fresh clone has no record of last time, but it has the commit that Overnight made then.
        landed = None if last else project.last_landing()
        if landed and landed.content != project.content:
            earlier = await self.gather(landed, Demands(checks={}, suite=[]))
            last = self.record_baseline(landed, earlier.suite) if earlier.suite else None
        demands = Demands(checks={}, suite=[], known_failures=last.failures if last else [])
        evidence = await self.gather(project, demands)
        if not evidence.suite:
            raise setup_failure(project, evidence.unready or "")
        return self.record_baseline(project, evidence.suite, last), evidence.suite

    def record_baseline(self, project: Project, run: TestRun, last: Baseline | None = None) -> Baseline:
        baseline = measure(
            project, project.checks, run, self.seconds, owned=feature_checks(project), last=last
        )
        baseline.causes = list(map(self.secrets.redact, baseline.causes))
        baseline.store(self.git.state)
        return baseline

    def note_landing(self, project: Project) -> None:
        """The suite's run on a tree that has landed is the new baseline."""
        if run := self._suite_runs.pop(project.content, None):
            self.record_baseline(project, run)

    async def require_runners(self, project: Project) -> None:
        """See that checks could be run at all, where no feature's check is there to show it."""
        async with self.bench(project, project.commit) as bench:
            if (output := await bench.prepare(insist=False)) is not None:
                raise setup_failure(project, output)
            for runner in project.checks.runners:
                try:
                    caught = await bench.canary(runner)
                except OutOfTime as late:
                    raise MissingEvidence(self._too_slow(), late.output) from None
                if not caught:
                    raise MissingEvidence(
                        f"The runner of {runner.pattern} does not report a failing test as failed, so "
                        "nothing can be proved. `overnight doctor` shows what it prints."
                    )

    async def gather(self, project: Project, demands: Demands, *, cold: bool = False) -> Evidence:
        """Test a commit of the branch. A failure to set it up is part of the evidence."""
        for _ in range(2):  # A download can fail once.
            async with self.sandboxes.open(project.commit, landed=None if cold else project.commit) as box:
                evidence = await Bench(box, project.checks, self.seconds).gather(demands)
            if evidence.unready is None:
                break
        self.flakes |= dict.fromkeys(evidence.flakes)
        return evidence

    @asynccontextmanager
    async def bench(self, tip: Project, commit: str) -> AsyncIterator[Bench]:
        """If `init.sh` fails here and on the tip too, preparing it raises `MissingEvidence`."""
        async with self.sandboxes.open(commit, landed=tip.commit) as box:
            yield Bench(box, tip.checks, self.seconds, partial(self.require_setup, tip))

    async def require_setup(self, tip: Project) -> None:
        """Without the cached environment, which would hide that a package index is down."""
        async with self.sandboxes.open(tip.commit) as box:
            if not (result := await box.setup()).ok:
                raise setup_failure(tip, result.output)

    async def _require_time(self, tip: Project) -> None:
        evidence = await self.gather(tip, await self._demands(tip, []))
        if evidence.timeout or evidence.seconds > NEARLY_OUT_OF_TIME * self.seconds:
            raise MissingEvidence(self._too_slow())

    def _too_slow(self) -> str:
        return (
            f"The tests have outgrown budget.gate_seconds ({self.seconds:g}), so nothing can land. "
            "Raise that setting."
        )

    async def _with_inherited(self, tip: Project, faults: list[Fault], demands: Demands) -> list[Fault]:
        """Mark the faults that the base has too, such as a person's commit that `lint` rejects."""
        if not any(fault.cause == Cause.RULE for fault in faults):
            return faults
        if tip.content not in self._base_faults:
            on_base = Demands(checks=demands_of(tip, tip.passing), lint=demands.lint, records=demands.records)
            self._base_faults[tip.content] = judge(on_base, await self.gather(tip, on_base))
        known = {fault.text for fault in self._base_faults[tip.content] if fault.cause == Cause.RULE}
        return [
            fault.model_copy(update={"inherited": True, "text": f"{fault.text} The base has this fault too."})
            if fault.text in known
            else fault
            for fault in faults
        ]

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
            baseline = Baseline.load(self.git.state)
            demands.known_failures = baseline.failures if baseline else []
            demands.released = [test for case in cases for test in case.released(demands.suite)]
        return demands

    async def _remembered(self, tip: Project, merged: Project, demands: Demands) -> Evidence:
        """No tree is tested twice for the same demands, unless chance or the machine may be at fault."""
        key = (
            merged.content
            + hashlib.sha256(demands.model_dump_json(exclude={"known_failures"}).encode()).hexdigest()
        )
        if key in self._evidence:
            return self._evidence[key]
        for _ in range(2):  # A download can fail once.
            async with self.bench(tip, merged.commit) as bench:
                evidence = await bench.gather(demands)
            if evidence.unready is None:
                break
        self.flakes |= dict.fromkeys(evidence.flakes)
        ended = evidence.unready is None and not evidence.timeout
        if ended and not any(fault.cause != Cause.RULE for fault in judge(demands, evidence)):
            self._evidence[key] = evidence
            if evidence.suite:
                self._suites[merged.content] = _passed(evidence.suite)
                self._suite_runs[merged.content] = evidence.suite
        return evidence


def setup_failure(project: Project, output: str) -> MissingEvidence:
    return MissingEvidence(
        f"{project.layout.setup} or a service fails on the branch as it stands, so nothing can be tested. "
        "If a package index is down, the next run carries on. Otherwise mend what it printed, and commit:",
        output,
    )


def _passed(run: TestRun | None) -> list[str]:
    return [test for test, result in run.tests.items() if result == "passed"] if run else []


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
