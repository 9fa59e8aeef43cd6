"""One attempt at one feature: Plan, Execute, Verify and Review. It never moves the branch."""

from coding_agent import phases
from coding_agent.briefing import briefing
from coding_agent.candidate import put_break_aside
from coding_agent.desk import Desk, Step, prompt
from coding_agent.job import Job, Outcome
from coding_agent.review import review
from coding_agent.tools import amend_check
from coding_agent.workshop import Workshop
from harness.agent import Agent
from sandbox.errors import MachineFault
from sandbox.protocol import Sandbox


async def session(job: Job, shop: Workshop) -> Outcome:
    """Run the job or, if it has a checkpoint, carry on from there."""
    desk = Desk(job, shop)
    if isinstance(desk.state.next, Outcome):
        return desk.state.next
    desk.trace.add("start", text=job.feature.name, model=desk.model)
    try:
        outcome = await _work(desk)
    except (MachineFault, OSError) as error:
        outcome = desk.outcome("fault", str(error))
    desk.trace.add("end", result=outcome.kind, text=outcome.reason, failed=outcome.kind != "candidate")
    return outcome


async def _work(desk: Desk) -> Outcome:
    job, state = desk.job, desk.state
    async with desk.shop.gate.sandboxes.open(job.base, landed=job.base, keep=job.session) as box:
        step = await phases.begin(desk, box)
        async with desk.crew.agent(
            box,
            model=job.model,
            system=prompt("coder", layout=desk.base.layout),
            briefing=await briefing(desk, box),
            tools=[amend_check(desk, box.root)],
            journal=desk.folder / "coder.jsonl",
        ) as coder:
            while isinstance(step, Step):
                state.next = step
                desk.save()
                step = await _take(desk, box, coder, step)
        if not step.resumable:
            state.next = await phases.finish(desk, box, step)
            desk.save()
        return step


async def _take(desk: Desk, box: Sandbox, coder: Agent, step: Step) -> Step | Outcome:
    """The agent's turn, then the harness's."""
    if step.phase == "Gate":
        return await phases.gate(desk, box)
    if step.phase == "Review":
        return await review(desk)
    effort = getattr(desk.job.effort, step.phase.lower())
    ending = await coder.turn(len(desk.state.turns), step.prompt, phase=step.phase, effort=effort)
    desk.model = coder.model_name
    if ending.kind != "done":
        return desk.stopped(ending)
    if desk.state.intact:
        await put_break_aside(desk, box, desk.state.intact)
    desk.state.turns.append(step.phase)
    if step.phase == "Plan":
        return await phases.planned(desk, box, ending.text)
    return await phases.built(desk, box, ending.text)
