"""The hooks that a project sets up in its settings: permission rules, and commands of its own."""

import asyncio
import json
import posixpath
import re
import shlex
import time
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from harness.condense import condense_output
from harness.hooks.base import Hook, HookResult
from harness.journal import Turn
from harness.messages import Reply, ToolCall
from harness.options import HookOptions, PermissionRule
from harness.tools.tool import NOT_RUN, ToolOutput
from sandbox.protocol import Sandbox

HEREDOC = re.compile(r"(?<!<)<<-? *(['\"]?)(\w+)\1([^\n]*)\n(?:.*?\n)??\t*\2$", re.DOTALL | re.MULTILINE)
QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
COMMENT = re.compile(rf"({QUOTED})|(?<!\S)#[^\n]*", re.DOTALL)
COMMAND = re.compile(rf"(?:{QUOTED}|[<>]&|&>|[^;&|()`\n])+", re.DOTALL)
PREAMBLE = re.compile(
    r"""((if|then|elif|else|fi|while|until|do|done|time|[!{}]|\w+=("[^"]*"|'[^']*'|\S*))( |$))*"""
)

BLOCKING_STATUS = 2
REASON_CHARACTERS = 4000
MOST_BLOCKED_STOPS = 3
MINUTE = 60.0


def applies_to(globs: Iterable[str], tool: str, wildcard_tools: Collection[str]) -> bool:
    """Whether a glob names this tool. Wildcards skip the tools that an agent needs to end its work."""
    return any(glob == tool or (tool in wildcard_tools and fnmatchcase(tool, glob)) for glob in globs)


def split_commands(script: str) -> list[str]:
    """The simple commands of a shell script, without the keywords and assignments before them."""
    script = COMMENT.sub(r"\1", HEREDOC.sub(r"\3", script)).replace("\\\n", "")
    parts = (" ".join(part.split()) for part in COMMAND.findall(script))
    return [command for part in parts if (command := PREAMBLE.sub("", part, count=1))]


class RuleHook(Hook):
    """Blocks a call if the first rule that matches it is a denial."""

    def __init__(self, rules: Sequence[PermissionRule], root: str, wildcard_tools: Collection[str]) -> None:
        self.rules = rules
        self.root = root
        self.wildcard_tools = wildcard_tools

    async def before(self, turn: Turn, call: ToolCall) -> HookResult | None:
        rules = [rule for rule in self.rules if applies_to(rule.tools, call.name, self.wildcard_tools)]
        if not rules:
            return None
        for subject in self._subjects(call):
            rule = next((rule for rule in rules if fnmatchcase(subject, rule.match)), None)
            if rule and rule.action == "deny":
                denial = f"A rule of this project denies {call.name}({subject[:200]})."
                return HookResult("block", f"{denial} {rule.reason or 'Do without it, or call give_up.'}")
        return None

    def _subjects(self, call: ToolCall) -> list[str]:
        """The texts that rules are matched against: each command of a script, or a tool's path."""
        arguments = call.arguments if isinstance(call.arguments, dict) else {}
        if call.name == "bash":
            return split_commands(str(arguments.get("command"))) or [""]
        if path := arguments.get("path"):
            return [posixpath.normpath(posixpath.join(self.root, str(path))).removeprefix(f"{self.root}/")]
        return [""]


class CommandHook(Hook):
    """Runs a project's command in the sandbox. Its exit status allows, warns or blocks."""

    def __init__(self, options: HookOptions, sandbox: Sandbox, wildcard_tools: Collection[str]) -> None:
        self.options = options
        self.sandbox = sandbox
        self.wildcard_tools = wildcard_tools
        self._starts: deque[float] = deque(maxlen=options.per_minute)
        self._busy = asyncio.Lock()

    async def before(self, turn: Turn, call: ToolCall) -> HookResult | None:
        if self.options.on != "before" or not applies_to(self.options.tools, call.name, self.wildcard_tools):
            return None
        return await self._run(turn, tool=call.name, arguments=call.arguments)

    async def after(self, turn: Turn, call: ToolCall, output: ToolOutput) -> HookResult | None:
        ran = output is not NOT_RUN
        if (
            self.options.on != "after"
            or not ran
            or not applies_to(self.options.tools, call.name, self.wildcard_tools)
        ):
            return None
        result = {"result": output.text, "failed": output.error}
        return await self._run(turn, tool=call.name, arguments=call.arguments, **result)

    async def stop(self, turn: Turn, reply: Reply) -> HookResult | None:
        result = await self._run(turn, text=reply.text) if self.options.on == "stop" else None
        if result and result.action == "block" and turn.count("stops blocked") > MOST_BLOCKED_STOPS:
            return HookResult("end", f"The agent could not satisfy a hook. {result.text}")
        return result

    async def _run(self, turn: Turn, **event: Any) -> HookResult | None:
        options = self.options
        file = f"{self.sandbox.scratch}/hook-{id(self)}.json"
        event = {"on": options.on, "phase": turn.task.phase, **event}
        async with self._busy:
            # Past the rate limit it waits, because skipping the hook would let a call through unchecked.
            if len(self._starts) == options.per_minute:
                await asyncio.sleep(self._starts[0] + MINUTE - time.monotonic())
            self._starts.append(time.monotonic())
            await self.sandbox.write(file, json.dumps(event, ensure_ascii=False).encode(errors="replace"))
            command = f"bash -c {shlex.quote(options.command)} < {shlex.quote(file)}"
            result = await self.sandbox.run(command, options.seconds)
        if result.ok:
            return None
        name = f"The project's hook `{options.command[:80]}`"
        if result.status is None:
            late = f"{name} took more than {options.seconds:g} s."
            return HookResult("block" if options.on == "before" else "warn", late)
        reason = condense_output(result.output, REASON_CHARACTERS) or f"exit status {result.status}"
        if result.status == BLOCKING_STATUS:
            return HookResult("block", f"{name} blocks this: {reason}")
        return HookResult("warn", f"{name} warns: {reason}")
