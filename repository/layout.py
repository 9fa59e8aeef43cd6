"""Where Overnight's files are in a user's repository, and which other files are lock files."""

import fnmatch
import re
from collections.abc import Container
from dataclasses import dataclass, fields
from pathlib import PurePosixPath
from typing import Self

SETTINGS = "overnight.toml"
MAP = "AGENTS.md"
PLANS, CHANGES, PROOFS = FOLDERS = "ai/.plan", "ai/.modify", "ai/proofs"

LOCK_FILES = (
    *("*.lock", "*.lockb", "*.lockfile", "*.sum", "*.resolved", "*shrinkwrap.json", "pylock*.toml"),
    *("*[.-]lock.json", "*[.-]lock.yaml", "*[.-]lock.yml", "*.lock.hcl"),
)
"""Patterns for the names of the files in which package managers pin versions."""
WITHOUT_LOCK_FILES = tuple(f":(exclude,glob)**/{pattern}" for pattern in LOCK_FILES)
"""Pathspecs that leave those files out of a diff."""
LOCK_FILE_NAME = re.compile("|".join(map(fnmatch.translate, LOCK_FILES)))


def is_lock_file(path: str) -> bool:
    return LOCK_FILE_NAME.match(path.rpartition("/")[2]) is not None


def other_name(path: str) -> str:
    """Return the name that Overnight uses if the usual one is taken. If both exist, it is Overnight's."""
    usual = PurePosixPath(path)
    return str(usual.with_suffix(f".overnight{usual.suffix}"))


@dataclass(frozen=True)
class Layout:
    spec: str = "ai/spec.md"
    features: str = "features.json"
    progress: str = "progress.txt"
    setup: str = "init.sh"

    @classmethod
    def of(cls, files: Container[str]) -> Self:
        """Return the layout of a project that has these files."""
        others = {field.name: other_name(str(field.default)) for field in fields(cls)}
        return cls(**{role: path for role, path in others.items() if path in files})

    @classmethod
    def beside(cls, files: Container[str]) -> Self:
        """Return a layout for a new project, with names that none of these files has."""
        usual = {field.name: str(field.default) for field in fields(cls)}
        return cls(**{role: other_name(path) for role, path in usual.items() if path in files})

    @property
    def record_paths(self) -> tuple[str, ...]:
        """The files and folders of Overnight's records, which no test depends on."""
        return (self.spec, self.features, self.progress, *FOLDERS)

    def is_record(self, path: str) -> bool:
        """Whether this is one of `record_paths`, or lies in one of those folders."""
        return path in self.record_paths or path.startswith(RECORD_PREFIXES)

    def is_protected(self, path: str) -> bool:
        """Whether no agent may change this. Letter case is ignored, as some file systems ignore it."""
        path = path.lower()
        return self.is_record(path) or path == SETTINGS or (path in OTHER_NAMES and path != self.setup)


RECORD_PREFIXES = tuple(f"{folder}/" for folder in FOLDERS)
OTHER_NAMES = tuple(other_name(str(field.default)) for field in fields(Layout))
