"""A hook that notices when an agent repeats itself. It warns the agent first, and later ends its turn.

It compares the files only when a failure repeats. So it costs normal work no time, and it sees an edit
whichever tool made it.
"""

import hashlib
import json
import re
from dataclasses import dataclass

from harness.hooks.base import Hook, HookResult
from harness.journal import Turn
from harness.messages import ToolCall
from harness.tools.tool import ToolOutput
from sandbox.protocol import Sandbox

STEP_BACK = "Step back: question your assumption and try another way, or call give_up."
# These parts of an output, such as times and line numbers, may differ though the failure is the same.
INCIDENTAL = re.compile(
    r"(?<![\d.])\d[\d.]* ?(?:ms|s|secs?|seconds)\b|duration_ms:? [\d.]+|\d\d:\d\d:\d\d[.\d]*|0x[0-9a-f]{6,}"
    r"|line \d+|:\d+(?=[:)])|/tmp/\S+|whole output is in \S+"
)
# A pipe into `tail` hides a test run's exit status, but not its summary.
FAILED_RUN = re.compile(r"\b[1-9]\d* (?:failed|failing)\b|^FAIL|^\W+fail [1-9]", re.MULTILINE)


def fingerprint(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


@dataclass(frozen=True)
class Thresholds:
    warn: int
    end: int

    def check(self, count: int, finding: str) -> HookResult | None:
        if count >= self.end:
            return HookResult("end", f"The agent went in circles: {finding}")
        if count == self.warn:
            return HookResult("warn", f"You are going in circles: {finding}\n{STEP_BACK}")
        return None


# Reruns are counted from a failure's second occurrence, and edits from its third.
RERUNS = Thresholds(warn=2, end=4)
EDITS = Thresholds(warn=3, end=6)
STALE_STEPS = Thresholds(warn=20, end=25)


class LoopDetector(Hook):
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox

    async def after(self, turn: Turn, call: ToolCall, output: ToolOutput) -> HookResult | None:
        call_hash = fingerprint(call.name + json.dumps(call.arguments, sort_keys=True))
        error_hash = fingerprint(INCIDENTAL.sub("", output.text))
        output_hash = error_hash if output.error else fingerprint(output.text)
        image_hash = fingerprint(output.image.base64) if output.image else ""
        stale = self._check_progress(turn, call, call_hash + output_hash + image_hash)
        if output.error or (call.name == "bash" and FAILED_RUN.search(output.text[-500:])):
            # One line, such as an exit status, is too little to show that two commands failed alike.
            failure = error_hash if "\n" in output.text else call_hash + error_hash
            return await self._check_failure(turn, call, output, call_hash, failure) or stale
        return stale

    def _check_progress(self, turn: Turn, call: ToolCall, step_hash: str) -> HookResult | None:
        """Object if, for many steps, every call and its output have been seen before."""
        if turn.count(step_hash) == 1:
            turn.memo["last news"] = turn.steps
        steps = turn.steps - turn.memo["last news"]
        return STALE_STEPS.check(steps, f"{steps} steps brought nothing new. The last was {call.describe()}.")

    async def _check_failure(
        self, turn: Turn, call: ToolCall, output: ToolOutput, call_hash: str, failure: str
    ) -> HookResult | None:
        """Object if this failure keeps coming back, with no edit or with edits to the same file."""
        times = turn.count(f"failed {failure}")
        if times == 1:
            return None
        tree = await self.sandbox.snapshot()
        previous_tree = turn.memo.get(f"tree {failure}", tree)
        turn.memo[f"tree {failure}"] = tree
        finding = f"{call.describe()} failed the same way {times} times"
        tail = " ".join(output.text[-300:].split())
        reruns = turn.count(f"reran {call_hash} {failure} {tree}")
        if previous_tree == tree:
            return RERUNS.check(reruns, f"{finding}, with no file changed. It ends: {tail}")
        paths = (await self.sandbox.differences(previous_tree, tree))[:100] or ["the files"]
        edits, path = max((turn.count(f"edited {path} {failure}"), path) for path in paths)
        return EDITS.check(edits, f"{finding}, and edits to {path} made no difference. It ends: {tail}")
