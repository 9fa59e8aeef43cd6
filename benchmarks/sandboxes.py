"""What sandboxes cost, on a repository of 5,000 files with an environment of 100 MB in 3,000 files.

python benchmarks/sandboxes.py [--image IMAGE]    # with an image, Docker is measured too
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, contextmanager
from pathlib import Path

from repository.git import Git
from sandbox.options import SandboxOptions
from sandbox.pool import SandboxPool

INIT = """[ -d .venv ] || python3 -c '
import os
for n in range(3000):
    os.makedirs(f".venv/lib/package{n // 10}", exist_ok=True)
    open(f".venv/lib/package{n // 10}/{n}.py", "wb").write(os.urandom(35_000))'
"""
ROUNDS = 15


def repository(root: Path) -> Git:
    for number in range(5000):
        path = root / f"src/part{number // 20}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 100)
    (root / "init.sh").write_text(INIT)
    subprocess.run("git init -q && git add -A", shell=True, cwd=root, check=True)
    return Git(root, root / ".git")


async def measure(git: Git, options: SandboxOptions) -> dict[str, float]:
    """Each round is a feature: a session that edits, then three sandboxes that judge its commit."""
    times: dict[str, list[float]] = defaultdict(list)

    @contextmanager
    def timed(name: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        times[name].append(time.perf_counter() - started)

    landed = git.commit(git("write-tree"), [], "Start")
    # An unconfined sandbox would install anew each time, and that is init.sh's time.
    if options.sandbox == "worktree":
        landed = git.commit(git.edit(landed, {"init.sh": ""}), [], "Start")
    async with SandboxPool(git, options, 60) as pool:
        with timed("first open, with the build"):
            async with pool.open(landed, landed=landed) as box:
                pass
        for number in range(ROUNDS):
            with timed("a feature's four sandboxes"):
                async with pool.open(landed, landed=landed, keep="session") as box:
                    await box.setup()
                    for name in ("check", "code"):
                        await box.write(f"src/{name}{number}.py", b"new\n")
                        with timed("snapshot"):
                            tree = await box.snapshot()
                    candidate = git.commit(tree, [landed], "Feature")
                    for _ in range(3):
                        async with AsyncExitStack() as stack:
                            with timed("warm open"):
                                other = await stack.enter_async_context(pool.open(candidate, landed=landed))
                            await other.setup()
                            with timed("changed"):
                                await other.changed()
                            with timed("close"):
                                await stack.aclose()
                pool.discard("session")
            landed = candidate
        async with pool.open(landed) as box:
            for _ in range(200):
                with timed("a command"):
                    await box.run("true", 10)
                with timed("write"):
                    await box.write("note", b"x" * 4000)
                with timed("read"):
                    await box.read("note")
    return {name: statistics.median(seconds) for name, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--image")
    image = parser.parse_args().image
    backends = [SandboxOptions(sandbox="bubblewrap"), SandboxOptions(sandbox="worktree")]
    backends += [SandboxOptions(sandbox="docker", image=image)] if image else []
    with tempfile.TemporaryDirectory() as folder:
        git = repository(Path(folder, "project"))
        columns = {}
        for options in backends:
            os.environ["XDG_CACHE_HOME"] = f"{folder}/{options.sandbox}"
            columns[options.sandbox] = asyncio.run(measure(git, options))
    print("| median, ms |", " | ".join(columns), "|\n|---|" + "--:|" * len(columns))
    for row in columns["bubblewrap"]:
        print(f"| {row} |", " | ".join(f"{column[row] * 1000:.1f}" for column in columns.values()), "|")


if __name__ == "__main__":
    main()
