"""A slow `suite`, run once a night. The commit that broke it is found, and then repaired or reverted."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from gate.checks import checks_of
from gate.evidence import GatePlan, MissingEvidence, not_passed
from gate.gate import setup_failure
from gate.released import excused, released_by_landing
from gate.testing import TestRun
from harness.condense import condense_output
from overnight.scheduler.commits import used_ids
from overnight.scheduler.merge_queue import MergeQueue
from overnight.summary import Reporter
from repository.change import Change, replacing
from repository.features import Feature, next_id, without
from repository.progress import ProgressEntry
from repository.proofs import proof_path
from repository.snapshot import Snapshot
from repository.text import few
from repository.threads import in_thread
from repository.three_way_merge import merge_trees

CHECKED = "refs/overnight/suite"
"""The newest commit on which the suite has been run. A run that is cut short leaves it behind."""


@dataclass(frozen=True)
class Breakage:
    before: Snapshot
    culprit: Snapshot
    """The first commit on which `tests` don't pass."""
    tests: list[str]
    run: TestRun


class NightlySuite:
    def __init__(self, queue: MergeQueue, reporter: Reporter, start: Snapshot) -> None:
        """`start` is the tip with which the run began."""
        self.queue = queue
        self.gate = queue.gate
        self.branch = queue.branch
        self.git = queue.branch.git
        self.reporter = reporter
        self.start = start
        self._runs: dict[str, TestRun] = {}

    async def repairs(self) -> AsyncIterator[str]:
        """Run the suite on what has landed, and yield the id of a chore for each breakage.

        The caller has that chore built before it asks for the next. If the tests still fail then, the feature
        that broke them is reverted. If the caller stops asking, the next run takes the matter up again.
        """
        tip = await self.branch.load_tip()
        if not (checks_of(tip).suite and checks_of(tip).suite_nightly):
            return
        base = await in_thread(self._last_checked, tip)
        landed = await in_thread(self._features_in, f"{base.commit}..{tip.commit}")
        if landed and tip.content != base.content:
            self.reporter.say("Running the project's own suite.")
            wanted = await self.gate.suite(base)
            while failing := await self._failing(tip, wanted):
                breakage = await self._bisect(base, tip, failing)
                if blamed := await in_thread(self._blame, breakage):
                    id, unexcused = blamed
                    chore = await in_thread(self._file_repair, unexcused, id)
                    self.reporter.say(f"{id} {_what_broke(unexcused)}")
                    yield chore
                    await self._revert_unless_repaired(unexcused, id, chore)
                # Whatever became of these tests, a later commit may have broken others.
                wanted = sorted(set(wanted) - set(breakage.tests))
                tip = await self.branch.load_tip()
        await in_thread(self.git, "update-ref", CHECKED, tip.commit)

    def _last_checked(self, tip: Snapshot) -> Snapshot:
        commit = self.git.resolve(CHECKED)
        if not (commit and self.git.contains(tip.commit, commit)):
            commit = self.start.commit
        self.git("update-ref", CHECKED, commit)
        return Snapshot.at(self.git, commit).preload()

    def _features_in(self, *revisions: str) -> list[str]:
        return [
            id for commit in self.git.log("--first-parent", *revisions) for id in commit.trailer("Feature")
        ]

    async def _failing(self, snapshot: Snapshot, tests: list[str]) -> list[str]:
        """Those of these tests that don't pass on this commit, even when they are tried again."""
        if snapshot.content not in self._runs:
            evidence = await self.gate.gather(snapshot, GatePlan(checks={}, suite=tests))
            if evidence.timeout:
                raise MissingEvidence(evidence.timeout.text, evidence.timeout.output)
            if not evidence.suite:
                raise setup_failure(snapshot, evidence.setup_error or "")
            self._runs[snapshot.content] = evidence.suite
        return sorted(not_passed(tests, self._runs[snapshot.content]))

    async def _bisect(self, base: Snapshot, tip: Snapshot, tests: list[str]) -> Breakage:
        """All these tests pass on `base`, and none of them does on `tip`."""
        log = await in_thread(self.git.log, "--first-parent", "--reverse", tip.commit, f"^{base.commit}")
        commits = [base.commit, *(entry.id for entry in log)]
        good, bad = 0, len(commits) - 1
        while bad - good > 1:
            middle = (good + bad) // 2
            if await self._failing(await Snapshot.load(self.git, commits[middle]), tests):
                bad = middle
            else:
                good = middle
        before, culprit = (
            await Snapshot.load(self.git, commits[good]),
            await Snapshot.load(self.git, commits[bad]),
        )
        failing = await self._failing(culprit, tests)
        return Breakage(before, culprit, failing, self._runs[culprit.content])

    def _blame(self, breakage: Breakage) -> tuple[str, Breakage] | None:
        """The feature to repair, with the tests that it had no right to remove. None if there is none."""
        culprit = breakage.culprit
        id = next(iter(self._features_in("-1", culprit.commit)), "")
        released = released_by_landing(breakage.before, culprit, id, breakage.tests) if id else []
        breakage = replace(breakage, tests=sorted(set(breakage.tests) - excused(released, breakage.run)))
        if not breakage.tests:
            return None
        if id not in self.branch.tip().features:
            notice = f"Commit {culprit.commit[:7]}, which is no feature on the list, {_what_broke(breakage)}"
            self.reporter.summary.notices.append(notice)
            return None
        return id, breakage

    def _file_repair(self, breakage: Breakage, id: str) -> str:
        name = f"Repair the suite after {id}"
        goal = f"These tests of the project's own suite pass again, unweakened: {few(breakage.tests, 30)}."
        notes = (
            f"Commit {breakage.culprit.commit[:12]} broke them. The gate does not run the suite, so run them "
            f"yourself. `{checks_of(breakage.culprit).suite}` printed:\n"
            f"{condense_output(breakage.run.output, 3000)}"
        )

        def filed(tip: Snapshot) -> list[str]:
            return [
                feature.id for feature in tip.features.values() if feature.name == name and not feature.passes
            ]

        def add_chore(tip: Snapshot) -> Change | None:
            if filed(tip):
                return None
            chore = Feature(id=next_id(used_ids(tip)), name=name, test_case=goal, kind="chore")
            entry = ProgressEntry(feature=chore.id, what="planned", title=name, text=goal)
            features = replacing(tip, chore.but(notes=self.branch.secrets.redact(notes)))
            return Change(f"Add {chore.id}: {name}", goal, notes=[entry], features=features)

        return filed(self.branch.record(add_chore))[0]

    async def _revert_unless_repaired(self, breakage: Breakage, id: str, chore: str) -> None:
        if not await self._failing(await self.branch.load_tip(), breakage.tests):
            ending = f"{chore} repaired it."
        elif await self._revert(breakage, id, chore):
            ending = "It was not repaired, so it is reverted and blocked."
        else:
            ending = "Neither a repair nor a revert has mended that."
        self.reporter.notice(f"{id} {_what_broke(breakage)} {ending}")

    async def _revert(self, breakage: Breakage, id: str, chore: str) -> bool:
        """Take out the feature's code, if that mends the suite. Features that this breaks are reopened."""
        while True:
            tip = await self.queue.reconcile()
            undone = await in_thread(self._without_code_of, tip, breakage.culprit.commit, chore)
            if id not in tip.features or await self._failing(undone, breakage.tests):
                return False
            if await in_thread(self._commit_revert, tip, undone, breakage, id, chore):
                break
        await self.queue.reconcile()
        summary = self.reporter.summary
        summary.landed = [item for item in summary.landed if item.id not in (id, chore)]
        return True

    def _without_code_of(self, tip: Snapshot, culprit: str, chore: str) -> Snapshot:
        """The tip without the code of the culprit, and of any repair that did not help."""
        git, undone = self.git, tip.commit
        later = git.log("--first-parent", f"{culprit}..{tip.commit}")
        for commit in [*(entry.id for entry in later if chore in entry.trailer("Feature")), culprit]:
            reverse = git.changes(commit, git("rev-parse", f"{commit}^"))
            code = {path: entry for path, entry in reverse.items() if not tip.layout.is_record(path)}
            tree, _ = merge_trees(git, commit, git.commit(git.edit(commit, code), [commit], "Undone"), undone)
            undone = git.commit(tree, [tip.commit], "Reverted")
        return Snapshot(git, undone).preload()

    def _commit_revert(
        self, tip: Snapshot, undone: Snapshot, breakage: Breakage, id: str, chore: str
    ) -> bool:
        """False if somebody has moved the branch meanwhile."""
        why = f"It was reverted, as it broke these tests of the project's own suite: {few(breakage.tests)}."
        feature = tip.features[id].but(passes=False, blocked=why)
        output = condense_output(breakage.run.output, 1500)
        text = f"{why}\nIts work was commit {breakage.culprit.commit[:12]}.\n{output}"
        change = Change(
            f"Revert {id}: {feature.name}",
            why,
            notes=[ProgressEntry(feature=id, what="reopened", title=feature.name, text=text)],
            features=without(replacing(tip, feature), {chore} & tip.features.keys()),
            files={
                **self.git.changes(tip.commit, undone.commit),
                proof_path(id): None,
                proof_path(chore): None,
            },
        )
        reverted = self.branch.commit(tip, change)
        self.branch.stage(tip, reverted)
        return self.git.contains(self.branch.tip().commit, reverted.commit)


def _what_broke(breakage: Breakage) -> str:
    return f"broke the project's own suite: {few(breakage.tests, 5)}."
