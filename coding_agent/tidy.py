"""Running the project's formatters in the agent's sandbox, before a check is frozen and before the gate."""

from coding_agent.desk import Desk
from sandbox.protocol import Sandbox


async def tidy(desk: Desk, box: Sandbox) -> bool:
    """Whether anything ran that may have changed files. What can't be formatted is left to `lint`."""
    commands = desk.base.checks.format
    for command in commands:
        await box.run(f"(\n{command}\n)", desk.job.limits.command_seconds)
    return bool(commands)
