"""A trial of Overnight itself: `init`, then `run` and `answer` until there is no more to do."""

import asyncio
from functools import partial

from initializer.rounds import PlanningFailure
from overnight.bootstrap import bootstrap
from overnight.evaluation.trial import KEPT_ASKING, MOST_ROUNDS, OWN_BUDGET, Trial, question_in
from overnight.exits import INTERRUPTED
from overnight.run.night import run_night
from overnight.scheduler.priority import ready
from overnight.scheduler.scheduler import Scope
from overnight.steer import changes
from overnight.wiring import open_branch
from overnight.workspace import Workspace, remembered_branch
from repository.errors import InfrastructureError
from repository.snapshot import Snapshot

NO_INIT, BLOCKED = "init failed", "features used up their attempts"


async def build_gated(trial: Trial) -> None:
    if not remembered_branch(trial.git):
        trial.begin()
        if stopped := await _init(trial):
            return trial.finish(trial.git.resolve("HEAD"), 0, stopped)
    workspace = Workspace.open(trial.git.root, trial.arm.flags)
    stopped = await _run(trial, workspace)
    tip = workspace.tip()
    trial.finish(tip.commit, len(tip.passing) / len(tip.features), "" if _complete(tip) else stopped)


async def _init(trial: Trial) -> str:
    """Why it failed, if it did. An answer goes into the spec, as there is no feature to hold it yet."""
    spec = trial.task.spec
    for _ in range(MOST_ROUNDS):
        made = await bootstrap(
            trial.git.root, spec, None, [], trial.arm.flags, trial, parent=trial.run_budget
        )
        if not isinstance(made, PlanningFailure):
            return ""
        trial.say(made.reason)
        if not made.ending:
            return NO_INIT
        if not (question := question_in(made.ending)):
            return trial.cause(made.ending, NO_INIT)
        spec += f"\n\nQuestion: {' '.join(question.split())}\nAnswer: {trial.answer(question)}\n"
    return KEPT_ASKING


async def _run(trial: Trial, workspace: Workspace) -> str:
    """Why it stopped, supposing that work is left."""
    # Each approval takes a round too, and a chain of features may need one for each.
    for _ in range(MOST_ROUNDS + 2 * len(workspace.tip().features)):
        _answer_all(trial, workspace)
        before = workspace.tip()
        if not ready(before):
            return BLOCKED
        if trial.out_of_money():
            return OWN_BUDGET
        summary = await run_night(workspace, Scope(), None, trial, parent=trial.run_budget)
        trial.log(summary.text())
        if summary.status == INTERRUPTED:
            raise asyncio.CancelledError
        idle = workspace.tip().commit == before.commit and not trial.run_budget.exhausted()
        if idle or trial.account_failed:
            raise InfrastructureError(summary.stopped)
    return KEPT_ASKING


def _answer_all(trial: Trial, workspace: Workspace) -> None:
    """Approvals are granted, and don't count as questions: the harness asks them, not the model."""
    for feature in workspace.tip().features.values():
        if feature.awaiting:
            text = "yes"
        elif feature.blocked and feature.attempts < workspace.settings.budget.attempts:
            text = trial.answer(feature.blocked)
        else:
            continue
        open_branch(workspace).record(partial(changes.answer, id=feature.id, text=text))
        trial.save()


def _complete(tip: Snapshot) -> bool:
    return len(tip.passing) == len(tip.features)
