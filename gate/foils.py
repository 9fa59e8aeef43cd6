"""Seeing checks fail: running them, with the candidate's fixtures, on a product that lacks their feature."""

import random
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractAsyncContextManager

from gate.claim import Case
from gate.evidence import Bench, demands_of
from gate.judge import Evidence, Fault, Unseen, not_passed, unseen
from gate.project import Project
from gate.proofs import Foil, Sighting
from gate.testing import TestRun
from gate.text import few
from sandbox.memory import Memory

SAMPLE = 5


class Foils:
    def __init__(self, bench: Callable[[Project, str], AbstractAsyncContextManager[Bench]]) -> None:
        self.bench = bench
        self._runs: Memory[tuple[Hashable, str], TestRun] = Memory()
        self._leaning: Memory[str, list[str]] = Memory()

    async def runs(self, case: Case) -> dict[str, tuple[Foil, TestRun]]:
        """How each new or changed check does without its feature."""
        new = case.claim.feature.kind != "chore"
        foils = {s.path: case.foil(s) for s in case.stakes if s.must_fail or (new and not s.before)}
        runs: dict[str, tuple[Foil, TestRun]] = {}
        for commit, name in dict.fromkeys(filter(None, foils.values())):
            paths = [path for path in foils if foils[path] == (commit, name)]
            runs |= {path: (name, run) for path, run in (await self._try(case, commit, paths)).items()}
        return runs

    async def sight(self, case: Case) -> tuple[dict[str, Sighting], dict[str, Unseen]]:
        """The checks that were seen to fail, and those that had to and were not."""
        gone = "{} has to be seen to fail, and the history before its feature is gone."
        seen, faults = {}, {s.path: Unseen(text=gone.format(s.path)) for s in case.stakes if s.must_fail}
        for path, (foil, run) in (await self.runs(case)).items():
            if not (why := unseen(run)):
                seen[path] = Sighting(on=foil, failed=[id for id in run.tests if run.tests[id] == "failed"])
                faults.pop(path, None)
            elif path in faults:
                text, output = f"{path} did not fail on {foil}: {why}.", "" if run.green else run.output
                # One that passes before its feature landed tests something else, whatever is broken for it.
                settled = foil == "the commit before the feature landed" and case.predates(path)
                breakable = not settled if run.green else foil != "the base"
                faults[path] = Unseen(text=text, output=output, breakable=breakable)
        return seen, faults

    async def doubts(self, case: Case, evidence: Evidence) -> list[Fault]:
        """What is wrong with the way in which the checks came to pass."""
        faults = list(_vanished(await self.runs(case), evidence))
        leaning = await self._leaning_on_fixtures(case)
        broken = [stake.path for stake in case.stakes if stake.path in case.claim.broken]
        for path in (*random.sample(leaning, min(len(leaning), SAMPLE)), *broken):
            if (before := case.predates(path)) and (await self._try(case, before, [path]))[path].green:
                id, changed = case.base.owners[path], few([path] if path in broken else case.fixtures)
                text = f"With your changes to {changed}, {path} passes even without {id}."
                faults.append(Fault(text=f"{text} Undo them, and mend the product.", feature=id))
        return faults

    async def _leaning_on_fixtures(self, case: Case) -> list[str]:
        """The earlier checks that pass on the candidate only thanks to its changes to fixtures."""
        base, git = case.base, case.git
        demands = demands_of(base, base.passing if case.fixtures else ())
        earlier = {path: demands[path] for path in demands.keys() - {stake.path for stake in case.stakes}}
        if not earlier:
            return []
        tree = git.edit(case.claim.candidate, {path: base.files.get(path) for path in case.fixtures})
        if tree not in self._leaning:
            leaning = []
            async with self.bench(base, git.commit(tree, [base.commit], "With the old fixtures")) as bench:
                ready = await bench.prepare() is None
                for runner in base.checks.runners:
                    files = sorted(path for path in earlier if earlier[path].runner == runner.pattern)
                    run = await bench.test(runner, files) if ready and files else None
                    leaning += [path for path in files if not_passed(earlier[path].tests or [], run)]
            self._leaning[tree] = leaning
        return self._leaning[tree]

    async def _try(self, case: Case, foil: str, paths: list[str]) -> dict[str, TestRun]:
        tests = case.tests_since(foil, paths)
        key = foil, frozenset(tests.items())
        runs = {path: self._runs[key, path] for path in paths if (key, path) in self._runs}
        if len(runs) < len(paths):
            commit = case.claim.candidate
            if (foil, tests) != (case.claim.base, case.changes):
                tree = case.git.edit(foil, tests)
                commit = case.git.commit(tree, [case.claim.base], "The checks without their feature")
            async with self.bench(case.base, commit) as bench:
                # A service may be part of the very feature that is missing.
                unready = await bench.prepare(insist=False)
                for path in paths:
                    if unready is None and (runner := case.base.checks.runner_for(path)):
                        runs[path] = self._runs[key, path] = await bench.test(runner, [path])
                    else:
                        runs[path] = TestRun(status=1, output=unready or "")
        return runs


def _vanished(runs: dict[str, tuple[Foil, TestRun]], evidence: Evidence) -> Iterator[Fault]:
    for path, (foil, run) in runs.items():
        if path in evidence.alone and foil != "the commit before the feature landed":
            # A group whose set-up fails is reported as one test, and otherwise as its members.
            groups = {test.rpartition(" > ")[0] + " > " for test in evidence.alone[path].tests}
            ran = [
                test
                for test, result in run.tests.items()
                if result != "skipped" and not any(group.startswith(f"{test} > ") for group in groups)
            ]
            if lost := not_passed(ran, evidence.alone[path]):
                yield Fault(
                    text=f"{path}: {few(lost)} ran on {foil}, but not now. Undo what drops or renames them."
                )
