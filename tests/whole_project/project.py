"""A project under test: how it begins, how commands run in it, and what the test remembers of it."""

import json
import os
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tests.running import processes
from tests.toy import feature
from tests.whole_project.machine import Machine
from tests.whole_project.model import API_KEY, DOTENV_SECRET, PASSED_SECRET, Model
from tests.world import FORKS, Done, World, command, wait_for

WORK = "overnight/work"
PENDING = "overnight/pending"
COMMAND_SECONDS = 200


class Violation(Exception):
    """Overnight broke a promise."""

    def __init__(self, invariant, details):
        super().__init__(f"{invariant}: {details}")
        self.invariant = invariant


@dataclass
class Memory:
    """What the person did and the model was told to do, which is all that the invariants go by."""

    work: str
    """The branch on which Overnight lands. In a project begun in an empty folder, it is also `base`."""
    base: str
    former_names: dict = field(default_factory=dict)
    """For each branch that the person renamed, its name at `init`."""
    uncommitted: dict = field(default_factory=dict)
    """The text of each file that the person has not committed."""
    head: str = ""
    branches: dict = field(default_factory=dict)
    """The commit of each branch that Overnight may not move."""
    on_work_branch: set = field(default_factory=set)
    """The commits and files that the person added to the work branch itself."""
    discarded_work: bool = False
    """Whether the person has reset a branch, after which a feature may have to be built again."""
    never_send: set = field(default_factory=set)
    never_push: set = field(default_factory=set)
    """Secrets that the person committed, and then removed from the history."""
    may_fail: set = field(default_factory=set)
    """The features in which the model misbehaved."""
    judged_commits: set = field(default_factory=set)
    judged_messages: set = field(default_factory=set)


def installed_command(program, arguments, env, folder, out, err):
    """Like `tests.world.command`, but the process becomes another installation's `overnight`."""
    os.chdir(folder)
    for number, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    os.execve(program, [program, *arguments], env)


class Project(World):
    def __init__(self, folder, server, variables, program=None):
        (folder / "person").mkdir()
        super().__init__(folder / "person", server, variables)
        self.program = program
        self.model = server.script = Model()
        self.machine = Machine(folder / "machine")
        self.remote = self.folder / "remote.git"
        self.memory = Memory(work="main", base="main")
        self.transcript = []
        """Each step, and what each command printed."""
        self.events = Counter()
        """What happened inside steps."""
        self.serial = 0
        self.process = None
        self.started = threading.Event()
        self.env |= {
            "ANTHROPIC_API_KEY": API_KEY,
            "INDEX_PASSWORD": PASSED_SECRET,
            "OVERNIGHT_PASS_ENV": '["INDEX_PASSWORD"]',
            "OVERNIGHT_MOUNTS": json.dumps([str(self.machine.folder)]),
        }

    def begin(self, existing):
        """Initialise a repository that has a history and tests of its own, or else an empty folder."""
        self.model.features, self.model.files = [feature(1), feature(2)], self.machine.files
        if existing:
            self.git("init", "-q", "-b", "main")
            self.commit({"lib/total": "42\n", "own/total.sh": "grep -qx 42 lib/total\n"}, "Start")
            self.commit({"own/lib.sh": "[ -d lib ]\n", ".gitignore": ".env\n"}, "Test more")
            self.leave({".env": f"PAYMENT_TOKEN={DOTENV_SECRET}\n"})
            self.model.checks = {"suite": "bash run-checks {report} own/*.sh"}
            self.memory.work = WORK
        done = self.call("init", "Keep numbers in files.")
        if done.status:
            raise Violation("init succeeds", f"It exited {done.status}.")
        if not existing:
            self.leave({".env": f"PAYMENT_TOKEN={DOTENV_SECRET}\n"})
        self.git("init", "-q", "--bare", self.remote)
        self.git("remote", "add", "origin", self.remote)

    def call(self, *arguments):
        """Run Overnight until it and all that it started have ended."""
        words = list(map(str, arguments))
        out, err = (self.folder / f"{name}-{self.unique()}" for name in ("out", "err"))
        given = (words, self.env, self.repo, out, err)
        target, given = (installed_command, (self.program, *given)) if self.program else (command, given)
        process = FORKS.Process(target=target, args=given)
        process.start()
        if words[0] == "run":
            self.process = process
            self.started.set()
        process.join(COMMAND_SECONDS)
        hung = process.is_alive()
        process.kill()
        process.join()
        done = Done(process.exitcode, *(path.read_text() if path.exists() else "" for path in (out, err)))
        self.note(f"$ overnight {' '.join(words)}\n{done.text.strip()}\n[exit {done.status}]")
        if hung:
            raise Violation("every command ends", f"It still ran after {COMMAND_SECONDS} seconds.")
        if done.status < 0:
            # A git command that was under way finishes by itself.
            wait_for(lambda: not processes(self.repo))
        return done

    def signal(self, number):
        """Send a signal to the night that is running."""
        self.started.wait()
        if self.process.exitcode is None:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, number)

    def note(self, text):
        self.transcript.append("\n".join(f"    {row}" for row in text.splitlines()))

    def unique(self):
        self.serial += 1
        return self.serial

    def leave(self, files):
        """Save files without committing them."""
        self.write(files)
        self.memory.uncommitted |= files

    def ask(self, *arguments, folder: Path | None = None):
        """What a git command that changes nothing prints. It is empty if the command fails."""
        words = ["git", "--no-optional-locks", "-c", "core.quotePath=false", *arguments]
        done = subprocess.run(words, cwd=folder or self.repo, env=self.env, capture_output=True)
        return "" if done.returncode else done.stdout.decode(errors="replace").rstrip("\n")

    @property
    def existing(self):
        return self.memory.work != self.memory.base

    @property
    def checked_out(self):
        """The branch's name, or nothing if HEAD is detached."""
        return self.ask("branch", "--show-current")

    def tips(self):
        rows = self.ask("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        return dict(row.split() for row in rows.splitlines())

    def listed(self, revision):
        """The features of a commit by id, if it has a list."""
        text = self.ask("show", f"{revision}:features.json")
        return {each["id"]: each for each in json.loads(text)["features"]} if text else {}

    def flagged(self, revision):
        return {id for id, each in self.listed(revision).items() if each.get("passes")}

    def newest_list(self):
        return self.listed(PENDING) or self.listed(self.memory.work)

    def paths(self, revision, *folders):
        return self.ask("ls-tree", "-r", "--name-only", revision, *folders).splitlines()

    def remote_content(self):
        return self.ask("cat-file", "--batch-all-objects", "--batch", folder=self.remote)
