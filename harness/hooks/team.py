"""A team's own commands as hooks. They run in the sandbox."""

import asyncio
import json
import shlex
import time
from collections import deque
from collections.abc import Collection
from typing import Any

from harness.condense import condense_output
from harness.hooks.hook import Advice, Hook
from harness.hooks.rules import covers
from harness.journal import Turn
from harness.messages import Call, Reply
from harness.options import HookOptions
from harness.tools.tool import NOT_RUN, Output
from sandbox.protocol import Sandbox

BLOCK = 2
REASON_CHARACTERS = 4000
STOPS_BLOCKED = 3
MINUTE = 60.0


class TeamHook(Hook):
    def __init__(self, options: HookOptions, box: Sandbox, general: Collection[str]) -> None:
        self.options = options
        self.box = box
        self.general = general
        self._starts: deque[float] = deque(maxlen=options.per_minute)
        self._busy = asyncio.Lock()

    async def before(self, turn: Turn, call: Call) -> Advice | None:
        if self.options.on != "before" or not covers(self.options.tools, call.name, self.general):
            return None
        return await self._ask(turn, tool=call.name, arguments=call.arguments)

    async def after(self, turn: Turn, call: Call, output: Output) -> Advice | None:
        ran = output is not NOT_RUN
        if self.options.on != "after" or not ran or not covers(self.options.tools, call.name, self.general):
            return None
        result = {"result": output.text, "failed": output.error}
        return await self._ask(turn, tool=call.name, arguments=call.arguments, **result)

    async def stop(self, turn: Turn, reply: Reply) -> Advice | None:
        advice = await self._ask(turn, text=reply.text) if self.options.on == "stop" else None
        if advice and advice.action == "block" and turn.count("stops blocked") > STOPS_BLOCKED:
            return Advice("end", f"The agent could not satisfy a hook. {advice.text}")
        return advice

    async def _ask(self, turn: Turn, **event: Any) -> Advice | None:
        options = self.options
        file = f"{self.box.scratch}/hook-{id(self)}.json"
        event = {"on": options.on, "phase": turn.task.phase, **event}
        async with self._busy:
            # Waiting keeps the rate, where skipping would let a call through unchecked.
            if len(self._starts) == options.per_minute:
                await asyncio.sleep(self._starts[0] + MINUTE - time.monotonic())
            self._starts.append(time.monotonic())
            await self.box.write(file, json.dumps(event, ensure_ascii=False).encode(errors="replace"))
            command = f"bash -c {shlex.quote(options.command)} < {shlex.quote(file)}"
            result = await self.box.run(command, options.seconds)
        if result.ok:
            return None
        name = f"The project's hook `{options.command[:80]}`"
        if result.status is None:
            late = f"{name} took more than {options.seconds:g} s."
            return Advice("block" if options.on == "before" else "warn", late)
        reason = condense_output(result.output, REASON_CHARACTERS) or f"exit status {result.status}"
        if result.status == BLOCK:
            return Advice("block", f"{name} blocks this: {reason}")
        return Advice("warn", f"{name} warns: {reason}")
