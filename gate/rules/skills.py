"""A skill that is added or edited is well-formed."""

from collections.abc import Iterable

from gate.rules.rule import DiffRule, MergedDiff
from repository.skills import skill_violations


class SkillsValid(DiffRule):
    def inspect(self, diff: MergedDiff) -> Iterable[str]:
        return skill_violations(diff.merged, diff.changes)
