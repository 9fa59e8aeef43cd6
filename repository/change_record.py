"""These names have moved to `repository.change`."""

from repository.change import ChangeHeading, read_sections, write_sections

__all__ = ["ChangeHeading", "read_sections", "write_sections"]
