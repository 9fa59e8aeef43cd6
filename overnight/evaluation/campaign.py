"""Running every trial that is not scored yet, side by side, under one budget."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from harness.budget import RunBudget
from overnight.evaluation.arms import Arm
from overnight.evaluation.gated import build_gated
from overnight.evaluation.plain import build_plain
from overnight.evaluation.record import Record
from overnight.evaluation.scoring import NO_SETUP, expected_tests, score
from overnight.evaluation.store import Store
from overnight.evaluation.task import Task
from overnight.evaluation.trial import Paused, Trial
from overnight.format import dollars
from overnight.wiring import models_for
from repository.disk import save
from repository.errors import BadInput, InfrastructureError

UNPINNED = {
    *("base_url", "api_key", "anthropic_api_key", "openai_api_key", "allow_hosts", "pass_env", "mounts"),
    *("hide", "cache_gb", "notify", "after_run", "mcp"),
}
"""Settings that a person may have to mend before a resume, or that may hold a secret."""


class Campaign:
    def __init__(
        self,
        tasks: Sequence[Task],
        arms: Sequence[Arm],
        trials: int,
        budget_usd: float,
        store: Store,
        tell: Callable[[str], None],
    ) -> None:
        self.tasks, self.arms, self.store, self.tell = tasks, arms, store, tell
        earlier = {(each.arm, each.task, each.number): each for each in store.records()}
        self.run_budget = RunBudget(budget_usd)
        self.run_budget.spent = sum(each.cost_usd + each.lost_usd for each in earlier.values())
        # In this order, a budget that runs out leaves whole rounds, and every arm on the same tasks.
        self.plan = [
            (task, arm, earlier.get(key) or Record(arm=arm.name, task=task.name, number=number))
            for number in range(1, trials + 1)
            for task in tasks
            for arm in arms
            for key in [(arm.name, task.name, number)]
        ]
        self.models: dict[str, str] = {}
        """By arm."""
        self._expected: dict[str, list[str]] = {}
        self._halted = False

    @property
    def records(self) -> list[Record]:
        return [record for _, _, record in self.plan]

    def tests_of(self, task: Task) -> set[str]:
        """The ids of its hidden tests. With no reference solution, only the trials can tell them all."""
        scores = [] if task.has_solution else [each.score for each in self.records if each.task == task.name]
        return set(self._expected[task.name]).union(*(each.passed + each.failed for each in scores if each))

    async def run(self, parallel: int) -> None:
        for arm in self.arms:
            for task in self.tasks:
                self.store.pin(arm.name, task.name, await self._conditions(arm, task))
        done = sum(bool(record.score) for record in self.records)
        models = ", ".join(dict.fromkeys(self.models.values()))
        self.tell(
            f"Model {models}, budget {dollars(self.run_budget.usd)} in all "
            f"({dollars(self.run_budget.spent)} spent). {done} of {len(self.plan)} trials are scored already."
        )
        for task in self.tasks:
            self._expected[task.name] = await self._try_tests(task)
        waiting = (each for each in self.plan if not each[2].score)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(min(parallel, len(self.plan))):
                    group.create_task(self._work(waiting))
        except* OSError as errors:  # Not even a trial's record could be saved.
            raise errors.exceptions[0] from None

    async def _conditions(self, arm: Arm, task: Task) -> dict[str, Any]:
        """Also checks the arm's models and keys."""
        settings = arm.settings(task)
        models = models_for(settings)
        await models.close()
        self.models[arm.name] = models.default
        pinned = settings.model_dump(mode="json", exclude=UNPINNED)
        return pinned | {"model": models.default, "version of the task": task.digest}

    async def _try_tests(self, task: Task) -> list[str]:
        path = self.store.folder / "tests" / f"{task.name}-{task.digest[:16]}.txt"
        if not path.exists():
            self.tell(f"Trying the hidden tests of {task.name}.")
            tests = await expected_tests(task, self.arms[0].settings(task), self.store.folder)
            save(path, "".join(f"{test}\n" for test in tests))
        return path.read_bytes().decode().split("\n")[:-1]

    async def _work(self, waiting: Iterator[tuple[Task, Arm, Record]]) -> None:
        for task, arm, record in waiting:
            if record.built or not (self._halted or self.run_budget.exhausted()):
                folder = self.store.place(arm.name, task.name) / str(record.number)
                await self._carry(Trial(task, arm, record, folder, self.run_budget, self.tell))

    async def _carry(self, trial: Trial) -> None:
        record = trial.record
        record.fault = ""
        trial.save()
        try:
            if not record.built:
                await (build_plain if trial.arm.plain else build_gated)(trial)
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
        except Paused:
            trial.say("Paused: the total budget is spent.")
        except (BadInput, InfrastructureError, OSError) as error:
            record.fault = str(error) or type(error).__name__
            self._halted |= trial.account_failed
            trial.say(f"Not scored: {record.fault}")
        finally:
            trial.save()
