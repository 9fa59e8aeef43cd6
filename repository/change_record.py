"""The sections of `ai/.modify/ID.md`, which tell what each landing of a feature changed."""

import re
from collections.abc import Mapping
from enum import StrEnum


class ChangeHeading(StrEnum):
    CHANGED = "What changed"
    """It opens each landing."""
    FILES = "Files"
    AMENDED = "Amended checks"
    REJECTED = "Rejected in review"
    REVIEW = "Review"


HEADING = re.compile(rf"^## ({'|'.join(ChangeHeading)})$", re.MULTILINE)


def write_sections(sections: Mapping[ChangeHeading, str]) -> str:
    return "\n\n".join(f"## {heading}\n\n{text}" for heading, text in sections.items() if text)


def read_sections(record: str) -> list[tuple[ChangeHeading, str]]:
    _, *parts = HEADING.split(record)
    return [
        (ChangeHeading(heading), text.strip()) for heading, text in zip(parts[::2], parts[1::2], strict=True)
    ]
