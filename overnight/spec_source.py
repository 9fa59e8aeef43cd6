"""Which text is the spec now. A person may edit the branch's copy, committed or not, or their own file."""

import json
from dataclasses import dataclass
from pathlib import Path

from overnight.workspace import Workspace
from repository.disk import save
from repository.errors import BadInput
from repository.git import Git, decode
from repository.secrets import Secrets
from repository.snapshot import Snapshot
from repository.spec import MOST_MB, gist, read_spec


@dataclass(frozen=True)
class Edit:
    path: Path
    text: str
    behind: bool = False
    """It was made on a text that the branch has moved on from, so taking it would undo another edit."""


def read_spec_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return read_spec(file.read(MOST_MB * 1_000_000 + 1), str(path))
    except OSError as error:
        raise BadInput(f"The spec {path} can't be read: {error.strerror}.") from None


def refuse_secrets(secrets: Secrets, text: str, source: Path | None) -> None:
    """`text` was read from `source`. A person is told the line in their file, if it can be found there."""
    if not secrets.find("", text):
        return
    if source and source.is_file() and b"\0" not in (content := source.read_bytes()):
        secrets.refuse(str(source), decode(content))
    secrets.refuse(f"The text of {source}" if source else "The spec", text)


def remember(git: Git, path: Path, text: str) -> None:
    """Note what this file said when it was taken. It is local, so no repository can name a file to read."""
    if path.is_file():
        save(git.state / "spec", json.dumps(_taken(git) | {str(path): gist(text)}))


def edits(workspace: Workspace, tip: Snapshot) -> list[Edit]:
    """The person's changes to the spec that the branch lacks."""
    git, path, now = workspace.git, tip.layout.spec, gist(tip.spec.text)
    # For each file, the texts that are no news in it.
    known = {Path(file): {read} for file, read in _taken(git).items()}
    if not (copy := git.root / path).is_symlink():
        committed = git.resolve(f"HEAD:{path}")
        if git.resolve("HEAD") == tip.commit:
            known[copy] = {now}
        elif committed and _has_had(tip, committed):
            known.setdefault(copy, set()).add(gist(git.text("HEAD", path) or ""))
        else:
            known.setdefault(copy, set())
    texts = {file: read_spec_file(file) for file in known if file.is_file()}
    return [
        Edit(file, text, behind=bool(known[file]) and now not in known[file])
        for file, text in texts.items()
        if gist(text) not in {now, *known[file]}
    ]


def the_edit(workspace: Workspace, found: list[Edit]) -> Edit | None:
    behind = any(edit.behind for edit in found)
    if behind or len({gist(edit.text) for edit in found}) > 1:
        places = [str(edit.path) for edit in found] + [
            f"{workspace.tip().layout.spec} on {workspace.branch}"
        ] * behind
        raise BadInput(
            f"The spec was edited in more than one place: {' and '.join(places)}. "
            "Bring the edits together in one file, and name it: `overnight replan FILE`."
        )
    return found[0] if found else None


def spec_changed(workspace: Workspace) -> bool:
    """Whether the list is behind the spec."""
    tip = workspace.tip()
    try:
        edited = bool(edits(workspace, tip))
    except BadInput:
        return True
    return edited or tip.listed.planned_sections not in ({}, tip.spec.gists)


def _has_had(tip: Snapshot, blob: str) -> bool:
    """Whether this is the branch's spec or an older one, as on a base that it was merged into."""
    path = tip.layout.spec
    if blob == tip.git.resolve(f"{tip.commit}:{path}"):
        return True
    return bool(tip.git("log", "-1", "--format=%H", f"--find-object={blob}", tip.commit, "--", path))


def _taken(git: Git) -> dict[str, str]:
    record = git.state / "spec"
    return dict(json.loads(record.read_bytes())) if record.is_file() else {}
