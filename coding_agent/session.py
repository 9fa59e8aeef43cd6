"""One attempt at one feature: Plan, Execute, Verify and Review. It never moves the branch."""

from coding_agent import checkpoint, phases
from coding_agent.briefing import briefing
from coding_agent.candidate import put_break_aside
from coding_agent.desk import JOURNAL, Desk, Step, prompt
from coding_agent.job import Job, Outcome
from coding_agent.review import review
from coding_agent.tools import amend_check
from coding_agent.workshop import Workshop
from gate.errors import MissingEvidence
from harness.agent import Agent
from repository.errors import InfrastructureError
from sandbox.protocol import Sandbox


async def session(job: Job, shop: Workshop) -> Outcome:
    """Run the job or, if it has a checkpoint that can be resumed, carry on from there."""
    problem = checkpoint.discard_if_unusable(shop, job)
    desk = Desk(job, shop)
    if isinstance(desk.state.next, Outcome):
        return desk.state.next
    desk.trace.add("start", text=job.feature.name, model=desk.model)
    if problem:
        desk.trace.add("note", text=f"The session starts afresh, because {problem}.")
    try:
        outcome = await _work(desk)
    except MissingEvidence as error:
        outcome = desk.outcome("fatal", shop.gate.secrets.redact(str(error)))
    except (InfrastructureError, OSError) as error:
        outcome = desk.outcome("fault", str(error))
    desk.trace.add("end", result=outcome.kind, text=outcome.reason, failed=outcome.kind != "candidate")
    return outcome


async def _work(desk: Desk) -> Outcome:
    job, shop = desk.job, desk.shop
    async with shop.gate.sandboxes.open(job.base, landed=job.base, keep=job.session) as box:
        await checkpoint.restore_files(shop, job, desk.state, box)
        try:
            outcome = await _run_steps(desk, box)
        except (InfrastructureError, OSError):
            await checkpoint.save_files(shop, job, box)
            raise
        if outcome.resumable:
            desk.save()
            await checkpoint.save_files(shop, job, box)
            return outcome
        outcome = await phases.finish(desk, box, outcome)
        if outcome.kind == "failed":
            await _rule_out_outage(desk, box)
        desk.state.next = outcome
        desk.save()
        return outcome


async def _run_steps(desk: Desk, box: Sandbox) -> Outcome:
    step = await phases.begin(desk, box)
    async with desk.agents.agent(
        box,
        model=desk.job.model,
        system=prompt("coder", layout=desk.base.layout),
        briefing=await briefing(desk, box),
        tools=[amend_check(desk, box.root)],
        journal=desk.folder / JOURNAL,
    ) as coder:
        while isinstance(step, Step):
            desk.state.next = step
            desk.save()
            step = await _take(desk, box, coder, step)
            checkpoint.require_checkout(desk.shop, desk.job)
    return step


async def _rule_out_outage(desk: Desk, box: Sandbox) -> None:
    """An agent that failed where nothing can be installed has had no fair attempt."""
    if (await box.setup()).ok:
        return
    try:
        await desk.shop.gate.require_setup(desk.base)
    except MissingEvidence:
        # Its conversation has ended in failure, and would end so again if it were resumed.
        checkpoint.discard(desk.shop, desk.job.session)
        raise


async def _take(desk: Desk, box: Sandbox, coder: Agent, step: Step) -> Step | Outcome:
    """The agent's turn, then the harness's."""
    if step.phase == "Gate":
        return await phases.gate(desk, box)
    if step.phase == "Review":
        return await review(desk)
    effort = getattr(desk.job.effort, step.phase.lower())
    ending = await coder.turn(len(desk.state.turns), step.prompt, phase=step.phase, effort=effort)
    desk.model = coder.model_name
    checkpoint.require_checkout(desk.shop, desk.job)
    if ending.kind != "done":
        return desk.stopped(ending)
    if desk.state.intact:
        await put_break_aside(desk, box, desk.state.intact)
    desk.state.turns.append(step.phase)
    if step.phase == "Plan":
        return await phases.planned(desk, box, ending.text)
    return await phases.built(desk, box, ending.text)
