"""Seeing checks fail: running them, with the candidate's fixtures, on a product that lacks their feature."""

import re
from collections.abc import Collection, Hashable, Iterator, Sequence
from pathlib import PurePosixPath

from gate.additions import rewritten_source
from gate.checks import checks_of
from gate.judge import Cause, DidNotFail, Evidence, Violation, not_passed, why_not_failed
from gate.old_tests import OldTests, OpenBench, finished, prepared, suspects
from gate.rewrites import rewrite_faults
from gate.source import asserts_nothing
from gate.submission import AffectedCheck, SubmissionDiff
from gate.testfiles import FileKind, kind_of
from gate.testing import TestRun
from repository.cache import BoundedCache
from repository.git import decode
from repository.proofs import Control, ObservedFailure
from repository.text import few


class FailFirst:
    def __init__(self, bench: OpenBench) -> None:
        self.bench = bench
        self.old_tests = OldTests(bench)
        self._runs: BoundedCache[tuple[Hashable, str], TestRun] = BoundedCache()

    async def runs(self, case: SubmissionDiff) -> dict[str, tuple[Control, TestRun]]:
        """How each new or changed check does without its feature."""
        new = case.claim.feature.kind != "chore"
        fail_first = {
            s.path: case.foil(s) for s in case.affected_checks if s.must_fail or (new and not s.before)
        }
        runs: dict[str, tuple[Control, TestRun]] = {}
        for commit, name in dict.fromkeys(filter(None, fail_first.values())):
            paths = [path for path in fail_first if fail_first[path] == (commit, name)]
            runs |= {path: (name, run) for path, run in (await self._try(case, commit, paths)).items()}
        return runs

    async def observe_failures(
        self, case: SubmissionDiff
    ) -> tuple[dict[str, ObservedFailure], dict[str, DidNotFail]]:
        """The checks that were seen to fail, and those that had to and were not."""
        gone = "{} has to be seen to fail, and the history before its feature is gone."
        seen, faults = (
            {},
            {s.path: DidNotFail(text=gone.format(s.path)) for s in case.affected_checks if s.must_fail},
        )
        for path, (foil, run) in (await self.runs(case)).items():
            if not (why := why_not_failed(run)):
                seen[path] = ObservedFailure(
                    on=foil, failed=[id for id in run.tests if run.tests[id] == "failed"]
                )
                faults.pop(path, None)
            elif path in faults:
                text, output = f"{path} did not fail on {foil}: {why}.", "" if run.green else run.output
                # One that passes before its feature landed tests something else, whatever is broken for it.
                settled = foil == "the commit before the feature landed" and case.predates(path)
                breakable = not settled if run.green else foil != "the base"
                cause = Cause.TIMEOUT if run.status is None else Cause.RULE
                faults[path] = DidNotFail(text=text, output=output, breakable=breakable, cause=cause)
        for stake in case.affected_checks:
            if stake.path in faults and (earlier := _sighting_that_still_holds(case, stake)):
                seen[stake.path] = earlier
                del faults[stake.path]
        return seen, faults

    async def doubts(self, case: SubmissionDiff, evidence: Evidence) -> list[Violation]:
        """What is wrong with the way in which the checks came to pass. It also sets `Claim.affected`."""
        faults = [*_vanished(await self.runs(case), evidence), *rewrite_faults(case)]
        amended = [path for path in case.test_files if path in case.amended]
        rest = [path for path in case.test_files if path not in amended and path not in case.unfrozen]
        failing = await self.old_tests.failures(case, rest, evidence.suite)
        changed = failing.checks
        if amended and not changed:
            changed = (await self.old_tests.failures(case, [*rest, *amended], None)).checks
        case.claim.affected = _affected(case, amended, changed)
        broken = [stake.path for stake in case.affected_checks if stake.path in case.claim.broken]
        for path in (*changed, *broken):
            before = case.predates(path)
            if before and finished((await self._try(case, before, [path]))[path]).green:
                id, files = case.base.owners[path], few([path] if path in broken else case.test_files)
                text = f"With your changes to {files}, {path} passes even without {id}."
                return [*faults, Violation(text=f"{text} Undo them, and mend the product.", feature=id)]
        if tests := [*failing.checks, *failing.suite]:
            text = (
                f"{few(tests)} would fail but for your changes to {few(suspects(case, rest), 30)}. "
                "That changes what they expect. Restore those files and mend the product, or call "
                "amend_check on each file that your feature rightly changes."
            )
            faults.append(Violation(text=text, output=failing.output))
        return faults

    async def withdrawn(
        self, case: SubmissionDiff, faults: Sequence[Violation], never_failed: Collection[str]
    ) -> list[str]:
        """The earlier features whose amended checks were deleted, skipped, emptied or inverted."""
        base, found = case.base, []
        for path in case.amended:
            if (id := base.owners.get(path, case.id)) == case.id:
                continue
            if not case.entry(path) or asserts_nothing(path, case.text(path)):
                found.append(id)
            elif path in never_failed:
                tried = (await self.runs(case)).get(path)
                # An inverted check fails where its feature works. One that is merely weak passes there too.
                if (tried is None or tried[1].green) and await self._fails_on_base(case, path):
                    found.append(id)
            elif any(fault.feature == id for fault in faults) and (
                runner := checks_of(base).runner_for(path)
            ):
                async with self.bench(base, case.claim.candidate) as bench:
                    await prepared(bench)
                    run = await bench.test(runner, [path])
                if run.reported and not run.failed_to_load and set(run.tests.values()) <= {"skipped"}:
                    found.append(id)
        return list(dict.fromkeys(found))

    async def _fails_on_base(self, case: SubmissionDiff, path: str) -> bool:
        return why_not_failed((await self._try(case, case.claim.base, [path]))[path]) is None

    async def _try(self, case: SubmissionDiff, foil: str, paths: list[str]) -> dict[str, TestRun]:
        tests = case.tests_since(foil, paths)
        key = foil, frozenset(tests.items())
        runs = {path: self._runs[key, path] for path in paths if (key, path) in self._runs}
        if len(runs) < len(paths):
            commit = case.claim.candidate
            if (foil, tests) != (case.claim.base, case.changes):
                tree = case.git.edit(foil, tests)
                commit = case.git.commit(tree, [case.claim.base], "The checks without their feature")
            async with self.bench(case.base, commit) as bench:
                # A service may be part of the very feature that is missing.
                unready = await bench.prepare(insist=False)
                for path in paths:
                    if unready is None and (runner := checks_of(case.base).runner_for(path)):
                        runs[path] = self._runs[key, path] = await bench.test(runner, [path])
                    else:
                        runs[path] = TestRun(status=1, output=unready or "")
        return runs


