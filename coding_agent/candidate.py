"""From the files in the agent's sandbox to a candidate commit, and back."""

from contextlib import suppress

from coding_agent.desk import Desk
from coding_agent.tidy import tidy
from gate.checks import checks_of
from gate.judge import Violation
from gate.leaks import has_secret_name, new_secrets, written_files
from repository.attributes import filters
from repository.git import TreeEntry
from repository.text import few
from sandbox.protocol import Sandbox

EXCLUSIONS_SHOWN = 5


async def take_candidate(desk: Desk, box: Sandbox) -> list[str]:
    """Make the agent's files, formatted, the work's candidate. Returns the paths whose edits were dropped."""
    git, work = desk.git, desk.work
    desk.objection = None
    tree = await box.snapshot()
    if undo := _forbidden(desk, tree):
        tree = git.edit(tree, undo)
        if not box.excluded:  # Restoring would delete the files that the agent is about to be asked about.
            await box.restore(tree)
    if not box.excluded and await tidy(desk, box) and (tidied := await box.snapshot()) != tree:
        # The formatter may restyle the feature's own check, in the open: it is then seen to fail anew.
        restyled = [path for path in git.changes(tree, tidied) if path in work.frozen]
        work.amendments = dict.fromkeys(restyled, "The project's formatter changed it.") | work.amendments
        if (tree := git.edit(tidied, _forbidden(desk, tidied))) != tidied:
            await box.restore(tree)
    if box.excluded:
        desk.objection = Violation(text="\n- ".join(each.reason for each in box.excluded[:EXCLUSIONS_SHOWN]))
    work.candidate = git.commit(tree, [work.base], f"{work.feature.id}: candidate")
    desk.state.intact, desk.state.breaking = None, []
    desk.protect_objects()
    return sorted(undo)


async def ignored_files(box: Sandbox) -> list[Violation]:
    """A likely cause of a red gate: the agent's sandbox has files that the gate's checkout lacks."""
    if not (ignored := await box.ignored()):
        return []
    text = (
        f"These files are ignored by git, so they are not in the clean checkout: {few(ignored)}. "
        "If one is source that you wrote, move it, or change .gitignore so that it is not ignored."
    )
    return [Violation(text=text)]


async def filter_question(desk: Desk, box: Sandbox) -> str:
    """What to ask the person if the work needs files that only their git can store. They get copies."""
    await box.snapshot()
    names = {path: each.filter for each in box.excluded if each.filter for path in each.paths}
    if not names:
        return ""
    id = desk.job.feature.id
    folder = desk.git.state / "unfiltered" / desk.job.session
    for path in names:
        with suppress(OSError):  # It may be too large to read.
            content = await box.read(path)
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_bytes(content)
    return (
        f"Can you commit {few(list(names))} yourself? Git needs a filter for that "
        f"({few(sorted(set(names.values())))}), and Overnight never runs one. The agent's version is in the "
        f"clone that ran it, in .git/{folder.relative_to(desk.git.common)}. Then run `overnight retry {id}`."
    )


def _forbidden(desk: Desk, tree: str) -> dict[str, TreeEntry | None]:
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
    kept = {path: entry for path, entry in changes.items() if checks_of(desk.base).is_test_side(path)}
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
    changes = git.changes(desk.base.commit, tree)
    struck: dict[str, TreeEntry | str | None] = {}
    for file in written_files(desk.base, changes):
        if has_secret_name(desk.base, file.path, secrets):
            struck[file.path] = None
        elif new_secrets(desk.base, file, secrets):
            binary = "\0" in file.text
            struck[file.path] = desk.base.files.get(file.path) if binary else secrets.redact(file.text)
    # An earlier snapshot may have removed the rule by which the latest would have excluded a file.
    filtered = filters(git, desk.base.files, [path for path, entry in changes.items() if entry])
    struck |= {path: desk.base.files.get(path) for path in filtered}
    return git.commit(git.edit(tree, struck), [desk.base.commit], f"{desk.job.feature.id}: unfinished")
