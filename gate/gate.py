"""The gate: it takes claims and a tree, gathers its own evidence, and rules."""

import hashlib
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager
from functools import partial

from pydantic import BaseModel

from gate.baseline import Baseline, feature_checks, measure, without_suite
from gate.checks import checks_of
from gate.diff_rules import inspect
from gate.environment import GateSandbox, OutOfTime, new_check, required_checks
from gate.errors import MissingEvidence
from gate.fail_first import FailFirst
from gate.judge import Cause, DidNotFail, Evidence, GatePlan, Violation, judge, lost_from_suite
from gate.submission import AffectedCheck, Submission, SubmissionDiff
from gate.testing import TestRun
from repository.cache import BoundedCache
from repository.git import Git
from repository.layout import FOLDERS
from repository.proofs import Amendment, Check, ObservedFailure
from repository.secrets import Secrets
from repository.snapshot import Snapshot
from sandbox.pool import SandboxPool

NEARLY_OUT_OF_TIME = 0.5
"""If the base alone takes this share of `gate_seconds`, a timeout is no sign that a candidate hangs."""


class GateResult(BaseModel):
    faults: list[Violation] = []
    unseen: dict[str, DidNotFail] = {}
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
    def __init__(self, git: Git, sandboxes: SandboxPool, seconds: float, secrets: Secrets) -> None:
        self.git = git
        self.sandboxes = sandboxes
        self.seconds = seconds
        self.secrets = secrets
        self.fail_first = FailFirst(self.bench)
        self.flakes: dict[str, None] = {}
        """The tests that have passed only when tried again, in the order in which they did."""
        self._evidence: BoundedCache[str, Evidence] = BoundedCache()
        self._suites: BoundedCache[str, list[str]] = BoundedCache()
        self._suite_runs: BoundedCache[str, TestRun] = BoundedCache()
        self._base_faults: BoundedCache[str, list[Violation]] = BoundedCache()

    async def examine(self, tip: Snapshot, claims: Sequence[Submission], commit: str) -> GateResult:
        """Rule on `commit`, which is `tip` with these claims' changes."""
        cases, merged = [SubmissionDiff(self.git, claim) for claim in claims], Snapshot.at(self.git, commit)
        if faults := inspect(tip, cases, merged, self.secrets):
            return GateResult(faults=faults)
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
                    return GateResult(faults=faults, base_broken=True)
                demands.order_dependent = found.order_dependent
            if not evidence.timeout and evidence.suite and lost_from_suite(demands, evidence):
                # Only what passes on the base both times is demanded. Some tests flake, and some ids vary.
                self._suites.pop(tip.content, None)
                again = set(await self.suite(tip))
                demands.suite = self._suites[tip.content] = [t for t in demands.suite or [] if t in again]
            faults = await self._with_inherited(tip, judge(demands, evidence), demands)
        ruling = GateResult(faults=faults, flakes=evidence.flakes)
        for case in cases if not faults else ():
            ruling.faults += await self.fail_first.doubts(case, evidence)
            await self.certify(case, evidence, ruling)
        return ruling

    async def recheck(
        self, project: Snapshot, ids: Iterable[str], *, cold: bool = False
    ) -> tuple[list[Violation], Evidence]:
        """Run these features' checks as the commit has them. Nothing is taken from memory."""
        checks = required_checks(project, ids)
        for id in {demand.feature for demand in checks.values()}:
            checks |= {
                path: new_check(project, path, id, checks_of(project))
                for path in project.edited(id)
                if path in checks
            }
        demands = GatePlan(checks=checks)
        evidence = await self.gather(project, demands, cold=cold)
        return judge(demands, evidence), evidence

    async def certify(self, case: SubmissionDiff, evidence: Evidence, ruling: GateResult) -> None:
        """Add to the ruling what can be proved of a case whose checks pass."""
        seen, faults = await self.fail_first.observe_failures(case)
        ruling.unseen |= faults
        for stake in case.affected_checks:
            ruling.checks[stake.path] = _check(case, stake, evidence, seen.get(stake.path))

    async def suite(self, project: Snapshot) -> list[str]:
        """The tests of the project's own suite that pass on this commit, if they are fit to guard it."""
        if project.content not in self._suites:
            baseline, run = await self.measure_baseline(project)
            if baseline.problem:
                raise MissingEvidence(baseline.text())
            self._suites[project.content] = _passed(run)
        return self._suites[project.content]

    async def measure_baseline(self, project: Snapshot) -> tuple[Baseline, TestRun | None]:
        """Run the project's own suite, compare it with last time, and keep the result for people to see."""
        if not checks_of(project).suite:
            baseline = without_suite(project, checks_of(project), feature_checks(project))
            baseline.store(self.git.state)
            return baseline, None
        last = Baseline.load(self.git.state)
        # A fresh clone has no record of last time, but it has the commit that Overnight made then.
        landed = None if last else project.last_landing()
        if landed and landed.content != project.content:
            earlier = await self.gather(landed, GatePlan(checks={}, suite=[]))
            last = self.record_baseline(landed, earlier.suite) if earlier.suite else None
        demands = GatePlan(checks={}, suite=[], known_failures=last.failures if last else [])
        evidence = await self.gather(project, demands)
        if not evidence.suite:
            raise setup_failure(project, evidence.unready or "")
        return self.record_baseline(project, evidence.suite, last), evidence.suite

    def record_baseline(self, project: Snapshot, run: TestRun, last: Baseline | None = None) -> Baseline:
        baseline = measure(
            project, checks_of(project), run, self.seconds, owned=feature_checks(project), last=last
        )
        baseline.causes = list(map(self.secrets.redact, baseline.causes))
        baseline.store(self.git.state)
        return baseline

    def note_landing(self, project: Snapshot) -> None:
        """The suite's run on a tree that has landed is the new baseline."""
        if run := self._suite_runs.pop(project.content, None):
            self.record_baseline(project, run)

    async def require_runners(self, project: Snapshot) -> None:
        """See that checks could be run at all, where no feature's check is there to show it."""
        async with self.bench(project, project.commit) as bench:
            if (output := await bench.prepare(insist=False)) is not None:
                raise setup_failure(project, output)
            for runner in checks_of(project).runners:
                try:
                    caught = await bench.canary(runner)
                except OutOfTime as late:
                    raise MissingEvidence(self._too_slow(), late.output) from None
                if not caught:
                    raise MissingEvidence(
                        f"The runner of {runner.pattern} does not report a failing test as failed, so "
                        "nothing can be proved. `overnight doctor` shows what it prints."
                    )

    async def gather(self, project: Snapshot, demands: GatePlan, *, cold: bool = False) -> Evidence:
        """Test a commit of the branch. A failure to set it up is part of the evidence."""
        for _ in range(2):  # A download can fail once.
            async with self.sandboxes.open(project.commit, landed=None if cold else project.commit) as box:
                evidence = await GateSandbox(box, checks_of(project), self.seconds).gather(demands)
            if evidence.unready is None:
                break
        self.flakes |= dict.fromkeys(evidence.flakes)
        return evidence

    @asynccontextmanager
    async def bench(self, tip: Snapshot, commit: str) -> AsyncIterator[GateSandbox]:
        """If `init.sh` fails here and on the tip too, preparing it raises `MissingEvidence`."""
        async with self.sandboxes.open(commit, landed=tip.commit) as box:
            yield GateSandbox(box, checks_of(tip), self.seconds, partial(self.require_setup, tip))

    async def require_setup(self, tip: Snapshot) -> None:
        """Without the cached environment, which would hide that a package index is down."""
        async with self.sandboxes.open(tip.commit) as box:
            if not (result := await box.setup()).ok:
                raise setup_failure(tip, result.output)

    async def _require_time(self, tip: Snapshot) -> None:
        evidence = await self.gather(tip, await self._demands(tip, []))
        if evidence.timeout or evidence.seconds > NEARLY_OUT_OF_TIME * self.seconds:
            raise MissingEvidence(self._too_slow())

    def _too_slow(self) -> str:
        return (
            f"The tests have outgrown budget.gate_seconds ({self.seconds:g}), so nothing can land. "
            "Raise that setting."
        )

    async def _with_inherited(
        self, tip: Snapshot, faults: list[Violation], demands: GatePlan
    ) -> list[Violation]:
        """Mark the faults that the base has too, such as a person's commit that `lint` rejects."""
        if not any(fault.cause == Cause.RULE for fault in faults):
            return faults
        if tip.content not in self._base_faults:
            on_base = GatePlan(
                checks=required_checks(tip, tip.passing), lint=demands.lint, records=demands.records
            )
            self._base_faults[tip.content] = judge(on_base, await self.gather(tip, on_base))
        known = {fault.text for fault in self._base_faults[tip.content] if fault.cause == Cause.RULE}
        return [
            fault.model_copy(update={"inherited": True, "text": f"{fault.text} The base has this fault too."})
            if fault.text in known
            else fault
            for fault in faults
        ]

    async def _demands(self, tip: Snapshot, cases: Sequence[SubmissionDiff]) -> GatePlan:
        checks = required_checks(tip, tip.passing)
        for case in cases:
            candidate = Snapshot(self.git, case.claim.candidate)
            for stake in case.affected_checks:
                known = stake.unchanged and required_checks(case.base, [stake.feature]).get(stake.path)
                checks[stake.path] = known or new_check(candidate, stake.path, stake.feature, checks_of(tip))
        demands = GatePlan(
            checks=checks,
            claimed=[case.id for case in cases],
            lint=checks_of(tip).lint,
            records=[tip.layout.spec, tip.layout.features, tip.layout.progress, *FOLDERS],
        )
        if checks_of(tip).suite and not checks_of(tip).suite_nightly:
            demands.suite = await self.suite(tip)
            baseline = Baseline.load(self.git.state)
            demands.known_failures = baseline.failures if baseline else []
            demands.released = [test for case in cases for test in case.released(demands.suite)]
        return demands

    async def _remembered(self, tip: Snapshot, merged: Snapshot, demands: GatePlan) -> Evidence:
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


def setup_failure(project: Snapshot, output: str) -> MissingEvidence:
    return MissingEvidence(
        f"{project.layout.setup} or a service fails on the branch as it stands, so nothing can be tested. "
        "If a package index is down, the next run carries on. Otherwise mend what it printed, and commit:",
        output,
    )


def _passed(run: TestRun | None) -> list[str]:
    return [test for test, result in run.tests.items() if result == "passed"] if run else []


def _check(
    case: SubmissionDiff, stake: AffectedCheck, evidence: Evidence, seen: ObservedFailure | None
) -> Check:
    if stake.before and stake.unchanged:
        return stake.before
    amendments = list(stake.before.amendments if stake.before else [])
    if reason := case.claim.amendments.get(stake.path):
        amendments.append(Amendment(by=case.id, reason=reason))
    elif stake.before:
        amendments.append(Amendment(by="a person", reason="Edited outside a session."))
    tests = sorted(evidence.alone[stake.path].tests)
    return Check(blob=stake.entry.id, tests=tests, seen_to_fail=seen, amendments=amendments)
