"""A team's rules, which allow or deny tools and commands."""

import posixpath
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from harness.hooks.hook import Advice, Hook
from harness.journal import Turn
from harness.messages import Call
from harness.options import Rule

HEREDOC = re.compile(r"(?<!<)<<-? *(['\"]?)(\w+)\1([^\n]*)\n(?:.*?\n)??\t*\2$", re.DOTALL | re.MULTILINE)
QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
COMMENT = re.compile(rf"({QUOTED})|(?<!\S)#[^\n]*", re.DOTALL)
COMMAND = re.compile(rf"(?:{QUOTED}|[<>]&|&>|[^;&|()`\n])+", re.DOTALL)
PREAMBLE = re.compile(
    r"""((if|then|elif|else|fi|while|until|do|done|time|[!{}]|\w+=("[^"]*"|'[^']*'|\S*))( |$))*"""
)


def covers(globs: Iterable[str], tool: str, general: Collection[str]) -> bool:
    """Wildcards reach only the general tools: an agent needs the others to end its work."""
    return any(glob == tool or (tool in general and fnmatchcase(tool, glob)) for glob in globs)


def commands(script: str) -> list[str]:
    """Each simple command, without the keywords and assignments before it."""
    script = COMMENT.sub(r"\1", HEREDOC.sub(r"\3", script)).replace("\\\n", "")
    parts = (" ".join(part.split()) for part in COMMAND.findall(script))
    return [command for part in parts if (command := PREAMBLE.sub("", part, count=1))]


class Rules(Hook):
    def __init__(self, rules: Sequence[Rule], root: str, general: Collection[str]) -> None:
        self.rules = rules
        self.root = root
        self.general = general

    async def before(self, turn: Turn, call: Call) -> Advice | None:
        rules = [rule for rule in self.rules if covers(rule.tools, call.name, self.general)]
        for subject in self._subjects(call) if rules else []:
            rule = next((rule for rule in rules if fnmatchcase(subject, rule.match)), None)
            if rule and rule.action == "deny":
                denial = f"A rule of this project denies {call.name}({subject[:200]})."
                return Advice("block", f"{denial} {rule.reason or 'Do without it, or call give_up.'}")
        return None

    def _subjects(self, call: Call) -> list[str]:
        given = call.arguments if isinstance(call.arguments, dict) else {}
        if call.name == "bash":
            return commands(str(given.get("command"))) or [""]
        if path := given.get("path"):
            return [posixpath.normpath(posixpath.join(self.root, str(path))).removeprefix(f"{self.root}/")]
        return [""]
