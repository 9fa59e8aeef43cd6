"""The repository that a command works in: its settings, and the branch on which its work lands."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from overnight.settings import Settings, load
from repository.base_branch import base_commit, has_all_work
from repository.errors import BadInput
from repository.git import Git
from repository.layout import SETTINGS
from repository.refs import checked_out, current_name, refs_of, tip_of
from repository.snapshot import Snapshot

WORK_BRANCH = "overnight/work"


@dataclass(frozen=True)
class Workspace:
    git: Git
    settings: Settings
    branch: str

    @classmethod
    def open(cls, folder: Path, flags: Mapping[str, Any] = {}) -> Self:
        """Open the folder's repository without changing it. `flags` are the command line's settings."""
        git = Git.find(folder)
        workspace = cls.of(git, flags) if git else None
        if not workspace:
            raise BadInput(f"{folder.resolve()} is not initialised. Start with `overnight init SPEC`.")
        return workspace

    @classmethod
    def of(cls, git: Git, flags: Mapping[str, Any]) -> Self | None:
        """Find the work branch and its settings. Return None if the repository is not initialised."""
        local = checked_out_settings(git)
        settings = load(local, flags)
        current = checked_out(git)
        named = settings.branch or remembered_branch(git)
        for name, base in ((named, settings.base), (WORK_BRANCH, None), (current, None)):
            branch = current_name(git, name) if name else None
            tip = _landed_commit(git, branch, base) if branch else None
            if not branch or not tip or not Snapshot.at(git, tip).initialised:
                continue
            if branch != current or not local:
                stored = load(git.blobs([f"{tip}:{SETTINGS}"])[0], flags)
                if local:
                    # A file that the user wrote before `init` does not name the base yet.
                    settings = settings.model_copy(update={"base": settings.base or stored.base})
                else:
                    settings = stored
            if settings.base:
                settings = settings.model_copy(update={"base": current_name(git, settings.base)})
            return cls(git, settings, branch)
        # A clone in CI may have no branch at all, only a checked-out commit.
        if local and named and (head := git.resolve("HEAD")) and Snapshot.at(git, head).initialised:
            return cls(git, settings, named)
        return None

    def tip(self) -> Snapshot:
        """Return the newest landed commit. In a clone without branches, that is the checked-out one."""
        commit = _landed_commit(self.git, self.branch, self.settings.base)
        return Snapshot.at(self.git, commit or self.git("rev-parse", "HEAD"))

    def uncommitted(self, path: str) -> str | None:
        """Return a warning if the user has changed this file and not committed it."""
        changed = self.git.ask("--no-optional-locks", "diff", "--name-only", "HEAD", "--", path)
        return f"Uncommitted changes to {path} don't count. Commit them to be heard." if changed else None


def _landed_commit(git: Git, branch: str, base: str | None) -> str | None:
    """Return the work branch's newest commit, including commits that wait to be delivered to it.

    A deleted work branch starts again from its base, unless that would lose landed work.
    """
    refs = refs_of(git, branch)
    if refs.local:
        return refs.pending.commit if refs.pending else refs.local
    start = base_commit(git, base) if base else None
    if backup := refs.backup:
        merged = start is not None and has_all_work(Snapshot.at(git, backup), start)
        if not merged and (not refs.remote or git.contains(backup, refs.remote)):
            return refs.pending.commit if refs.pending else backup
    return tip_of(git, branch) or start


def checked_out_settings(git: Git) -> bytes | None:
    path = git.root / SETTINGS
    return path.read_bytes() if path.is_file() else None


def remembered_branch(git: Git) -> str | None:
    """Return the branch that `init` chose. It is needed when the checkout lacks the settings file."""
    path = git.state / "branch"
    return path.read_text("utf-8").strip() if path.is_file() else None
