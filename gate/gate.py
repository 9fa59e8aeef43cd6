"""The gate: it takes submissions and a commit, gathers its own evidence, and decides whether they pass.

`Gate.examine` is the whole procedure. The rules that it applies are listed in rules/registry.py.
"""

import hashlib
import threading
from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from functools import partial

from cachetools import LRUCache
from pydantic import BaseModel

from gate.baseline import Baseline, feature_checks, measure, without_suite
from gate.checks import checks_of
from gate.environment import GateSandbox, OutOfTime
from gate.evidence import Cause, DidNotFail, Evidence, GatePlan, MissingEvidence, Violation
from gate.fail_first import FailFirst
from gate.rules.canary import catches_canary
from gate.rules.registry import Rules
from gate.rules.required_checks import new_check, proved_checks
from gate.rules.suite import lost_from_suite
from gate.submission import AffectedCheck, Submission, SubmissionDiff
from gate.testing import TestRun
from repository.git import Git
from repository.proofs import Amendment, Check, ObservedFailure
from repository.secrets import Secrets
from repository.snapshot import Snapshot
from repository.threads import in_thread
from sandbox.pool import SandboxPool

NEARLY_OUT_OF_TIME = 0.5
"""If the base alone takes this share of `gate_seconds`, a timeout is no sign that a candidate hangs."""
SETUP_TRIES = 2
"""A download in `init.sh` can fail once by chance."""


class GateResult(BaseModel):
    violations: list[Violation] = []
    did_not_fail: dict[str, DidNotFail] = {}
    """The checks that had to fail without their feature and did not. It is empty until the tests pass."""
    base_broken: bool = False
    """What fails does so without the candidate too."""
    checks: dict[str, Check] = {}
    """If the result is green, what the proofs have to say of each affected check."""
    flakes: list[str] = []

    @property
    def green(self) -> bool:
        return not (self.violations or self.did_not_fail)


