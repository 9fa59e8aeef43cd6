"""A user's repository, and ways to look at what sandboxes do."""

import asyncio
import random
import subprocess
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from repository.git import Git
from sandbox.options import SandboxOptions
from sandbox.pool import SandboxPool


class Project:
    def __init__(self, root, *init_options):
        self.root, self.settings, self.setup_seconds = root, {}, 60
        root.mkdir()
        self.sh(f"git init -q -b main {' '.join(init_options)}")
        self.git = Git.find(root)
        self.commit({"init.sh": "", "app.txt": "one\n", "lib/deep/a.txt": "a\n", ".gitignore": "*.out\n"})

    def sh(self, command):
        done = subprocess.run(["bash", "-ec", command], cwd=self.root, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def commit(self, files=None):
        for path, text in (files or {}).items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).unlink() if text is None else (self.root / path).write_text(text)
        if files:
            self.git("add", "-f", "--", *files)
        self.git("commit", "-q", "--allow-empty", "-m", "Work", env=self.git.identity)
        self.head = self.git.resolve("HEAD")
        return self.head

    def sandboxes(self):
        return SandboxPool(self.git, SandboxOptions(**self.settings), self.setup_seconds)

    @asynccontextmanager
    async def open(self, commit=None, **options):
        async with self.sandboxes() as pool, pool.open(commit or self.head, **options) as sandbox:
            yield sandbox


async def out(sandbox, command):
    result = await sandbox.run(command, 60)
    assert result.ok, result
    return result.output.strip()


async def fails(sandbox, command):
    return (await sandbox.run(command, 60)).status not in (0, None)


def sleeper():
    """A command that no other process on the machine has."""
    return f"sleep 600.{random.SystemRandom().randrange(10**9)}"


def alive(command):
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if path.read_bytes().split(b"\0")[:-1] == command.encode().split():
                return True
    return False


async def eventually(condition):
    for _ in range(1000):
        if condition():
            return
        await asyncio.sleep(0.02)
    raise AssertionError("It never came about.")
