"""What a session submits to the gate, and what its diff does to the checks. The gate trusts none of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from pydantic import BaseModel

from gate.checks import checks_of
from gate.released import moved, released, unfrozen
from gate.runners.registry import is_helper
from gate.testfiles import kind_of
from repository.features import Feature
from repository.git import Git, TreeEntry
from repository.proofs import Check, Control
from repository.snapshot import Snapshot
from repository.threads import in_thread

ON_BASE: Control = "the base"
ON_EARLIER_COMMIT: Control = "the commit before the feature landed"
ON_BROKEN_TREE: Control = "a tree broken on purpose"


class Submission(BaseModel):
    feature: Feature
    base: str
    candidate: str
    """A commit on top of `base`, with code and checks but none of Overnight's records."""
    planned: list[str] = []
    """The checks that were written first. Each has to be seen to fail."""
    amendments: dict[str, str] = {}
    """The reason for each file that was unfrozen."""
    broken: dict[str, str] = {}
    """For a check that can't fail on an older tree: a commit in which its feature was broken on purpose."""
    affected: dict[str, list[str]] = {}
    """For each amended snapshot or fixture, the earlier checks that it changes. The gate overwrites this."""
    withdraws: list[str] = []
    """The earlier features that this work ends. It can't land until a person has retired them."""


@dataclass(frozen=True)
class AffectedCheck:
    """A check that a submission adds, amends or is meant to make pass again."""

    path: str
    feature: str
    entry: TreeEntry
    before: Check | None
    """What its proof says of it, if it has one."""
    must_fail: bool
    """Whether it has to be seen to fail without its feature."""

    @property
    def unchanged(self) -> bool:
        return self.before is not None and self.before.blob == self.entry.id


class SubmissionDiff:
    """A submission, compared with its base."""

    def __init__(self, git: Git, submission: Submission) -> None:
        self.git = git
        self.submission = submission
        self.id = submission.feature.id
        self.base = Snapshot.at(git, submission.base)

    @staticmethod
    async def load(git: Git, submission: Submission) -> "SubmissionDiff":
        """The diff, preloaded in a thread."""
        return await in_thread(SubmissionDiff(git, submission).preload)

    def preload(self) -> "SubmissionDiff":
        """Read all that needs a git process, so that its properties can then be used on the event loop."""
        self.base.preload()
        _ = self.changes, self.affected_checks
        return self

    @cached_property
    def changes(self) -> dict[str, TreeEntry | None]:
        return self.git.changes(self.submission.base, self.submission.candidate)

    def entry(self, path: str) -> TreeEntry | None:
        """The file as the candidate has it."""
        return self.changes[path] if path in self.changes else self.base.files.get(path)

    @cached_property
    def own(self) -> list[str]:
        """The feature's test files: those that are new, and those that were its own or bear its id."""
        base, stored = self.base, self.base.stored_proofs.get(self.id)
        new = [path for path in self.changes if path not in base.files or self.id.lower() in path.lower()]
        paths = dict.fromkeys([*self.submission.planned, *new, *(stored.checks if stored else ())])
        return [
            path
            for path in paths
            if checks_of(base).runner_for(path)
            and base.owners.get(path, self.id) == self.id
            and self.entry(path)
            and not is_helper(path, self.text(path))
        ]

    @cached_property
    def affected_checks(self) -> list[AffectedCheck]:
        base = self.base
        amended = [
            path for path in self.submission.amendments if path in self.changes and path in base.owners
        ]
        # A fixture can make a check pass as well as a repair can, so then it has to be seen to fail anew.
        fixtures_changed = any(map(checks_of(base).is_test_side, self.changes))
        affected_checks = []
        for path in dict.fromkeys([*self.own, *amended]):
            if entry := self.entry(path):
                owner = base.owners.get(path)
                before = base.proofs[owner].checks[path] if owner else None
                must_fail = path in self.submission.planned
                if before and (before.blob != entry.id or (fixtures_changed and before.seen_to_fail)):
                    must_fail = True
                affected_checks.append(AffectedCheck(path, owner or self.id, entry, before, must_fail))
        return affected_checks

    @cached_property
    def affected_paths(self) -> set[str]:
        return {check.path for check in self.affected_checks}

    @cached_property
    def fixtures(self) -> list[str]:
        """The fixtures, helpers and runner settings that it changes in the folders of the tests."""
        return [
            path
            for path in self.changes
            if path not in self.affected_paths and checks_of(self.base).is_test_side(path)
        ]

    @cached_property
    def test_files(self) -> list[str]:
        """The tests, helpers and test data that it changes, wherever they are, apart from its checks."""
        return [
            path
            for path in self.changes
            if path not in self.affected_paths and kind_of(checks_of(self.base), path)
        ]

    @cached_property
    def amended(self) -> list[str]:
        """The files that it unfroze and then changed."""
        return [path for path in self.submission.amendments if path in self.changes]

    @cached_property
    def unfrozen(self) -> set[str]:
        """The old checks that it changes and that need no amendment."""
        existing = [path for path in self.changes if path in self.base.files]
        tests = [path for path in existing if kind_of(checks_of(self.base), path)]
        return unfrozen(self.base, tests, self.id)

    @cached_property
    def moved(self) -> dict[str, str]:
        return moved(self.base, self.changes)

    def released(self, tests: Sequence[str]) -> list[str]:
        """Which of the project's own tests may be gone."""
        return released(self.base, self.changes, self.id, self.submission.amendments, tests)

    def text(self, path: str) -> str:
        return self.git.text(self.submission.candidate, path) or ""

    def control(self, check: AffectedCheck) -> tuple[str, Control] | None:
        """The commit on which this check has to fail, since its product lacks the check's feature."""
        if check.path in self.submission.broken:
            return self.submission.broken[check.path], ON_BROKEN_TREE
        if check.before is None:
            return self.submission.base, ON_BASE
        before = self.base.before(check.feature)
        return (before, ON_EARLIER_COMMIT) if before else None

    def commit_before_feature(self, path: str) -> str | None:
        """The commit before this frozen check's feature landed, if the feature did not work there yet."""
        id = self.base.owners.get(path)
        if id is None:
            return None
        seen = self.base.proofs[id].checks[path].seen_to_fail
        return self.base.before(id) if seen and seen.on != ON_BROKEN_TREE else None

    def tests_since(self, commit: str, paths: Sequence[str]) -> dict[str, TreeEntry | None]:
        """The changes that give that commit these checks, with the candidate's fixtures and settings."""
        checks = checks_of(self.base)

        def is_test_side(path: str) -> bool:
            return checks.is_test_side(path) or (path in self.amended and path in self.test_files)

        if commit == self.submission.base:
            return {path: entry for path, entry in self.changes.items() if is_test_side(path)}
        # Later features' checks stay out: where tests are compiled together, they would fail these too.
        owners = self.base.owners | {check.path: check.feature for check in self.affected_checks}
        wanted = {None, *(owners[path] for path in paths)}
        changes = self.git.changes(commit, self.submission.candidate).items()
        return {path: entry for path, entry in changes if is_test_side(path) and owners.get(path) in wanted}
