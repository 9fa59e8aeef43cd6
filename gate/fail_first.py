"""Seeing checks fail: running them, with the candidate's fixtures, on a product that lacks their feature.

The commit with that product is called the control.
"""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager

from cachetools import LRUCache

from gate.additions import rewritten_source
from gate.checks import checks_of
from gate.environment import GateSandbox
from gate.evidence import Cause, DidNotFail, Violation
from gate.runners.registry import asserts_nothing
from gate.submission import ON_BASE, ON_EARLIER_COMMIT, AffectedCheck, SubmissionDiff
from gate.testing import TestRun
from repository.errors import InfrastructureError
from repository.git import TreeEntry, decode
from repository.proofs import Control, ObservedFailure
from repository.snapshot import Snapshot
from repository.text import clip
from repository.threads import in_thread

OpenSandbox = Callable[[Snapshot, str], AbstractAsyncContextManager[GateSandbox]]


class FailFirst:
    def __init__(self, open_sandbox: OpenSandbox) -> None:
        self.open_sandbox = open_sandbox
        self._runs: LRUCache[tuple[Hashable, str], TestRun] = LRUCache(maxsize=64)

    async def observe_failures(
        self, diff: SubmissionDiff
    ) -> tuple[dict[str, ObservedFailure], dict[str, DidNotFail]]:
        """The checks that were seen to fail, and those that had to and were not."""
        return await in_thread(_judge_runs, diff, await self.runs(diff))

    async def runs(self, diff: SubmissionDiff) -> dict[str, tuple[Control, TestRun]]:
        """How each new or changed check does without its feature."""
        runs = {}
        for (commit, control), paths in (await in_thread(_checks_by_control, diff)).items():
            for path, run in (await self.run_on(diff, commit, paths)).items():
                runs[path] = control, run
        return runs

    async def run_on(self, diff: SubmissionDiff, control: str, paths: list[str]) -> dict[str, TestRun]:
        """Run each of these checks alone, as the candidate has it, on the product of another commit."""
        tests = await in_thread(diff.tests_since, control, paths)
        key = control, frozenset(tests.items())
        if all((key, path) in self._runs for path in paths):
            return {path: self._runs[key, path] for path in paths}
        commit = await in_thread(_commit_with_tests, diff, control, tests)
        runs = {}
        async with self.open_sandbox(diff.base, commit) as sandbox:
            # A service may be part of the very feature that is missing.
            setup_error = await sandbox.prepare(require_services=False)
            for path in paths:
                runner = checks_of(diff.base).runner_for(path)
                if runner and setup_error is None:
                    runs[path] = self._runs[key, path] = await sandbox.test(runner, [path])
                else:
                    runs[path] = TestRun(status=1, output=setup_error or "")
        return runs

    async def withdrawn(
        self, diff: SubmissionDiff, violations: Sequence[Violation], never_failed: Collection[str]
    ) -> list[str]:
        """The earlier features whose amended checks were deleted, skipped, emptied or inverted."""
        await in_thread(diff.preload)
        failing = {violation.feature for violation in violations}
        features = []
        for path in diff.amended:
            id = diff.base.owners.get(path, diff.id)
            if id == diff.id:
                continue
            if not diff.entry(path) or asserts_nothing(path, diff.text(path)):
                features.append(id)
            elif path in never_failed:
                if await self._is_inverted(diff, path):
                    features.append(id)
            elif id in failing and await self._is_skipped(diff, path):
                features.append(id)
        return list(dict.fromkeys(features))

    async def _is_inverted(self, diff: SubmissionDiff, path: str) -> bool:
        """An inverted check passes without its feature and fails with it. A weak one passes both times."""
        _, without_feature = (await self.runs(diff)).get(path, (None, None))
        if without_feature and not without_feature.green:
            return False
        on_base = await self.run_on(diff, diff.submission.base, [path])
        return why_not_failed(on_base[path]) is None

    async def _is_skipped(self, diff: SubmissionDiff, path: str) -> bool:
        runner = checks_of(diff.base).runner_for(path)
        if not runner:
            return False
        async with self.open_sandbox(diff.base, diff.submission.candidate) as sandbox:
            await prepare_again(sandbox)
            run = await sandbox.test(runner, [path])
        return run.reported and not run.failed_to_load and set(run.tests.values()) <= {"skipped"}


