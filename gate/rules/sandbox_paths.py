"""No file names a path that exists only in a sandbox."""

import re
from collections.abc import Iterator

from gate.leaks import WrittenFile
from gate.rules.rule import DiffRule, TipDiff

# The folders of a confined sandbox, and of one that is a plain folder in the cache. They are not the end
# of a longer path or of an address, but may follow an option such as `-I`.
SANDBOX_PATH = re.compile(
    r"(?:(?<![\w.})~])|(?<=-[A-Za-z]))/sandbox/(?:(?:repo|scratch)(?![\w-])|home/\.)"
    r"|/overnight/sandboxes/[0-9a-f]{12}/slot-\d+"
)


class NoSandboxPaths(DiffRule):
    def inspect_file(self, file: WrittenFile, diff: TipDiff) -> Iterator[str]:
        if file.is_copy or "/sandbox" not in file.added:
            return
        if found := SANDBOX_PATH.search(file.added):
            line = file.added.count("\n", 0, found.start()) + 1
            yield (
                f"{file.path}:{line} names {found[0]}, which exists only in this sandbox and in no clone. "
                "Use a path that is relative to the file or to the repository's root."
            )
