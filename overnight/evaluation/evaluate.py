"""An evaluation from end to end: it checks what was asked, runs the trials, and works out the result."""

import asyncio
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.budget import RunBudget
from harness.providers.endpoints import key_settings
from overnight.awake import awake
from overnight.evaluation import comparison
from overnight.evaluation.arms import Arm, Axes, arms_of
from overnight.evaluation.metrics import metrics_of, of_arm, scored_trial
from overnight.evaluation.result import EvalResult, TaskInfo, UnscoredTrial
from overnight.evaluation.scoring import NO_SETUP, expected_tests, score
from overnight.evaluation.solvers import solve_plain, solve_with_overnight
from overnight.evaluation.store import ResultsFolder
from overnight.evaluation.task import EvalTask, folders_to_hide
from overnight.evaluation.trial import Trial, TrialPaused, TrialRecord
from overnight.format import dollars
from overnight.settings import load
from overnight.wiring import models_for
from repository.disk import save
from repository.documents import parse_json, validate
from repository.errors import BadInput, InfrastructureError
from repository.threads import in_thread

UNPINNED_SETTINGS = {
    "base_url",
    "allow_hosts",
    "pass_env",
    "mounts",
    "hide",
    "cache_gb",
    "notify",
    "after_run",
    "mcp",
}
"""These may change between resumes, as may the keys: a person may have to mend them, or they hold secrets."""
TRIAL_FLAGS = {"temporal": "", "notify": [], "after_run": ""}
"""Trials use no workers, which would not hide the tasks, and nobody is notified of them."""


class TrialRunner:
    """Runs every trial that is not scored yet, side by side, under one budget."""

    def __init__(
        self,
        tasks: Sequence[EvalTask],
        arms: Sequence[Arm],
        trials: int,
        budget_usd: float,
        store: ResultsFolder,
        announce: Callable[[str], None],
    ) -> None:
        self.tasks, self.arms, self.store, self.announce = tasks, arms, store, announce
        earlier = {(each.arm, each.task, each.number): each for each in store.records()}
        self.run_budget = RunBudget(budget_usd)
        self.run_budget.spent = sum(each.cost_usd + each.lost_usd for each in earlier.values())
        # In this order, a budget that runs out leaves whole rounds, and every arm on the same tasks.
        self.plan: list[tuple[EvalTask, Arm, TrialRecord]] = []
        for number, task, arm in itertools.product(range(1, trials + 1), tasks, arms):
            record = earlier.get((arm.name, task.name, number))
            self.plan.append((task, arm, record or TrialRecord(arm=arm.name, task=task.name, number=number)))
        self.models: dict[str, str] = {}
        """The name of each arm's model."""
        self._expected: dict[str, list[str]] = {}
        """The hidden tests that each task reported before any trial."""
        self._account_failed = False
        """Once the key or the credit has failed, no further trial is built."""

    @property
    def records(self) -> list[TrialRecord]:
        return [record for _, _, record in self.plan]

    def tests_of(self, task: EvalTask) -> set[str]:
        """Return the ids of its hidden tests. With no reference solution, any that a trial reported count."""
        tests = set(self._expected[task.name])
        if not task.has_solution:
            for record in self.records:
                if record.task == task.name and record.score:
                    tests.update(record.score.passed, record.score.failed)
        return tests

    async def run(self, parallel: int) -> None:
        for arm in self.arms:
            for task in self.tasks:
                self.store.pin(arm.name, task.name, await self._conditions(arm, task))
        done = len([record for record in self.records if record.score])
        models = ", ".join(dict.fromkeys(self.models.values()))
        self.announce(
            f"Model {models}, budget {dollars(self.run_budget.usd)} in all "
            f"({dollars(self.run_budget.spent)} spent). {done} of {len(self.plan)} trials are scored already."
        )
        for task in self.tasks:
            self._expected[task.name] = await self._expected_tests(task)
        waiting = ((task, arm, record) for task, arm, record in self.plan if not record.score)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(parallel, len(self.plan))):
                    group.create_task(self._run_waiting(waiting))
        except* OSError as errors:  # Not even a trial's record could be saved.
            raise errors.exceptions[0] from None

    async def _conditions(self, arm: Arm, task: EvalTask) -> dict[str, Any]:
        """Return what has to stay the same between resumes. This also checks the arm's models and keys."""
        settings = arm.settings(task)
        models = models_for(settings)
        await models.close()
        self.models[arm.name] = models.default
        pinned = settings.model_dump(mode="json", exclude={*UNPINNED_SETTINGS, *key_settings()})
        return pinned | {"model": models.default, "version of the task": task.digest}

    async def _expected_tests(self, task: EvalTask) -> list[str]:
        """Return the ids of the hidden tests, which are run once for each version of a task."""
        path = self.store.folder / "tests" / f"{task.name}-{task.digest[:16]}.txt"
        if not path.exists():
            self.announce(f"Trying the hidden tests of {task.name}.")
            tests = await expected_tests(task, self.arms[0].settings(task), self.store.folder)
            save(path, "".join(f"{test}\n" for test in tests))
        return path.read_bytes().decode().split("\n")[:-1]

    async def _run_waiting(self, waiting: Iterator[tuple[EvalTask, Arm, TrialRecord]]) -> None:
        for task, arm, record in waiting:
            if record.built or not (self._account_failed or self.run_budget.exhausted()):
                folder = self.store.trial_folder(record)
                await self._run_trial(Trial(task, arm, record, folder, self.run_budget, self.announce))

    async def _run_trial(self, trial: Trial) -> None:
        record = trial.record
        record.fault = ""
        trial.save()
        try:
            if not record.built:
                solve = solve_plain if trial.arm.plain else solve_with_overnight
                await solve(trial)
            found, output = await score(trial.task, trial.git, record.commit, trial.settings)
            save(trial.folder / "hidden-tests.txt", output)
            if found.trouble == NO_SETUP and record.claimed and not trial.arm.plain:
                raise InfrastructureError(
                    "init.sh fails, though the gate ran it as it stands. See hidden-tests.txt."
                )
            record.score = found
            tests = self.tests_of(trial.task)
            passed = len(tests.intersection(found.passed))
            trial.say(f"{passed} of {len(tests)} hidden tests pass ({dollars(record.cost_usd)}).")
        except TrialPaused:
            trial.say("Paused: the total budget is spent.")
        except (BadInput, InfrastructureError, OSError) as error:
            record.fault = str(error) or type(error).__name__
            self._account_failed |= trial.account_failed
            trial.say(f"Not scored: {record.fault}")
        finally:
            trial.save()


