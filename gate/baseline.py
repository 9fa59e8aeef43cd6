"""The baseline: how the project's own tests do in a sandbox, and whether that is enough to guard it."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from gate.checks import Checks, checks_of
from gate.testfiles import SourceIndex, collected_files, without_parameters
from gate.testing import TestRun
from repository.disk import save
from repository.snapshot import Snapshot
from repository.text import few, line

FILE = "baseline.json"
MANY_TESTS, MANY_SHARE = 20, 0.1
"""When this many tests, or more than this share, stop giving a result, the suite guards too little."""
CAUSES_SHOWN = 3
ONLY_COMMITTED = (
    "A sandbox has only committed files and no network. Have init.sh make what the tests need, "
    "pass variables with `pass_env`, or mend the tests or `suite` in overnight.toml."
)


class FileResult(BaseModel):
    blob: str
    tests: int


class Baseline(BaseModel):
    """How the suite did on one commit. The features' checks are not counted, as the gate runs them anyway."""

    command: str | None = None
    content: str = ""
    """The `Snapshot.content` that was measured."""
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    failures: list[str] = []
    """The tests that failed each time that they were tried."""
    no_result: list[str] = []
    """The test files from which no result came."""
    causes: list[str] = []
    """Why tests failed or did not load."""
    problem: str = ""
    """Why nothing can land, and the mend. Empty if the suite is fit to guard the project."""
    files: dict[str, FileResult] = {}
    """What each file gave when the suite was last fit. The empty path stands for files that are unknown."""

    @classmethod
    def load(cls, state: Path) -> Self | None:
        with suppress(FileNotFoundError, ValidationError):
            return cls.model_validate_json((state / FILE).read_bytes())
        return None

    def store(self, state: Path) -> None:
        with suppress(OSError):  # On a full disk, the next run measures it again.
            save(state / FILE, self.model_dump_json())

    def text(self) -> str:
        """Empty for a project that has no tests of its own."""
        if not self.problem:
            return self.figures()
        return f"{self.figures()}\nNothing lands until this is mended. {self.problem}"

    def figures(self) -> str:
        if not self.command:
            unguarded = (
                f"No `suite` is set in overnight.toml, so the gate does not run {few(self.no_result)}."
            )
            return unguarded if self.no_result else ""
        rows = []
        if total := self.passed + self.failed + self.skipped:
            rest = f"{self.failed:,} fail and {self.skipped:,} skip"
            rows.append(f"{self.passed:,} of {total:,} of your tests pass here, in a sandbox; {rest}.")
        elif self.problem or self.no_result:
            rows.append("None of your tests gave a result here, in a sandbox.")
        if self.no_result:
            rows.append(f"No result came from {few(self.no_result)}.")
        rows += (f"- {cause}" for cause in self.causes)
        return "\n".join(rows)


def feature_checks(snapshot: Snapshot) -> set[str]:
    """The files in proofs, and the checks that a person has written for features that have none yet."""
    proved = {path for proof in snapshot.stored_proofs.values() for path in proof.checks}
    unproved = [id.lower() for id in snapshot.features if id not in snapshot.stored_proofs]
    others = (path for path in snapshot.files if path not in proved and checks_of(snapshot).runner_for(path))
    return proved | {path for path in others if any(id in path.lower() for id in unproved)}


def without_suite(snapshot: Snapshot, checks: Checks, owned: Collection[str]) -> Baseline:
    files = collected_files(snapshot, checks)
    return Baseline(content=snapshot.content, no_result=[path for path in files if path not in owned])


def measure(
    snapshot: Snapshot,
    checks: Checks,
    run: TestRun,
    seconds: float,
    *,
    owned: Collection[str] = (),
    last: Baseline | None = None,
) -> Baseline:
    """Read a run of the suite. `owned` are the features' checks, and `last` is the baseline before this."""
    files = collected_files(snapshot, checks)
    index = SourceIndex.read(snapshot, files)
    file_of = {test: index.file_of(test) for test in run.tests}
    own = {test: result for test, result in run.tests.items() if file_of[test] not in owned}
    results = Counter(own.values())
    # Parameters may come from other files, so only test functions are counted.
    counts = Counter(path for path, _ in {(file_of[test], without_parameters(test)) for test in own})
    baseline = Baseline(
        command=checks.suite,
        content=snapshot.content,
        passed=results["passed"],
        failed=results["failed"],
        skipped=results["skipped"],
        failures=run.with_status("failed"),
        no_result=[path for path in files if path not in owned and path not in counts],
        files={
            path: FileResult(blob=snapshot.files[path].id if path else "", tests=count)
            for path, count in counts.items()
        },
    )
    # Whoever changes the command has chosen anew which tests count.
    earlier = last.files if last and last.command == baseline.command else {}
    earlier = {path: result for path, result in earlier.items() if path not in owned}
    baseline.problem = _problem(baseline, run, seconds, _vanished(earlier, baseline, snapshot), earlier)
    baseline.causes = _causes(run, own, bool(baseline.problem))
    if baseline.problem:
        baseline.files = earlier
    return baseline


def _vanished(earlier: dict[str, FileResult], now: Baseline, snapshot: Snapshot) -> dict[str, int]:
    """By file, how many tests ran last time, are still there, and gave no result now."""
    lost = {}
    for path, before in earlier.items():
        after = now.files.get(path)
        deleted = path != "" and path not in snapshot.files
        edited = after is not None and after.blob != before.blob
        count = before.tests - (after.tests if after else 0)
        if count > 0 and not deleted and not edited:
            lost[path] = count
    return lost


def _problem(
    baseline: Baseline, run: TestRun, seconds: float, vanished: dict[str, int], earlier: dict[str, FileResult]
) -> str:
    if run.status is None:
        return (
            f"The suite did not end within budget.gate_seconds ({seconds:g}). "
            "Raise that setting, or mend the test that hangs."
        )
    if not run.reported:
        return (
            f"The suite ended with status {run.status} and wrote no JUnit report. Mend what it printed, "
            "or `suite` in overnight.toml."
        )
    has_tests = baseline.failed or baseline.skipped or baseline.no_result or earlier
    if has_tests and not baseline.passed:
        return f"With no passing test, no regression could be seen. {ONLY_COMMITTED}"
    lost = sum(vanished.values())
    if lost >= MANY_TESTS or lost > MANY_SHARE * sum(result.tests for result in earlier.values()):
        where = few([path or "unknown files" for path in vanished])
        return (
            f"No result came from {lost:,} of the tests that ran last time and are still there, in {where}. "
            "Mend what keeps them from running or, if they are meant to stay out, change `suite` in "
            "overnight.toml to say so."
        )
    return ""


def _causes(run: TestRun, own: Collection[str], unfit: bool) -> list[str]:
    """The first lines of the commonest failures or, where the report tells nothing, of what was printed."""
    bad = [*run.broken, *(test for test in own if run.tests[test] == "failed")]
    examples: dict[str, list[str]] = {}
    for test in bad:
        if cause := line(run.messages.get(test, "").partition("\n")[0], 200):
            examples.setdefault(cause, []).append(test)
    commonest = sorted(examples, key=lambda cause: -len(examples[cause]))[:CAUSES_SHOWN]
    if commonest or not unfit:
        return [f"{line(few(examples[cause], 1))}: {cause}" for cause in commonest]
    return [line(row) for row in run.output.strip().splitlines()[-2 * CAUSES_SHOWN :] if row.strip()]
