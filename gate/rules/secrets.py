"""No secret is added to a file."""

from collections.abc import Iterator

from gate.leaks import WrittenFile, new_secrets
from gate.rules.rule import DiffRule, TipDiff

SHOWN_PER_FILE = 3


class NoSecrets(DiffRule):
    def inspect_file(self, file: WrittenFile, diff: TipDiff) -> Iterator[str]:
        if file.is_copy:
            return
        for line, kind in new_secrets(diff.tip, file, diff.secrets)[:SHOWN_PER_FILE]:
            yield (
                f"{file.path}:{line} holds a secret ({kind}). "
                "Remove it; read it from the environment instead."
            )