async def prepare_again(sandbox: GateSandbox) -> None:
    """Prepare a tree that has been set up before, so that a failure is the machine's."""
    if (output := await sandbox.prepare()) is not None:
        raise InfrastructureError(
            f"A sandbox could not be set up to run the earlier tests:\n{clip(output, 1500)}"
        )


def why_not_failed(run: TestRun) -> str | None:
    """Why this run on a tree without the feature is no proof that the check can fail. None if it is one."""
    if run.status is None:
        return "it timed out, and a timeout is not a failure. Make it fail quickly"
    if run.status and run.has_failure:
        return None
    if not run.reported:
        return (
            "the tree could not be set up, or the runner wrote no report. If a shared fixture file imports "
            "code that doesn't exist there, import it inside the fixture"
        )
    if "passed" not in run.tests.values():
        return "no test in it ran. Skipped and missing tests prove nothing"
    return "it passes there"


def _checks_by_control(diff: SubmissionDiff) -> dict[tuple[str, Control], list[str]]:
    is_chore = diff.submission.feature.kind == "chore"
    paths: dict[tuple[str, Control], list[str]] = {}
    for check in diff.preload().affected_checks:
        wanted = check.must_fail or (check.before is None and not is_chore)
        if wanted and (control := diff.control(check)):
            paths.setdefault(control, []).append(check.path)
    return paths


def _commit_with_tests(diff: SubmissionDiff, control: str, tests: Mapping[str, TreeEntry | None]) -> str:
    submission = diff.submission
    if control == submission.base and tests == diff.changes:
        return submission.candidate
    tree = diff.git.edit(control, tests)
    return diff.git.commit(tree, [submission.base], "The checks without their feature")


def _judge_runs(
    diff: SubmissionDiff, runs: Mapping[str, tuple[Control, TestRun]]
) -> tuple[dict[str, ObservedFailure], dict[str, DidNotFail]]:
    seen, violations = {}, {}
    for check in diff.affected_checks:
        control, run = runs.get(check.path, (None, None))
        if control and run and why_not_failed(run) is None:
            seen[check.path] = ObservedFailure(on=control, failed=run.with_status("failed"))
        elif not check.must_fail:
            continue
        elif earlier := _earlier_failure(diff, check, run):
            seen[check.path] = earlier
        elif control and run:
            violations[check.path] = _did_not_fail(diff, check.path, control, run)
        else:
            text = f"{check.path} has to be seen to fail, and the history before its feature is gone."
            violations[check.path] = DidNotFail(text=text)
    return seen, violations


def _did_not_fail(diff: SubmissionDiff, path: str, control: Control, run: TestRun) -> DidNotFail:
    if run.green:
        # A check that passes before its feature landed tests something else, whatever is broken for it.
        breakable = control != ON_EARLIER_COMMIT or diff.commit_before_feature(path) is None
    else:
        breakable = control != ON_BASE
    return DidNotFail(
        text=f"{path} did not fail on {control}: {why_not_failed(run)}.",
        output="" if run.green else run.output,
        breakable=breakable,
        cause=Cause.TIMEOUT if run.status is None else Cause.RULE,
    )


def _earlier_failure(
    diff: SubmissionDiff, check: AffectedCheck, run: TestRun | None
) -> ObservedFailure | None:
    """The failure in the check's proof, which still counts if a person only extended or reformatted it.

    A run on the commit before the feature overrules it, but only if that run gave a result. After a squash
    merge, that commit may be from before `init`, and have no runner.
    """
    if not check.before or check.unchanged or check.path in diff.changes:
        return None
    if run and run.reported and diff.commit_before_feature(check.path):
        return None
    [old] = diff.git.blobs([check.before.blob])
    if old is None or rewritten_source(check.path, decode(old), diff.text(check.path)):
        return None
    return check.before.seen_to_fail
