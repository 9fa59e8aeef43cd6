"""Running the project's formatters and pre-commit hook in the agent's sandbox. Their fixes are kept."""

from coding_agent.desk import Desk
from gate.checks import checks_of
from gate.hooks import PreCommitHook, find_hook
from gate.judge import Violation
from sandbox.protocol import Sandbox


async def tidy(desk: Desk, box: Sandbox) -> bool:
    """Whether anything ran that may have changed files. What can't be formatted is left to `lint`."""
    commands, hook = checks_of(desk.base).format, find_hook(desk.base)
    for command in commands:
        await box.run(f"(\n{command}\n)", desk.job.limits.command_seconds)
    desk.objection = await _objection(desk, box, hook) if hook else None
    return bool(commands or hook)


async def _objection(desk: Desk, box: Sandbox, hook: PreCommitHook) -> Violation | None:
    seconds, before = desk.job.limits.command_seconds, await box.snapshot()
    result = await hook.run(box, seconds)
    # While only the check is written, a hook that runs tests or checks types is bound to fail.
    if result.ok or not desk.work.summary:
        return None
    # A hook that fixes files usually fails as well, to have them looked at.
    if await box.snapshot() != before and (result := await hook.run(box, seconds)).ok:
        return None
    # The agent's own sandbox can't show that the hook fails anyway.
    if not (fault := await hook.rejection(desk.shop.gate, desk.base, result, seconds)):
        text = f"The hook {hook.name} fails in the sandbox even with no change, so it blocks nothing."
        desk.trace.add("gate", phase="Gate", text=text, result=result.output[-2000:])
    return fault
