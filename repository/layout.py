"""Where Overnight's files are in a user's repository."""

from collections.abc import Container
from dataclasses import dataclass, fields
from pathlib import PurePosixPath
from typing import Self

SETTINGS = "overnight.toml"
MAP = "AGENTS.md"
PLANS, CHANGES, PROOFS = FOLDERS = "ai/.plan", "ai/.modify", "ai/proofs"


def other_name(path: str) -> str:
    """For a repository in which the usual name was taken. Where both exist, this one is Overnight's."""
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
        others = {field.name: other_name(str(field.default)) for field in fields(cls)}
        return cls(**{role: path for role, path in others.items() if path in files})

    @classmethod
    def beside(cls, files: Container[str]) -> Self:
        """Names that leave these files alone."""
        usual = {field.name: str(field.default) for field in fields(cls)}
        return cls(**{role: other_name(path) for role, path in usual.items() if path in files})

    def is_record(self, path: str) -> bool:
        """Whether this is Overnight's memory, which no test depends on."""
        return path in (self.spec, self.features, self.progress) or f"{path}/".startswith(RECORD_PREFIXES)

    def is_protected(self, path: str) -> bool:
        """Whether no agent may change this. Letter case is ignored, as some file systems ignore it."""
        path = path.lower()
        return self.is_record(path) or path == SETTINGS or (path in OTHER_NAMES and path != self.setup)


RECORD_PREFIXES = tuple(f"{folder}/" for folder in FOLDERS)
OTHER_NAMES = tuple(other_name(str(field.default)) for field in fields(Layout))
