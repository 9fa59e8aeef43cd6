"""Overnight and headless Claude Code on the same scripted steps, in turns.

python -m benchmarks.peers [--rounds 5]

It installs the peer from npm into a temporary folder. Both get a dummy key and a server on loopback.
"""

import argparse
import statistics
import subprocess
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.rig import Instant, Rig, own_seconds, rig, table
from tests.model_server import Answer, Request, call, say
from tests.toy import bash, write

PACKAGE = "@anthropic-ai/claude-code"
PEERS = {"Claude Code": [], "with `--bare`": ["--bare"]}
PEER_OPTIONS = ["--output-format", "json", "--permission-mode", "acceptEdits", "--allowedTools", "Bash"]
OFFLINE = (
    *("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_AUTOUPDATER"),
    *("DISABLE_TELEMETRY", "DISABLE_ERROR_REPORTING", "DO_NOT_TRACK"),
)
FAILURE, SUMMARY = "AssertionError: 12.49 != 12.50", "1 failed, 499 passed in 9.87s"
ECHOES = [f"echo step {n}" for n in range(200)]
MIXED = [
    f"cat long{n}.log" if n in (3, 9, 16) else f"cat source{n}.txt" if n % 4 == 2 else line
    for n, line in enumerate(ECHOES[:20])
]
"""3 test logs of 40 KB, 5 pieces of source code of 4 KB, and 12 single lines."""


def outputs() -> dict[str, str]:
    lines = [f"tests/test_cart.py::test_total_{n:03} PASSED".ljust(73) + f"[{n // 5:3}%]" for n in range(500)]
    lines[250] = f"tests/test_cart.py::test_rounding FAILED\n    assert total == 12.50\nE   {FAILURE}"
    source = Path(argparse.__file__).read_text("utf-8")[10_000:]
    logs = {f"long{n}.log": "\n".join([*lines, SUMMARY, ""]) for n in range(20)}
    return logs | {f"source{n}.txt": source[n // 4 * 4080 :][:4080] for n in range(20)}


def install(folder: Path) -> Path:
    subprocess.run(
        ["npm", "install", "--silent", "--ignore-scripts", "--prefix", folder, PACKAGE], check=True
    )
    return min(folder.glob(f"node_modules/{PACKAGE}-*/claude"), key=lambda path: len(str(path)))


def work(
    here: Rig, peer: Sequence[str | Path] | None, steps: list[str]
) -> tuple[list[Request], float, float]:
    """The requests of the steps, the largest process's peak, and what all processes hold at the last step."""
    here.project(features=1)
    for name, text in outputs().items():
        (here.repo / name).write_text(text)
    here.git("add", ".")
    here.git("commit", "-qm", "What the steps print")
    builder, held = here.model, []
    builder.on("Execute", [*map(bash, steps), write(*Instant.code("F001"))])

    def ours(request: Request) -> bool:
        return "Bash" in request.tools if peer else request.phase == "Execute" and request.step <= len(steps)

    def script(request: Request) -> Answer:
        if ours(request) and request.step == len(steps):
            held.append(here.memory().own)
        if not peer:
            return builder(request)
        going = ours(request) and request.step < len(steps)
        return call("Bash", command=steps[request.step]) if going else say("Done.")

    here.server.script = script
    if peer:
        here.env |= dict.fromkeys(OFFLINE, "1") | {"SHELL": "/bin/bash", "TMPDIR": str(here.folder)}
    took = here.run(*peer) if peer else here.overnight("run", "--jobs", 1)
    requests = list(filter(ours, here.server.requests))
    assert len(requests) == len(steps) + 1, f"{len(requests)} requests for {len(steps)} steps"
    return requests, took.peak_mib, held[0]


def billed(requests: Sequence[Request]) -> float:
    """In tokens of plain input, at Anthropic's rates for the cache."""
    return sum(
        each.usage.input + 0.1 * each.usage.cache_read + 1.25 * each.written["5m"] + 2 * each.written["1h"]
        for each in requests
    )


def speed(peer: Sequence[str | Path] | None) -> dict[str, float]:
    with rig() as here:
        requests, peak, held = work(here, peer, ECHOES)
        gaps = [1000 * seconds for seconds in own_seconds(requests)]
        return {
            "Own time per step, over 200 steps, ms": statistics.mean(gaps),
            "... steps 2 to 21, ms": statistics.mean(gaps[1:21]),
            "... the last 20 steps, ms": statistics.mean(gaps[-20:]),
            "From the start to the first request, ms": 1000 * (here.server.requests[0].received - here.began),
            "Peak memory of the largest process, MiB": peak,
            "Memory of all processes at the last step, MiB": held,
        }


def tokens(peer: Sequence[str | Path] | None) -> dict[str, str]:
    with rig() as here:
        requests, *_ = work(here, peer, MIXED)
        everything = here.server.requests
    results = [text for request in requests for text in request.results]
    # The steps alone would have had to write what Plan left in the cache.
    cold = billed(requests) + 1.15 * requests[0].usage.cache_read
    return {
        "Billed input for 20 mixed steps, tokens": f"{cold:,.0f}",
        "... for the whole feature, with plan and review": "" if peer else f"{billed(everything):,.0f}",
        "Logs whose failure was shown, of 3": str(sum(FAILURE in text for text in results)),
        "Logs whose summary was shown, of 3": str(sum(SUMMARY in text for text in results)),
    }


def compare(program: Path, rounds: int) -> None:
    subprocess.run([program, "--version"], env={"HOME": str(program.parent)}, check=True)
    task = [program, "-p", "Make app/f001 hold 1.", *PEER_OPTIONS]
    agents = {"Overnight": None} | {name: [*task, *options] for name, options in PEERS.items()}
    bills = [tokens(agent) for agent in agents.values()]  # First, as it also warms the machine's caches.
    timings = [[speed(agent) for agent in agents.values()] for _ in range(rounds)]
    rows = [
        [row, *(f"{statistics.median(each[row] for each in own):,.1f}" for own in zip(*timings, strict=True))]
        for row in timings[0][0]
    ]
    table(["", *agents], [*rows, *([row, *(bill[row] for bill in bills)] for row in bills[0])])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    with TemporaryDirectory(prefix="peer-") as folder:
        compare(install(Path(folder)), rounds)


if __name__ == "__main__":
    main()
