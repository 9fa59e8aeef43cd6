"""The conflict markers of a merge that Overnight made are not committed."""

import re
from collections.abc import Iterator

from gate.leaks import WrittenFile
from gate.rules.rule import DiffRule, TipDiff

CONFLICT = re.compile(r"^<{7} [0-9a-f]{40,64}$", re.MULTILINE)


class NoConflictMarkers(DiffRule):
    def inspect_file(self, file: WrittenFile, diff: TipDiff) -> Iterator[str]:
        if not file.is_copy and CONFLICT.search(file.added):
            yield f"{file.path} still holds conflict markers. Keep what both sides meant, and remove them."
