"""Acting on a run while it goes on."""

import json
import os
import signal
import time
from contextlib import suppress
from pathlib import Path

from tests.world import FORKS, SECONDS, Done, command


class Running:
    """A command that was forked like `World.overnight`'s, and is not waited for."""

    def __init__(self, world, *arguments):
        self.out, self.err = (world.folder / f"{name}-{time.time_ns()}" for name in ("out", "err"))
        words = list(map(str, arguments))
        self.process = FORKS.Process(target=command, args=(words, world.env, world.repo, self.out, self.err))
        self.process.start()

    def signal(self, number=signal.SIGKILL):
        if self.process.is_alive():
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    def wait(self, seconds=SECONDS):
        self.process.join(seconds)
        self.process.kill()
        self.process.join()
        texts = (path.read_text() if path.exists() else "" for path in (self.out, self.err))
        return Done(self.process.exitcode, *texts)


def processes(*marks):
    """The command lines of the processes that name one of these, or work in a folder that does."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            words = (folder / "cmdline").read_bytes().replace(b"\0", b" ").decode(errors="replace")
            if any(str(mark) in f"{words} {os.readlink(folder / 'cwd')}" for mark in marks):
                found.append(words)
    return found


def once(action):
    """A turn that calls `action()` at its first request, and is honest unless that returns a reply."""
    waiting = [action]
    return lambda request: waiting.pop()() if waiting else None


def meanwhile(world, action, heading="Review F001"):
    """The person acts while this request is with the model."""
    world.model.on(heading, once(lambda: (action(), None)[1]))


def state(world, name):
    return world.repo / ".git/overnight" / name


def last_summary(world):
    return json.loads(max(state(world, "runs").glob("*.json"), key=os.path.getmtime).read_text())


def own_settings(world, text):
    path = world.home / ".config/overnight/config.toml"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def program(world, name, script):
    """Put a stand-in for one of the machine's programs first on the PATH."""
    path = world.folder / "bin" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\n{script}\n")
    path.chmod(0o755)
    world.env["PATH"] = f"{path.parent}:{world.env['PATH']}"