@dataclass(frozen=True)
class EvalRequest:
    """The arguments of `overnight eval`."""

    tasks: Sequence[EvalTask]
    axes: Axes
    plain: bool
    trials: int
    parallel: int
    budget_usd: float | None
    flags: Mapping[str, Any]
    out: Path
    against: Path | None
    predicted: Sequence[str]


async def evaluate(request: EvalRequest, announce: Callable[[str], None]) -> EvalResult:
    store, settings = ResultsFolder(request.out), load(None, request.flags)
    hidden = await in_thread(folders_to_hide, request.tasks, store.folder)
    flags = {**request.flags, **TRIAL_FLAGS, "hide": [*settings.hide, *hidden]}
    arms = arms_of(request.axes, flags, plain=request.plain)
    for arm in arms:
        arm.settings(request.tasks[0])  # This refuses bad settings before the results folder is made.
    earlier = _read_earlier(request, store)
    with store.locked(), awake():
        budget = request.budget_usd or settings.budget.run_usd
        runner = TrialRunner(request.tasks, arms, request.trials, budget, store, announce)
        try:
            await runner.run(request.parallel)
        except asyncio.CancelledError:
            announce("Interrupted. The same command carries on from here.")
            raise
        result = _build_result(runner, request.axes)
        if earlier:
            result.against = comparison.against(result, earlier, request.predicted)
        save(store.result, result.model_dump_json(indent=2) + "\n")
    return result


def _read_earlier(request: EvalRequest, store: ResultsFolder) -> EvalResult | None:
    """Read the result to compare with. One that allows no comparison is refused before any trial runs."""
    if not (path := request.against):
        if request.predicted:
            raise BadInput("`--predict` needs `--against`, the result from before the change.")
        return None
    if not path.is_file():
        raise BadInput(f"There is no file {path}. Give `--against` the result.json of an evaluation.")
    earlier = validate(EvalResult, parse_json(path.read_bytes(), str(path)), f"{path} is not a result")
    shared = comparison.unchanged({task.name: task.digest for task in request.tasks}, earlier)
    if not shared:
        raise BadInput(f"{path} has no scored trial of any of these tasks as they are now.")
    if unknown := [name for name in request.predicted if name not in shared]:
        raise BadInput(f"`--predict {unknown[0]}` names none of the tasks to compare: {', '.join(shared)}.")
    if {row.started for row in earlier.scored} & {record.started for record in store.records()}:
        raise BadInput(
            f"{store.folder} holds the trials of {path}, which would be compared with themselves. "
            "Give `--out` a new folder."
        )
    return earlier


def _build_result(runner: TrialRunner, axes: Axes) -> EvalResult:
    tests = {task.name: runner.tests_of(task) for task in runner.tasks}
    rows = []
    for task, _, record in runner.plan:
        if record.score:
            row = scored_trial(record, record.score, tests[task.name], len(task.manifest.answers))
            row.folder = str(runner.store.trial_folder(record))
            rows.append(row)
    arms = {arm.name: metrics_of(of_arm(rows, arm.name)) for arm in runner.arms}
    return EvalResult(
        **dict(arms[runner.arms[0].name]),
        arms=arms,
        models=runner.models,
        tasks={
            task.name: TaskInfo(
                digest=task.digest, written_by=task.manifest.written_by, hidden_tests=len(tests[task.name])
            )
            for task in runner.tasks
        },
        differences=comparison.between_arms(runner.arms, rows),
        shapley=comparison.shapley_shares(axes, runner.arms, rows),
        budget_usd=runner.run_budget.usd,
        spent_usd=runner.run_budget.spent,
        unscored=[
            UnscoredTrial(**record.model_dump(include=set(UnscoredTrial.model_fields)))
            for record in runner.records
            if not record.score
        ],
        scored=rows,
    )
