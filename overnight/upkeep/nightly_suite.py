"""A slow `suite`, run once a night. The commit that broke it is found, and then repaired or reverted."""

from dataclasses import replace

from gate.checks import checks_of
from gate.released import excused, released_by_landing
from harness.condense import condense_output
from overnight.scheduler.scheduler import Run
from overnight.steer.changes import used_ids
from overnight.upkeep.bisection import Breakage, Suite
from repository.change import Change, replacing
from repository.features import Feature, next_id, without
from repository.progress import ProgressEntry
from repository.proofs import proof_path
from repository.snapshot import Snapshot
from repository.text import few
from repository.three_way_merge import merge_trees

CHECKED = "refs/overnight/suite"
"""The newest commit that the suite has been held against. A run that is cut short leaves it behind."""


async def check_suite(run: Run, start: Snapshot) -> None:
    git, tip = run.shop.git, run.branch.tip()
    if not (checks_of(tip).suite and checks_of(tip).suite_nightly):
        return
    marked = git.resolve(CHECKED)
    base = Snapshot.at(git, marked) if marked and git.contains(tip.commit, marked) else start
    git("update-ref", CHECKED, base.commit)
    if _features(tip, f"{base.commit}..{tip.commit}") and tip.content != base.content:
        run.say("Running the project's own suite.")
        suite, wanted = Suite(run.shop.gate), await run.shop.gate.suite(base)
        while lost := (await suite.lost(tip := run.branch.tip(), wanted))[0]:
            found = await suite.bisect(_history(base, tip), lost)
            if not await _mend(run, suite, found):
                return
            # Whatever became of these, a later commit may have broken others.
            wanted = sorted(set(wanted) - set(found.tests))
    git("update-ref", CHECKED, tip.commit)


def _features(tip: Snapshot, *span: str) -> list[str]:
    return tip.git("log", "--first-parent", "--format=%(trailers:key=Feature,valueonly)", *span).split()


def _history(base: Snapshot, tip: Snapshot) -> list[Snapshot]:
    commits = tip.git("rev-list", "--first-parent", "--reverse", tip.commit, f"^{base.commit}").split()
    return [base, *(Snapshot(tip.git, commit) for commit in commits)]


async def _mend(run: Run, suite: Suite, found: Breakage) -> bool:
    """False if it has to wait for the next run."""
    culprit, tip = found.culprit, run.branch.tip()
    [id] = _features(tip, "-1", culprit.commit)[:1] or [""]
    released = released_by_landing(found.before, culprit, id, found.tests) if id else []
    tests = sorted(set(found.tests) - excused(released, found.run))
    if not tests:
        return True
    found, broke = replace(found, tests=tests), f"broke the project's own suite: {few(tests, 5)}."
    if id not in tip.features:
        run.notice(f"Commit {culprit.commit[:7]}, which is no feature on the list, {broke}")
        return True
    run.say(f"{id} {broke}")
    chore = _file_repair(run, found, id)
    scope, run.scope = run.scope, replace(run.scope, features=(chore,))
    try:
        await run.go()
    finally:
        run.scope = scope
    if not (await suite.lost(run.branch.tip(), tests))[0]:
        run.notice(f"{id} {broke} {chore} repaired it.")
    elif run.fatal:
        return False
    elif await _revert(run, suite, found, id, chore):
        run.notice(f"{id} {broke} It was not repaired, so it is reverted and blocked.")
    else:
        run.notice(f"{id} {broke} Neither a repair nor a revert has mended that.")
    return True


def _file_repair(run: Run, found: Breakage, id: str) -> str:
    name = f"Repair the suite after {id}"
    goal = f"These tests of the project's own suite pass again, unweakened: {few(found.tests, 30)}."
    notes = (
        f"Commit {found.culprit.commit[:12]} broke them. The gate does not run the suite, so run them "
        f"yourself. `{checks_of(found.culprit).suite}` printed:\n{condense_output(found.run.output, 3000)}"
    )

    def filed(tip: Snapshot) -> str | None:
        return next((f.id for f in tip.features.values() if f.name == name and not f.passes), None)

    def decide(tip: Snapshot) -> Change | None:
        if filed(tip):
            return None
        chore = Feature(id=next_id(used_ids(tip)), name=name, test_case=goal, kind="chore")
        note = ProgressEntry(feature=chore.id, what="planned", title=name, text=goal)
        listed = replacing(tip, chore.but(notes=run.branch.secrets.redact(notes)))
        return Change(f"Add {chore.id}: {name}", goal, notes=[note], features=listed)

    return str(filed(run.branch.record(decide)))


async def _revert(run: Run, suite: Suite, found: Breakage, id: str, chore: str) -> bool:
    """Take the feature's code out, and that of a repair that did not help. What else breaks is reopened."""
    git, branch, tip = run.shop.git, run.branch, await run.queue.auditor.reconcile()
    undone, since = tip, f"{found.culprit.commit}..{tip.commit}"
    repairs = git("rev-list", "--first-parent", f"--grep=^Feature: {chore}$", since).split()
    for commit in [*repairs, found.culprit.commit]:
        parent = git("rev-parse", f"{commit}^")
        code = {path: e for path, e in git.changes(commit, parent).items() if not tip.layout.is_record(path)}
        tree, _ = merge_trees(
            git, commit, git.commit(git.edit(commit, code), [commit], "Undone"), undone.commit
        )
        undone = Snapshot(git, git.commit(tree, [tip.commit], "Reverted"))
    if id not in tip.features or (await suite.lost(undone, found.tests))[0]:
        return False
    why = f"It was reverted, as it broke these tests of the project's own suite: {few(found.tests)}."
    feature = tip.features[id].but(passes=False, blocked=why)
    text = (
        f"{why}\nIts work was commit {found.culprit.commit[:12]}.\n{condense_output(found.run.output, 1500)}"
    )
    change = Change(
        f"Revert {id}: {feature.name}",
        why,
        notes=[ProgressEntry(feature=id, what="reopened", title=feature.name, text=text)],
        features=without(replacing(tip, feature), {chore} & tip.features.keys()),
        files={**git.changes(tip.commit, undone.commit), proof_path(id): None, proof_path(chore): None},
    )
    branch.stage(tip, reverted := branch.commit(tip, change))
    if not git.contains(branch.tip().commit, reverted.commit):
        return await _revert(run, suite, found, id, chore)
    await run.queue.auditor.reconcile()
    run.summary.landed = [item for item in run.summary.landed if item.id not in (id, chore)]
    return True
