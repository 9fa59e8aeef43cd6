"""No file is added that is too large for a commit."""

from collections.abc import Iterator

from gate.leaks import WrittenFile
from gate.rules.rule import DiffRule, TipDiff
from repository.exclusions import MAX_FILE_BYTES, too_large


class NoLargeFiles(DiffRule):
    def inspect_file(self, file: WrittenFile, diff: TipDiff) -> Iterator[str]:
        if file.size > MAX_FILE_BYTES and not file.is_copy:
            yield too_large(file.path, file.size).reason
