"""Guards against going in circles. Each first tells the agent to step back, and later ends its turn.

The files are looked at only when a failure repeats, so honest work pays nothing, and an edit counts
however it was made.
"""

import hashlib
import json
import re

from harness.hooks.hook import Advice, Hook
from harness.journal import Turn
from harness.messages import Call
from harness.tools.tool import Output
from sandbox.protocol import Sandbox

# When to warn and when to end. The first failure is not looked into, nor the edit before the second.
RERUNS = (2, 4)
EDITS = (3, 6)
STALE_STEPS = (20, 25)
STEP_BACK = "Step back: question your assumption and try another way, or call give_up."

INCIDENTAL = re.compile(
    r"(?<![\d.])\d[\d.]* ?(?:ms|s|secs?|seconds)\b|duration_ms:? [\d.]+|\d\d:\d\d:\d\d[.\d]*|0x[0-9a-f]{6,}"
    r"|line \d+|:\d+(?=[:)])|/tmp/\S+|whole output is in \S+"
)
# A pipe into `tail` hides a test run's exit status, but not its summary.
FAILED_RUN = re.compile(r"\b[1-9]\d* (?:failed|failing)\b|^FAIL|^\W+fail [1-9]", re.MULTILINE)


def fingerprint(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


def describe(call: Call, width: int = 160) -> str:
    """A call in one line."""
    given = call.arguments
    subject = given if isinstance(given, str) else given.get("command") or given.get("path") or given or ""
    return f"{call.name}({' '.join(str(subject)[:width].split())})"


def judge(count: int, bounds: tuple[int, int], finding: str) -> Advice | None:
    warn, end = bounds
    if count >= end:
        return Advice("end", f"The agent went in circles: {finding}")
    return Advice("warn", f"You are going in circles: {finding}\n{STEP_BACK}") if count == warn else None


class LoopDetector(Hook):
    def __init__(self, box: Sandbox) -> None:
        self.box = box

    async def after(self, turn: Turn, call: Call, output: Output) -> Advice | None:
        asked = fingerprint(call.name + json.dumps(call.arguments, sort_keys=True))
        got = fingerprint(INCIDENTAL.sub("", output.text))
        picture = fingerprint(output.image.base64) if output.image else ""
        exact = got if output.error else fingerprint(output.text)
        stale = self._stale(turn, call, asked + exact + picture)
        if output.error or (call.name == "bash" and FAILED_RUN.search(output.text[-500:])):
            # A bare exit status says too little to tie the failures of different commands together.
            failure = got if "\n" in output.text else asked + got
            return await self._repeated(turn, call, output, asked, failure) or stale
        return stale

    def _stale(self, turn: Turn, call: Call, seen: str) -> Advice | None:
        if turn.count(seen) == 1:
            turn.memo["last news"] = turn.steps
        steps = turn.steps - turn.memo["last news"]
        return judge(steps, STALE_STEPS, f"{steps} steps brought nothing new. The last was {describe(call)}.")

    async def _repeated(
        self, turn: Turn, call: Call, output: Output, asked: str, failure: str
    ) -> Advice | None:
        times = turn.count(f"failed {failure}")
        if times == 1:
            return None
        tree = await self.box.snapshot()
        before = turn.memo.get(f"tree {failure}", tree)
        turn.memo[f"tree {failure}"] = tree
        same = f"{describe(call)} failed the same way {times} times"
        how = " ".join(output.text[-300:].split())
        reruns = turn.count(f"reran {asked} {failure} {tree}")
        if before == tree:
            return judge(reruns, RERUNS, f"{same}, with no file changed. It ends: {how}")
        paths = (await self.box.differences(before, tree))[:100] or ["the files"]
        edits, path = max((turn.count(f"edited {path} {failure}"), path) for path in paths)
        return judge(edits, EDITS, f"{same}, and edits to {path} made no difference. It ends: {how}")
