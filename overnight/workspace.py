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
        """Opening changes nothing."""
        git = Git.find(folder)
        if not (workspace := git and cls.of(git, flags)):
            raise BadInput(f"{folder.resolve()} is not initialised. Start with `overnight init SPEC`.")
        return workspace

    @classmethod
    def of(cls, git: Git, flags: Mapping[str, Any]) -> Self | None:
        """None if the repository is not initialised."""
        settings = load(local := checked_out_settings(git), flags)
        current = checked_out(git)
        named = settings.branch or remembered_branch(git)
        for name, base in ((named, settings.base), (WORK_BRANCH, None), (current, None)):
            branch = name and current_name(git, name)
            tip = branch and _landed(git, branch, base)
            if branch and tip and Snapshot.at(git, tip).initialised:
                if branch != current or not local:
                    stored = load(git.blobs([f"{tip}:{SETTINGS}"])[0], flags)
                    # A file that the person wrote before `init` doesn't know the base yet.
                    base = settings.base or stored.base
                    settings = settings.model_copy(update={"base": base}) if local else stored
                if settings.base:
                    settings = settings.model_copy(update={"base": current_name(git, settings.base)})
                return cls(git, settings, branch)
        if local and named and (head := git.resolve("HEAD")) and Snapshot.at(git, head).initialised:
            return cls(git, settings, named)
        return None

    def tip(self) -> Snapshot:
        """The newest landed commit. A clone that has no branch at all, as in CI, has it checked out."""
        commit = _landed(self.git, self.branch, self.settings.base)
        return Snapshot.at(self.git, commit or self.git("rev-parse", "HEAD"))

    def uncommitted(self, path: str) -> str | None:
        """A warning, if the person has changed this file and not committed it."""
        changed = self.git.ask("--no-optional-locks", "diff", "--name-only", "HEAD", "--", path)
        return f"Uncommitted changes to {path} don't count. Commit them to be heard." if changed else None


def _landed(git: Git, branch: str, base: str | None) -> str | None:
    """A work branch that was deleted starts again from its base, unless that would lose landed work."""
    refs = refs_of(git, branch)
    if refs.local:
        return refs.pending.commit if refs.pending else refs.local
    start = base and base_commit(git, base)
    if backup := refs.backup:
        merged = start and has_all_work(Snapshot.at(git, backup), start)
        if not merged and (not refs.remote or git.contains(backup, refs.remote)):
            return refs.pending.commit if refs.pending else backup
    return tip_of(git, branch) or start


def checked_out_settings(git: Git) -> bytes | None:
    path = git.root / SETTINGS
    return path.read_bytes() if path.is_file() else None


def remembered_branch(git: Git) -> str | None:
    """The branch that `init` chose, for when the checkout doesn't hold the settings."""
    path = git.state / "branch"
    return path.read_text("utf-8").strip() if path.is_file() else None
