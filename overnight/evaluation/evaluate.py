"""An evaluation from end to end: check what was asked, run the trials, and work the result out."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from overnight.awake import awake
from overnight.evaluation import comparison
from overnight.evaluation.arms import Axes, arms_of
from overnight.evaluation.campaign import Campaign
from overnight.evaluation.figures import figures_of, of_arm, row_of
from overnight.evaluation.result import Result, TaskFacts, Unscored
from overnight.evaluation.secrecy import to_hide
from overnight.evaluation.store import Store
from overnight.evaluation.task import Task
from overnight.settings import load
from repository.disk import save
from repository.documents import parse_json, validate
from repository.errors import BadInput

STAY_HERE = {"temporal": "", "notify": [], "after_run": ""}
"""A worker elsewhere would not hide the tasks, and a trial is no news."""


@dataclass(frozen=True)
class Request:
    tasks: Sequence[Task]
    axes: Axes
    plain: bool
    trials: int
    parallel: int
    budget_usd: float | None
    flags: Mapping[str, Any]
    out: Path
    against: Path | None
    predicted: Sequence[str]


async def evaluate(asked: Request, tell: Callable[[str], None]) -> Result:
    store, own = Store(asked.out), load(None, asked.flags)
    flags = {**asked.flags, **STAY_HERE, "hide": [*own.hide, *to_hide(asked.tasks, store.folder)]}
    arms = arms_of(asked.axes, flags, plain=asked.plain)
    for arm in arms:
        arm.settings(asked.tasks[0])
    earlier = _earlier(asked, store)
    with store.held(), awake():
        budget = asked.budget_usd or own.budget.run_usd
        campaign = Campaign(asked.tasks, arms, asked.trials, budget, store, tell)
        try:
            await campaign.run(asked.parallel)
        except asyncio.CancelledError:
            tell("Interrupted. The same command carries on from here.")
            raise
        result = _result(campaign, asked.axes)
        if earlier:
            result.against = comparison.against(result, earlier, asked.predicted)
        save(store.result, result.model_dump_json(indent=2) + "\n")
    return result


def _earlier(asked: Request, store: Store) -> Result | None:
    """The result to compare with. Whatever would make that pointless is refused before the trials."""
    if not (path := asked.against):
        if asked.predicted:
            raise BadInput("`--predict` needs `--against`, the result from before the change.")
        return None
    if not path.is_file():
        raise BadInput(f"There is no file {path}. Give `--against` the result.json of an evaluation.")
    earlier = validate(Result, parse_json(path.read_bytes(), str(path)), f"{path} is not a result")
    shared = comparison.unchanged({task.name: task.digest for task in asked.tasks}, earlier)
    if not shared:
        raise BadInput(f"{path} has no scored trial of any of these tasks as they are now.")
    if unknown := [name for name in asked.predicted if name not in shared]:
        raise BadInput(f"`--predict {unknown[0]}` names none of the tasks to compare: {', '.join(shared)}.")
    if {row.started for row in earlier.scored} & {record.started for record in store.records()}:
        raise BadInput(
            f"{store.folder} holds the trials of {path}, which would be compared with themselves. "
            "Give `--out` a new folder."
        )
    return earlier


def _result(campaign: Campaign, axes: Axes) -> Result:
    tests = {task.name: campaign.tests_of(task) for task in campaign.tasks}
    rows = []
    for task, arm, record in campaign.plan:
        if record.score:
            rows.append(row_of(record, record.score, tests[task.name], len(task.manifest.answers)))
            rows[-1].folder = str(campaign.store.place(arm.name, task.name) / str(record.number))
    arms = {arm.name: figures_of(of_arm(rows, arm.name)) for arm in campaign.arms}
    return Result(
        **dict(arms[campaign.arms[0].name]),
        arms=arms,
        models=campaign.models,
        tasks={
            task.name: TaskFacts(
                digest=task.digest, written_by=task.manifest.written_by, hidden_tests=len(tests[task.name])
            )
            for task in campaign.tasks
        },
        differences=comparison.between_arms(campaign.arms, rows),
        shapley=comparison.shapley_shares(axes, campaign.arms, rows),
        budget_usd=campaign.run_budget.usd,
        spent_usd=campaign.run_budget.spent,
        unscored=[
            Unscored(**record.model_dump(include=set(Unscored.model_fields)))
            for record in campaign.records
            if not record.score
        ],
        scored=rows,
    )
