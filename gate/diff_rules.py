"""The faults that a diff shows without running anything."""

import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from urllib.parse import unquote

from gate.checks import Checks, checks_of
from gate.judge import Violation
from gate.leaks import has_secret_name, new_secrets, written_files
from gate.source import asserts_nothing
from gate.submission import SubmissionDiff
from repository.exclusions import MAX_FILE_BYTES, too_large
from repository.filters import filter_faults
from repository.git import TreeEntry
from repository.layout import MAP
from repository.secrets import Secrets
from repository.skills import skill_faults
from repository.snapshot import Snapshot
from repository.text import few

MAP_LINES = 100
LINK = re.compile(r"\]\((?![a-z]+:|#)<?([^)#\s>]+)")
CONFLICT = re.compile(r"^<{7} [0-9a-f]{40,64}$", re.MULTILINE)
# The folders of a confined sandbox, and of one that is a plain folder in the cache. They are not the end
# of a longer path or of an address, but may follow an option such as `-I`.
SANDBOX_PATH = re.compile(
    r"(?:(?<![\w.})~])|(?<=-[A-Za-z]))/sandbox/(?:(?:repo|scratch)(?![\w-])|home/\.)"
    r"|/overnight/sandboxes/[0-9a-f]{12}/slot-\d+"
)
RESULT_HOOK = re.compile(r"\bpytest_(runtest_(makereport|logreport|call|protocol)|pyfunc_call|runtestloop)\b")
SHADOW = re.compile(r"(_?pytest(\.py|/__(init|main)__\.py)|(site|user)customize\.py)$")


def inspect(
    tip: Snapshot, cases: Sequence[SubmissionDiff], merged: Snapshot, secrets: Secrets
) -> list[Violation]:
    changes = tip.git.changes(tip.commit, merged.commit)
    problems = [
        *_tampering(tip, cases, changes),
        *(problem for case in cases for problem in _stakes(tip, case, changes)),
        *new_lines(tip, checks_of(tip), changes, secrets),
        *filter_faults(tip, merged, changes),
        *map_faults(tip, merged, changes),
        *skill_faults(merged, changes),
    ]
    return [Violation(text=problem) for problem in problems]


def _tampering(
    tip: Snapshot, cases: Sequence[SubmissionDiff], changes: Mapping[str, TreeEntry | None]
) -> Iterator[str]:
    amended = {
        stake.path for case in cases for stake in case.affected_checks if stake.path in case.claim.amendments
    }
    if records := [path for path in changes if tip.layout.is_protected(path)]:
        yield f"{few(records)}: only Overnight and the user may change these. Restore them."
    if frozen := [path for path in changes if path in tip.owners and path not in amended]:
        yield f"{few(frozen)}: a frozen check can be amended with amend_check, but not removed. Restore it."
    if shadows := [path for path, entry in changes.items() if entry and SHADOW.match(path)]:
        yield f"{few(shadows)} would take the place of the test runner, or run before it. Remove it."


def _stakes(tip: Snapshot, case: SubmissionDiff, changes: Mapping[str, TreeEntry | None]) -> Iterator[str]:
    own = [stake for stake in case.affected_checks if stake.feature == case.id]
    if case.claim.feature.kind == "chore":
        if not case.changes and case.id not in tip.proofs:
            yield "Nothing has changed. Do the chore, or call give_up if there is nothing to do."
    elif not any(stake.must_fail or (stake.before and stake.before.seen_to_fail) for stake in own):
        yield f"{case.id} has no check that was seen to fail. Restore {few(case.claim.planned) or 'one'}."
    for stake in case.affected_checks:
        merged = changes.get(stake.path, tip.files.get(stake.path))
        if merged != stake.entry or tip.owners.get(stake.path, case.id) != stake.feature:
            yield f"{stake.path} was changed by other work meanwhile. Reconcile the two."
        elif stake.entry.mode not in ("100644", "100755"):
            yield f"{stake.path} is a link, which can't be frozen. Make it a plain file."
        elif stake.must_fail and asserts_nothing(stake.path, case.text(stake.path)):
            yield f"{stake.path} asserts nothing about the product. Make it test the test case."


def new_lines(
    tip: Snapshot, checks: Checks, changes: Mapping[str, TreeEntry | None], secrets: Secrets
) -> Iterator[str]:
    committed = {entry.id for entry in tip.files.values()}
    moved = {path for path, entry in changes.items() if entry and entry.id in committed}
    for file in written_files(tip, changes):
        path, added = file.path, file.added
        if has_secret_name(tip, path, secrets):
            yield f"The name of {secrets.redact(path)} holds a secret. Rename or remove the file."
            continue
        if checks.is_test_side(path) and (hook := RESULT_HOOK.search(added)):
            yield f"{path} uses `{hook[0]}`, which can change a test's result. Use a fixture instead."
        if path in moved:
            continue
        if file.size > MAX_FILE_BYTES:
            yield too_large(path, file.size).reason
        for number, kind in new_secrets(tip, file, secrets)[:3]:
            yield f"{path}:{number} holds a secret ({kind}). Remove it; read it from the environment instead."
        if CONFLICT.search(added):
            yield f"{path} still holds conflict markers. Keep what both sides meant, and remove them."
        if "/sandbox" in added and (place := SANDBOX_PATH.search(added)):
            number = added.count("\n", 0, place.start()) + 1
            yield (
                f"{path}:{number} names {place[0]}, which exists only in this sandbox and in no clone. "
                "Use a path that is relative to the file or to the repository's root."
            )


def map_faults(tip: Snapshot, merged: Snapshot, changes: Mapping[str, TreeEntry | None]) -> Iterator[str]:
    """A map that was too long, or had dead links, before Overnight came only may not get worse."""
    if MAP not in changes and all(changes.values()):
        return
    before, after = (len(project.text(MAP).splitlines()) for project in (tip, merged))
    if after > max(before, MAP_LINES):
        yield f"{MAP} has {after} lines, and the limit is {MAP_LINES}. Move details to ai/conventions/."
    if dead := sorted(dead_links(merged) - dead_links(tip)):
        yield f"{MAP} links to what does not exist: {few(dead)}. Mend or remove those links."


def dead_links(project: Snapshot) -> set[str]:
    targets = {posixpath.normpath(unquote(link)).lstrip("/") for link in LINK.findall(project.text(MAP))}
    folders = {f"{target}/" for target in targets - {"."} if target not in project.files}
    return {folder[:-1] for folder in folders if not any(path.startswith(folder) for path in project.files)}
