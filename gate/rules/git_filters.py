"""No change writes a path that git stores through a filter, such as git-crypt or LFS."""

from collections.abc import Iterable

from gate.rules.rule import DiffRule, MergedDiff
from repository.filters import filter_violations


class GitFiltersRespected(DiffRule):
    def inspect(self, diff: MergedDiff) -> Iterable[str]:
        return filter_violations(diff.tip, diff.merged, diff.changes)