class Gate:
    def __init__(self, git: Git, sandboxes: SandboxPool, seconds: float, secrets: Secrets) -> None:
        self.git = git
        self.sandboxes = sandboxes
        self.seconds = seconds
        self.secrets = secrets
        self.rules = Rules()
        self.fail_first = FailFirst(self.open_sandbox)
        self.flakes: dict[str, None] = {}
        """The tests that have passed only when tried again, in the order in which they did."""
        # These are keyed by `Snapshot.content`, so that no tree is tested twice.
        self._evidence: LRUCache[tuple[str, str], Evidence] = LRUCache(maxsize=64)
        self._passing_in_suite: LRUCache[str, list[str]] = LRUCache(maxsize=64)
        self._base_violations: LRUCache[str, list[Violation]] = LRUCache(maxsize=64)
        self._suite_runs: LRUCache[str, TestRun] = LRUCache(maxsize=64)
        self._suite_runs_lock = threading.Lock()
        """`note_landing` is called in a thread."""

    async def examine(self, tip: Snapshot, submissions: Sequence[Submission], commit: str) -> GateResult:
        """Decide on `commit`, which is `tip` with these submissions' changes."""
        await in_thread(tip.preload)
        diffs = [await SubmissionDiff.load(self.git, submission) for submission in submissions]
        merged = Snapshot.at(self.git, commit)

        # 1. The diff breaks no rule.
        if violations := await in_thread(self.rules.inspect, tip, diffs, merged, self.secrets):
            return GateResult(violations=violations)

        # 2. In a clean checkout, the checks, the canary, the project's suite and its linters do as they must.
        plan = await self._plan(tip, diffs)
        evidence = await self._test_candidate(tip, await in_thread(merged.preload), plan)
        result = await self.assign_blame(tip, plan, evidence)
        if not result.green:
            return result

        for diff in diffs:
            # 3. The tests were not made to pass by weakening them.
            for rule in self.rules.comparisons:
                result.violations += await rule.compare(diff, evidence, self.fail_first)
            # 4. Each new or amended check fails without its feature.
            await self.certify(diff, evidence, result)
        return result

    # The steps of an examination, in order.

    async def _plan(self, tip: Snapshot, diffs: Sequence[SubmissionDiff]) -> GatePlan:
        """What has to pass: every earlier check, the submitted ones, and what passes in the suite now."""
        settings = checks_of(tip)
        checks = proved_checks(tip, tip.passing)
        for diff in diffs:
            for check in diff.affected_checks:
                if check.unchanged:
                    checks[check.path] = proved_checks(diff.base, [check.feature])[check.path]
                else:
                    checks[check.path] = new_check(check.path, diff.text(check.path), check.feature, settings)
        submitted = [diff.id for diff in diffs]
        plan = GatePlan(checks=checks, submitted=submitted, tests_only=False, layout=tip.layout)
        if settings.suite and not settings.suite_nightly:
            plan.suite = await self.suite(tip)
            baseline = Baseline.load(self.git.state)
            plan.known_failures = baseline.failures if baseline else []
            for diff in diffs:
                plan.released += await in_thread(diff.released, plan.suite)
        return plan

    async def _test_candidate(self, tip: Snapshot, merged: Snapshot, plan: GatePlan) -> Evidence:
        """The evidence is cached, unless chance or the machine may be to blame for what it shows."""
        planned = hashlib.sha256(plan.model_dump_json(exclude={"known_failures"}).encode()).hexdigest()
        key = merged.content, planned
        if key in self._evidence:
            return self._evidence[key]
        evidence = await self._run_rules(partial(self.open_sandbox, tip, merged.commit), plan)
        if _tests_pass(self.rules.judge(plan, evidence)):
            self._evidence[key] = evidence
            if evidence.suite:
                self._passing_in_suite[merged.content] = evidence.suite.with_status("passed")
                with self._suite_runs_lock:
                    self._suite_runs[merged.content] = evidence.suite
        return evidence

    async def assign_blame(self, tip: Snapshot, plan: GatePlan, evidence: Evidence) -> GateResult:
        """Judge a candidate's evidence. Before it is blamed for what may be older, the base is tried."""
        violations = self.rules.judge(plan, evidence)
        if not violations:
            return GateResult(flakes=evidence.flakes)
        if evidence.timeout:
            await self._require_time(tip)

        if regressed := {each.feature for each in violations if each.feature and each.feature in tip.passing}:
            ids = tip.passing if evidence.checks.order_dependent else regressed
            base_violations, on_base = await self.recheck(tip, ids)
            if on_base.checks.renamed or not _tests_pass(base_violations):
                return GateResult(violations=violations, base_broken=True)
            plan.order_dependent = on_base.checks.order_dependent

        if not evidence.timeout and evidence.suite and lost_from_suite(plan, evidence.suite):
            # Some tests flake, and some ids vary, so only what passes on the base both times is required.
            self._passing_in_suite.pop(tip.content, None)
            again = set(await self.suite(tip))
            plan.suite = [test for test in plan.suite or [] if test in again]
            self._passing_in_suite[tip.content] = plan.suite

        violations = await self._mark_inherited(tip, self.rules.judge(plan, evidence))
        return GateResult(violations=violations, flakes=evidence.flakes)

    async def _require_time(self, tip: Snapshot) -> None:
        evidence = await self.gather(tip, await self._plan(tip, []))
        if evidence.timeout or evidence.seconds > NEARLY_OUT_OF_TIME * self.seconds:
            raise self._too_slow()

    async def _mark_inherited(self, tip: Snapshot, violations: list[Violation]) -> list[Violation]:
        """Mark the violations that the base has too, as when `lint` rejects a person's commit."""
        if not any(violation.cause == Cause.RULE for violation in violations):
            return violations
        if tip.content not in self._base_violations:
            plan = GatePlan(checks=proved_checks(tip, tip.passing), tests_only=False, layout=tip.layout)
            self._base_violations[tip.content] = self.rules.judge(plan, await self.gather(tip, plan))
        on_base = {each.text for each in self._base_violations[tip.content] if each.cause == Cause.RULE}
        return [_inherited(violation) if violation.text in on_base else violation for violation in violations]

    async def certify(self, diff: SubmissionDiff, evidence: Evidence, result: GateResult) -> None:
        """See the submission's passing checks fail without their feature, and add them to the result."""
        failures, did_not_fail = await self.fail_first.observe_failures(diff)
        result.did_not_fail |= did_not_fail
        for check in diff.affected_checks:
            result.checks[check.path] = _proof_entry(diff, check, evidence, failures.get(check.path))

    # Testing a commit that is already on the branch.

    async def recheck(
        self, snapshot: Snapshot, ids: Iterable[str], *, cold: bool = False
    ) -> tuple[list[Violation], Evidence]:
        """Run these features' checks as the commit has them, whatever evidence is cached."""
        await in_thread(snapshot.preload)
        checks = proved_checks(snapshot, ids)
        for id in {check.feature for check in checks.values()}:
            for path in snapshot.edited(id):
                if path in checks:
                    checks[path] = new_check(path, snapshot.text(path), id, checks_of(snapshot))
        plan = GatePlan(checks=checks)
        evidence = await self.gather(snapshot, plan, cold=cold)
        return self.rules.judge(plan, evidence), evidence

    async def gather(self, snapshot: Snapshot, plan: GatePlan, *, cold: bool = False) -> Evidence:
        """A failure to set the commit up is part of the evidence. `cold` uses no cached dependencies."""

        @asynccontextmanager
        async def open_sandbox() -> AsyncIterator[GateSandbox]:
            landed = None if cold else snapshot.commit
            async with self.sandboxes.open(snapshot.commit, landed=landed) as sandbox:
                yield GateSandbox(sandbox, checks_of(snapshot), self.seconds)

        return await self._run_rules(open_sandbox, plan)

    async def require_runners(self, snapshot: Snapshot) -> None:
        """Raise `MissingEvidence` unless each runner works. It is for a branch that has no check yet."""
        async with self.open_sandbox(snapshot, snapshot.commit) as sandbox:
            if (output := await sandbox.prepare(require_services=False)) is not None:
                raise await in_thread(setup_failure, snapshot, output)
            for runner in checks_of(snapshot).runners:
                try:
                    caught = await catches_canary(sandbox, runner)
                except OutOfTime as error:
                    raise self._too_slow(error.output) from None
                if not caught:
                    raise MissingEvidence(
                        f"The runner of {runner.pattern} does not report a failing test as failed, so "
                        "nothing can be proved. `overnight doctor` shows what it prints."
                    )

    async def require_setup(self, tip: Snapshot) -> None:
        """Raise `MissingEvidence` if `init.sh` fails. No cache is used, as it would hide an outage."""
        async with self.sandboxes.open(tip.commit) as sandbox:
            result = await sandbox.setup()
        if not result.ok:
            raise await in_thread(setup_failure, tip, result.output)

    # The baseline of the project's own suite.

    async def suite(self, snapshot: Snapshot) -> list[str]:
        """The tests of the suite that pass on this commit. Raises if they are not fit to guard it."""
        await in_thread(snapshot.preload)
        if snapshot.content not in self._passing_in_suite:
            baseline, run = await self.measure_baseline(snapshot)
            if baseline.problem:
                raise MissingEvidence(baseline.text())
            self._passing_in_suite[snapshot.content] = run.with_status("passed") if run else []
        return self._passing_in_suite[snapshot.content]

    async def measure_baseline(self, snapshot: Snapshot) -> tuple[Baseline, TestRun | None]:
        """Run the suite, compare it with last time, and store the result for people to see."""
        await in_thread(snapshot.preload)
        if not checks_of(snapshot).suite:
            baseline = without_suite(snapshot, checks_of(snapshot), feature_checks(snapshot))
            baseline.store(self.git.state)
            return baseline, None
        last = Baseline.load(self.git.state) or await self._baseline_of_last_landing(snapshot)
        plan = GatePlan(checks={}, suite=[], known_failures=last.failures if last else [])
        evidence = await self.gather(snapshot, plan)
        if not evidence.suite:
            raise setup_failure(snapshot, evidence.setup_error or "")
        return await in_thread(self._record_baseline, snapshot, evidence.suite, last), evidence.suite

    async def _baseline_of_last_landing(self, snapshot: Snapshot) -> Baseline | None:
        """A fresh clone has no stored baseline, but it has the last commit that Overnight tested."""
        landed = await in_thread(snapshot.last_landing)
        if landed is None:
            return None
        await in_thread(landed.preload)
        if landed.content == snapshot.content:
            return None
        evidence = await self.gather(landed, GatePlan(checks={}, suite=[]))
        return await in_thread(self._record_baseline, landed, evidence.suite) if evidence.suite else None

    def note_landing(self, snapshot: Snapshot) -> None:
        """Store the suite's results on this landed tree as the baseline. Call it in a thread."""
        content = snapshot.content
        with self._suite_runs_lock:
            run = self._suite_runs.pop(content, None)
        if run:
            self._record_baseline(snapshot, run)

    def _record_baseline(self, snapshot: Snapshot, run: TestRun, last: Baseline | None = None) -> Baseline:
        owned = feature_checks(snapshot)
        baseline = measure(snapshot, checks_of(snapshot), run, self.seconds, owned=owned, last=last)
        baseline.causes = list(map(self.secrets.redact, baseline.causes))
        baseline.store(self.git.state)
        return baseline

    # Sandboxes.

    @asynccontextmanager
    async def open_sandbox(self, tip: Snapshot, commit: str) -> AsyncIterator[GateSandbox]:
        """Open a clean checkout of `commit`, with the settings and cached dependencies of `tip`.

        If `init.sh` fails there and on the tip too, preparing it raises `MissingEvidence`.
        """
        async with self.sandboxes.open(commit, landed=tip.commit) as sandbox:
            yield GateSandbox(sandbox, checks_of(tip), self.seconds, partial(self.require_setup, tip))

    async def _run_rules(
        self, open_sandbox: Callable[[], AbstractAsyncContextManager[GateSandbox]], plan: GatePlan
    ) -> Evidence:
        for _ in range(SETUP_TRIES):
            async with open_sandbox() as sandbox:
                evidence = await self.rules.run(sandbox, plan)
            if evidence.setup_error is None:
                break
        self.flakes |= dict.fromkeys(evidence.flakes)
        return evidence

    def _too_slow(self, output: str = "") -> MissingEvidence:
        return MissingEvidence(
            f"The tests have outgrown budget.gate_seconds ({self.seconds:g}), so nothing can land. "
            "Raise that setting.",
            output,
        )


