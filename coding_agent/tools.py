"""The tools that only the coding agent and the reviewer have."""

import posixpath

from pydantic import Field, StrictBool

from coding_agent.desk import Desk
from gate.text import line
from harness.tools.tool import Arguments, Tool, ToolError


class Amend(Arguments):
    path: str
    reason: str = Field(pattern=r"\S")


class Verdict(Arguments):
    approve: StrictBool
    reasons: str | list[str]

    @property
    def text(self) -> str:
        return self.reasons if isinstance(self.reasons, str) else "\n".join(f"- {r}" for r in self.reasons)


def amend_check(desk: Desk, root: str) -> Tool:
    async def amend(given: Amend) -> str:
        base, work = desk.base, desk.work
        path = posixpath.normpath(given.path.removeprefix(f"{root}/"))
        in_suite = base.checks.suite and path in base.files and not base.layout.is_protected(path)
        if not (path in base.owners or path in work.frozen or in_suite):
            raise ToolError(f"{path} is not a frozen check. Fixtures and new tests can simply be edited.")
        work.amendments[path] = line(given.reason, 600)
        desk.save()
        if (owner := base.owners.get(path)) is None:
            return f"You may now edit {path}."
        return (
            f"You may now edit {path}; any edit has its tests' names learned anew. "
            f"It must still test {owner}: {base.features[owner].test_case}"
        )

    return Tool(
        "amend_check",
        "Unfreeze one check that has a mistake, or that pins what your feature rightly changes. Change as "
        "little as you can: it must still fail without its feature. The reviewer and the user read reason.",
        Amend,
        amend,
    )


async def _noted(_: Verdict) -> str:
    return "Noted."


VERDICT = Tool(
    "verdict",
    "End the review. To approve, say in reasons what you tried. To reject, give each defect with the input "
    "that shows it, and what was expected: the author sees nothing else.",
    Verdict,
    _noted,
    ends=True,
)
