"""No agent changes Overnight's records or settings, and a frozen check changes only by an amendment."""

from collections.abc import Iterator

from gate.rules.rule import DiffRule, MergedDiff
from repository.text import few


class ProtectedFilesUntouched(DiffRule):
    def inspect(self, diff: MergedDiff) -> Iterator[str]:
        if records := [path for path in diff.changes if diff.tip.layout.is_protected(path)]:
            yield f"{few(records)}: only Overnight and the user may change these. Restore them."
        amended = {
            path
            for each in diff.submissions
            for path in each.affected_paths
            if path in each.submission.amendments
        }
        if frozen := [path for path in diff.changes if path in diff.tip.owners and path not in amended]:
            yield (
                f"{few(frozen)}: a frozen check can be amended with amend_check, but not removed. Restore it."
            )