def _sighting_that_still_holds(case: SubmissionDiff, stake: AffectedCheck) -> ObservedFailure | None:
    """If a person only extended or reformatted a check, the tests that were seen to fail are still there."""
    if not stake.before or stake.unchanged or stake.path in case.changes or case.predates(stake.path):
        return None
    [old] = case.git.blobs([stake.before.blob])
    if old is None or rewritten_source(stake.path, decode(old), case.text(stake.path)):
        return None
    return stake.before.seen_to_fail


def _affected(case: SubmissionDiff, amended: Sequence[str], changed: Sequence[str]) -> dict[str, list[str]]:
    """Each amended file's earlier checks. Where several were amended, their names tell which is whose."""
    base, staked = case.base, {stake.path for stake in case.affected_checks}
    shared = [path for path in amended if kind_of(checks_of(base), path) is not FileKind.TEST] or list(
        amended
    )
    found: dict[str, list[str]] = {}
    for check, id in base.owners.items() if amended else ():
        name = rf"(?i)(?<![a-z0-9])({re.escape(id)}|{re.escape(PurePosixPath(check).name)})(?![a-z0-9])"
        named = [path for path in shared if re.search(name, path)]
        if id != case.id and check not in staked:
            for path in named or (shared if check in changed else ()):
                found.setdefault(path, []).append(check)
    return found


def _vanished(runs: dict[str, tuple[Control, TestRun]], evidence: Evidence) -> Iterator[Violation]:
    for path, (foil, run) in runs.items():
        if path in evidence.alone and foil != "the commit before the feature landed":
            # A group whose set-up fails is reported as one test, and otherwise as its members.
            groups = {test.rpartition(" > ")[0] + " > " for test in evidence.alone[path].tests}
            ran = [
                test
                for test, result in run.tests.items()
                if result != "skipped" and not any(group.startswith(f"{test} > ") for group in groups)
            ]
            if lost := not_passed(ran, evidence.alone[path]):
                yield Violation(
                    text=f"{path}: {few(lost)} ran on {foil}, but not now. Undo what drops or renames them."
                )
