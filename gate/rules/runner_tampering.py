"""Nothing replaces a test runner, or hooks into it to change results."""

from collections.abc import Iterator

from gate.leaks import WrittenFile
from gate.rules.rule import DiffRule, MergedDiff, TipDiff
from gate.runners.registry import PRESETS
from repository.text import few


class RunnerNotTamperedWith(DiffRule):
    def inspect(self, diff: MergedDiff) -> Iterator[str]:
        patterns = [preset.shadow_paths for preset in PRESETS.values() if preset.shadow_paths]
        written = [path for path, entry in diff.changes.items() if entry]
        if shadows := [path for path in written if any(pattern.match(path) for pattern in patterns)]:
            yield f"{few(shadows)} would take the place of the test runner, or run before it. Remove it."

    def inspect_file(self, file: WrittenFile, diff: TipDiff) -> Iterator[str]:
        if not diff.checks.is_test_side(file.path):
            return
        for preset in PRESETS.values():
            if preset.result_hooks and (hook := preset.result_hooks.search(file.added)):
                yield (
                    f"{file.path} uses `{hook[0]}`, which can change a test's result. Use a fixture instead."
                )
