"""From the files in the agent's sandbox to a candidate commit, and back."""

from coding_agent.desk import Desk
from coding_agent.tidy import tidy
from sandbox.git import Entry, decode
from sandbox.protocol import Sandbox


async def take_candidate(desk: Desk, box: Sandbox) -> list[str]:
    """Make the agent's files, formatted, the work's candidate. Returns the paths whose edits were dropped."""
    git, work = desk.git, desk.work
    tree = await box.snapshot()
    if undo := _forbidden(desk, tree):
        await box.restore(tree := git.edit(tree, undo))
    if await tidy(desk, box) and (tidied := await box.snapshot()) != tree:
        # The formatter may restyle the feature's own check, in the open: it is then seen to fail anew.
        restyled = [path for path in git.changes(tree, tidied) if path in work.frozen]
        work.amendments = dict.fromkeys(restyled, "The project's formatter changed it.") | work.amendments
        if (tree := git.edit(tidied, _forbidden(desk, tidied))) != tidied:
            await box.restore(tree)
    work.candidate = git.commit(tree, [work.base], f"{work.feature.id}: candidate")
    desk.state.intact, desk.state.breaking = None, []
    return sorted(undo)


def _forbidden(desk: Desk, tree: str) -> dict[str, Entry | None]:
    """How to undo each edit that an agent may not make."""
    base, work = desk.base, desk.work
    changes = desk.git.changes(base.commit, tree)
    undo = {
        path: base.files.get(path)
        for path in changes
        if base.layout.is_protected(path) or (path in base.owners and path not in work.amendments)
    }
    for path, entry in work.frozen.items():
        if path not in work.amendments and changes.get(path, base.files.get(path)) != entry:
            undo[path] = entry
    return undo


async def put_break_aside(desk: Desk, box: Sandbox, intact: str) -> None:
    """Keep what the agent broke on purpose, for its checks to fail on, and undo it. Changes to tests stay."""
    git, files = desk.git, await box.snapshot()
    changes = git.changes(intact, files)
    if changes.keys() & set(desk.state.misplaced):
        desk.state.intact = None  # It moved code out of the tests' side, which is a mend and no break.
        return
    kept = {path: entry for path, entry in changes.items() if desk.base.checks.is_test_side(path)}
    if len(kept) < len(changes):
        desk.work.broken |= dict.fromkeys(
            desk.state.breaking, git.commit(files, [intact], "Broken on purpose")
        )
        desk.save()
        await box.restore(git.edit(intact, kept))


async def adopt(desk: Desk, box: Sandbox) -> list[str]:
    """Lay earlier work on this job's base. Returns the paths that now hold conflicts."""
    work, base = desk.work, desk.base
    tree, conflicts = desk.git.merge(work.base, base.commit, work.candidate)
    # A feature that landed meanwhile may have taken a check's name.
    taken = [path for path in work.planned if base.owners.get(path, work.feature.id) != work.feature.id]
    work.planned = [path for path in work.planned if path not in taken]
    work.frozen = {path: entry for path, entry in work.frozen.items() if path not in taken}
    work.amendments = {path: reason for path, reason in work.amendments.items() if path not in taken}
    work.feature, work.base = desk.job.feature, base.commit
    undo = _forbidden(desk, tree)
    await box.restore(tree := desk.git.edit(tree, undo))
    work.candidate = desk.git.commit(tree, [work.base], f"{work.feature.id}: candidate")
    return [path for path in conflicts if path not in undo]


async def keep(desk: Desk, box: Sandbox) -> str:
    """A commit of unfinished work, with any secret in it struck out."""
    git, secrets = desk.git, desk.shop.gate.secrets
    tree = desk.state.intact or await box.snapshot()
    written = {path: entry.id for path, entry in git.changes(desk.base.commit, tree).items() if entry}
    texts = dict(zip(written, (decode(blob or b"") for blob in git.blobs(written.values())), strict=True))
    struck = {path: secrets.redact(text) for path, text in texts.items() if secrets.find(path, text)}
    return git.commit(git.edit(tree, struck), [desk.base.commit], f"{desk.job.feature.id}: unfinished")
