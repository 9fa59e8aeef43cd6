"""The repository that a command works in: its settings, and the branch on which its work lands."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from overnight.settings import Settings, load
from repository.base_branch import base_commit, has_all_work
from repository.errors import BadInput
from repository.git import Git
from repository.layout import SETTINGS
from repository.refs import checked_out, current_name, possible_new_names, refs_of, remember_name, tip_of
from repository.snapshot import Snapshot
from repository.text import few

WORK_BRANCH = "overnight/work"


@dataclass(frozen=True)
class Workspace:
    git: Git
    settings: Settings
    branch: str

    @classmethod
    def open(cls, folder: Path, flags: Mapping[str, Any] = {}) -> Self:
        """Open the folder's repository without changing a ref or a checkout. `flags` override settings."""
        git = Git.find(folder)
        workspace = cls.of(git, flags) if git else None
        if git and not workspace and (name := remembered_branch(git)) and not refs_of(git, name).local:
            raise BadInput(
                f"The work branch {name} is gone. If you renamed it, run `git branch -m NEW_NAME "
                f"{shlex.quote(name)}`. To start over, run `overnight init SPEC`."
            )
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
            branch = _find_work_branch(git, name, settings.base, flags) if name else None
            tip = _landed_commit(git, branch, base) if branch else None
            if not name or not branch or not tip or not Snapshot.at(git, tip).initialised:
                continue
            if branch != current or not local:
                stored = load(git.blobs([f"{tip}:{SETTINGS}"])[0], flags)
                if local:
                    # A file that the user wrote before `init` does not name the base yet.
                    settings = settings.model_copy(update={"base": settings.base or stored.base})
                else:
                    settings = stored
            remember_name(git, name, branch)
            if settings.base:
                base = current_name(git, settings.base)
                if git.resolve(f"refs/heads/{base}"):
                    remember_name(git, settings.base, base)
                settings = settings.model_copy(update={"base": base})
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


def _find_work_branch(git: Git, name: str, base: str | None, flags: Mapping[str, Any]) -> str:
    """Return the work branch's name now. Without a record of a rename, look for the branch with its work."""
    branch = current_name(git, name)
    refs = refs_of(git, branch)
    if refs.local or not refs.backup:
        return branch
    base = base or load(git.blob(f"{refs.backup}:{SETTINGS}"), flags).base
    base = base if base != name else None
    start = base_commit(git, base) if base else None
    if start and git.contains(start, refs.backup):
        return branch  # The work was merged, so any branch that was made from the base holds it.
    candidates = possible_new_names(git, refs.backup)
    if not candidates:
        return branch
    base_is_gone = base and not start
    if len(candidates) == 1 and not base_is_gone:
        return candidates[0]
    also = f" The base branch {base} is gone too, so bring that back first." if base_is_gone else ""
    raise BadInput(
        f"The work branch {name} is gone, and its commits are on {few(candidates)}.{also} "
        f"If you renamed the work branch, run `git branch -m NEW_NAME {shlex.quote(name)}`. "
        f"If you deleted it, run `git branch {shlex.quote(name)} {refs.backup[:12]}`."
    )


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
