"""The repository that a command works in: its settings, and the branch on which its work lands."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from gate.layout import SETTINGS
from gate.project import Project
from gate.refs import checked_out, tip_of
from overnight.settings import Settings, load
from sandbox.errors import BadInput
from sandbox.git import Git

WORK_BRANCH = "overnight/work"


@dataclass(frozen=True)
class Home:
    git: Git
    settings: Settings
    branch: str

    @classmethod
    def open(cls, folder: Path, flags: Mapping[str, Any] = {}) -> Self:
        """Opening changes nothing."""
        git = Git.find(folder)
        if not (home := git and cls.of(git, flags)):
            raise BadInput(f"{folder.resolve()} is not initialised. Start with `overnight init SPEC`.")
        return home

    @classmethod
    def of(cls, git: Git, flags: Mapping[str, Any]) -> Self | None:
        """None if the repository is not initialised."""
        settings = load(local := checked_out_settings(git), flags)
        current = checked_out(git)
        # A work branch that was merged and deleted starts again from its base. A renamed one is checked out.
        named = settings.branch or remembered_branch(git)
        for branch, base in ((named, settings.base), (WORK_BRANCH, None), (current, None)):
            tip = branch and (tip_of(git, branch) or (base and tip_of(git, base)))
            if branch and tip and Project.at(git, tip).initialised:
                if branch != current or not local:
                    stored = load(git.blobs([f"{tip}:{SETTINGS}"])[0], flags)
                    # A file that the person wrote before `init` doesn't know the base yet.
                    base = settings.base or stored.base
                    settings = settings.model_copy(update={"base": base}) if local else stored
                return cls(git, settings, branch)
        if local and named and (head := git.resolve("HEAD")) and Project.at(git, head).initialised:
            return cls(git, settings, named)
        return None

    def tip(self) -> Project:
        """The newest landed commit. A clone that has no branch at all, as in CI, has it checked out."""
        base = self.settings.base
        commit = tip_of(self.git, self.branch) or (base and tip_of(self.git, base))
        return Project.at(self.git, commit or self.git("rev-parse", "HEAD"))

    def uncommitted(self, path: str) -> str | None:
        """A warning, if the person has changed this file and not committed it."""
        changed = self.git.ask("--no-optional-locks", "diff", "--name-only", "HEAD", "--", path)
        return f"Uncommitted changes to {path} don't count. Commit them to be heard." if changed else None


def checked_out_settings(git: Git) -> bytes | None:
    path = git.root / SETTINGS
    return path.read_bytes() if path.is_file() else None


def remembered_branch(git: Git) -> str | None:
    """The branch that `init` chose, for when the checkout doesn't hold the settings."""
    path = git.state / "branch"
    return path.read_text("utf-8").strip() if path.is_file() else None