def setup_failure(snapshot: Snapshot, output: str) -> MissingEvidence:
    return MissingEvidence(
        f"{snapshot.layout.setup} or a service fails on the branch as it stands, so nothing can be tested. "
        "If a package index is down, the next run carries on. Otherwise mend what it printed, and commit:",
        output,
    )


def _tests_pass(violations: Iterable[Violation]) -> bool:
    """Whether the tests ran and passed, even if some other rule was broken."""
    return all(violation.cause == Cause.RULE for violation in violations)


def _inherited(violation: Violation) -> Violation:
    text = f"{violation.text} The base has this fault too."
    return violation.model_copy(update={"inherited": True, "text": text})


def _proof_entry(
    diff: SubmissionDiff, check: AffectedCheck, evidence: Evidence, failure: ObservedFailure | None
) -> Check:
    if check.before and check.unchanged:
        return check.before
    amendments = list(check.before.amendments) if check.before else []
    if reason := diff.submission.amendments.get(check.path):
        amendments.append(Amendment(by=diff.id, reason=reason))
    elif check.before:
        amendments.append(Amendment(by="a person", reason="Edited outside a session."))
    tests = sorted(evidence.checks.alone[check.path].tests)
    return Check(blob=check.entry.id, tests=tests, seen_to_fail=failure, amendments=amendments)
