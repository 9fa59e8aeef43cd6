"""The tools that only the coding agent and the reviewer have."""

import posixpath

from pydantic import Field, StrictBool

from coding_agent.desk import Desk
from gate.checks import checks_of
from gate.testfiles import kind_of
from harness.tools.tool import Arguments, Tool, ToolError
from repository.text import line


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
        may_hold_tests = path in base.files and (checks_of(base).suite or path.endswith(".rs"))
        is_test_file = kind_of(checks_of(base), path) or may_hold_tests
        if not (path in base.owners or path in work.frozen or is_test_file) or base.layout.is_protected(path):
            raise ToolError(f"{path} is no check, test, snapshot or fixture, so it needs no amendment.")
        work.amendments[path] = line(given.reason, 600)
        desk.save()
        if (owner := base.owners.get(path)) is None:
            return f"You may now edit {path}."
        return (
            f"You may now edit {path}; any edit has its tests' names learned anew. "
            f"It must still test {owner}: {base.features[owner].test_case}\n"
            f"If your feature withdraws {owner}, delete the check, and the user will be asked to retire it."
        )

    return Tool(
        "amend_check",
        "Unfreeze one check, or one existing test, snapshot or fixture, that has a mistake or pins what your "
        "feature rightly changes. Change as little as you can: a check must still fail without its feature. "
        "The reviewer and the user read reason.",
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
