"""Finds edits to the spec. A user may edit the branch's copy, committed or not, or their original file."""

import json
from dataclasses import dataclass
from pathlib import Path

from overnight.workspace import Workspace
from repository.disk import save
from repository.errors import BadInput
from repository.git import Git, decode
from repository.secrets import Secrets
from repository.snapshot import Snapshot
from repository.spec import MOST_MB, read_spec, text_hash


@dataclass(frozen=True)
class SpecEdit:
    path: Path
    text: str
    behind: bool = False
    """Whether it was made to an older version of the spec, so that using it would undo another edit."""


def read_spec_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return read_spec(file.read(MOST_MB * 1_000_000 + 1), str(path))
    except OSError as error:
        raise BadInput(f"The spec {path} can't be read: {error.strerror}.") from None


def refuse_secrets(secrets: Secrets, text: str, source: Path | None) -> None:
    """Refuse a spec that holds a secret. The error names the line in `source`, if it can be found there."""
    if not secrets.find("", text):
        return
    if source and source.is_file() and b"\0" not in (content := source.read_bytes()):
        secrets.refuse(str(source), decode(content))
    secrets.refuse(f"The text of {source}" if source else "The spec", text)


def remember(git: Git, path: Path, text: str) -> None:
    """Record the file that the spec came from. The record is local, so a repository can't name a file."""
    if path.is_file():
        save(git.state / "spec", json.dumps(_remembered_files(git) | {str(path): text_hash(text)}))


def find_edits(workspace: Workspace, tip: Snapshot) -> list[SpecEdit]:
    """Find the user's changes to the spec that the branch does not have yet."""
    git, path, current = workspace.git, tip.layout.spec, text_hash(tip.spec.text)
    # For each file, these are the hashes of the texts that do not count as an edit.
    known = {Path(file): {read} for file, read in _remembered_files(git).items()}
    if not (copy := git.root / path).is_symlink():
        committed = git.resolve(f"HEAD:{path}")
        if git.resolve("HEAD") == tip.commit:
            known[copy] = {current}
        elif committed and _was_on_branch(tip, committed):
            known.setdefault(copy, set()).add(text_hash(git.text("HEAD", path) or ""))
        else:
            known.setdefault(copy, set())
    texts = {file: read_spec_file(file) for file in known if file.is_file()}
    return [
        SpecEdit(file, text, behind=bool(known[file]) and current not in known[file])
        for file, text in texts.items()
        if text_hash(text) not in {current, *known[file]}
    ]


def single_edit(workspace: Workspace, found: list[SpecEdit]) -> SpecEdit | None:
    """Return the one edit, if there is any. Raise `BadInput` if the edits conflict."""
    behind = any(edit.behind for edit in found)
    if behind or len({text_hash(edit.text) for edit in found}) > 1:
        places = [str(edit.path) for edit in found]
        if behind:
            places.append(f"{workspace.tip().layout.spec} on {workspace.branch}")
        raise BadInput(
            f"The spec was edited in more than one place: {' and '.join(places)}. "
            "Bring the edits together in one file, and name it: `overnight replan FILE`."
        )
    return found[0] if found else None


def spec_changed(workspace: Workspace) -> bool:
    """Whether the spec has changed since the feature list was planned."""
    tip = workspace.tip()
    try:
        edited = bool(find_edits(workspace, tip))
    except BadInput:
        return True
    return edited or tip.listed.planned_sections not in ({}, tip.spec.section_hashes)


def _was_on_branch(tip: Snapshot, blob: str) -> bool:
    """Whether the branch has or had this spec. A base branch may hold an older one from a merge."""
    path = tip.layout.spec
    if blob == tip.git.resolve(f"{tip.commit}:{path}"):
        return True
    return bool(tip.git("log", "-1", "--format=%H", f"--find-object={blob}", tip.commit, "--", path))


def _remembered_files(git: Git) -> dict[str, str]:
    """Return the hash of each remembered file's text, by path."""
    record = git.state / "spec"
    return dict(json.loads(record.read_bytes())) if record.is_file() else {}
