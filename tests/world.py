"""A user's machine in a temporary folder: a home, a repository, a scripted model and the command."""

import asyncio
import json
import multiprocessing
import os
import re
import subprocess
import sys
import time
import traceback
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tests.toy import Builder

BIN = Path(sys.executable).parent
SECONDS = 240
PRODUCT = re.compile(r"(?<!/tests)/(overnight|initializer|coding_agent|harness|gate|sandbox|repository)/")

# Importing the SDKs takes longer than most commands do, so commands are forked from a process that has them.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["tests.preload"])


class Done(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)


def note_blocking_git(log, event, arguments):
    """Log where git is started on the event loop, which holds up every session until it ends."""
    if event == "subprocess.Popen" and asyncio._get_running_loop():
        words = list(map(str, arguments[1]))
        # GitPython starts `cat-file --batch` once, and keeps it for reading objects.
        if Path(words[0]).name == "git" and words[-1] not in ("--batch", "--batch-check", "version"):
            frames = [frame for frame in traceback.extract_stack() if PRODUCT.search(frame.filename)]
            with log.open("a") as file:
                print(" > ".join(f"{Path(f.filename).name}:{f.name}" for f in frames[-7:]), file=file)


def command(arguments, env, folder, out, err):
    os.environ.clear()
    os.environ.update(env)
    os.chdir(folder)
    for number, path in ((1, out), (2, err)):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), number)
    if arguments[:1] in (["run"], ["garden"], ["worker"], ["eval"]):
        sys.addaudithook(partial(note_blocking_git, Path(f"{err}.blocking")))
    sys.argv = ["overnight", *arguments]
    from overnight.cli import main

    main()


class World:
    def __init__(self, folder, server, variables=None):
        self.folder = folder
        self.server = server
        self.model = server.script = Builder()
        self.repo = folder / "my café"
        self.home = folder / "home"
        self.repo.mkdir()
        self.home.mkdir()
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{BIN}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            **server.env,
            **(variables or {}),
        }
        self.processes = []

    def overnight(self, *arguments, status=0, env=None, cwd=None):
        """Run the command to its end, and assert its exit status unless that is None."""
        out, err = (self.folder / f"{name}-{time.time_ns()}" for name in ("out", "err"))
        variables = {name: value for name, value in (self.env | (env or {})).items() if value is not None}
        words = list(map(str, arguments))
        process = FORKS.Process(target=command, args=(words, variables, cwd or self.repo, out, err))
        process.start()
        process.join(SECONDS)
        process.kill()
        done = Done(process.exitcode, out.read_text(), err.read_text())
        assert "Traceback" not in done.err, done.text
        assert not self.server.violations, self.server.violations
        assert status in (None, done.status), f"exit {done.status}\n{done.text}"
        return done

    def blocking_git_calls(self):
        """Where the runs so far have started git on the event loop."""
        return sorted({row for log in self.folder.glob("*.blocking") for row in log.read_text().splitlines()})

    def start(self, *arguments, env=None, **options):
        """Start the installed command, for a test that acts while it runs."""
        options = {
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.PIPE,
            "stderr": subprocess.STDOUT,
        } | options
        words = [BIN / "overnight", *map(str, arguments)]
        process = subprocess.Popen(words, cwd=self.repo, env=self.env | (env or {}), text=True, **options)
        self.processes.append(process)
        return process

    def close(self):
        for process in self.processes:
            process.kill()
            process.communicate()

    def init(self, *features, spec="Keep numbers in files.", toy=None, files=None, **checks):
        model = self.model
        model.features, model.toy = list(features) or model.features, toy or model.toy
        model.files, model.checks = files or {}, checks
        (self.folder / "spec.md").write_text(spec)
        self.overnight("init", self.folder / "spec.md")
        self.server.requests.clear()
        return self

    def run(self, *arguments, **options):
        """One job at a time, unless the arguments say otherwise."""
        return self.overnight("run", "--jobs", "1", *arguments, **options)

    def git(self, *arguments, check=True):
        """As the person."""
        who = ["-c", "user.name=Person", "-c", "user.email=person@example.com", "-c", "core.quotePath=false"]
        done = subprocess.run(
            ["git", *who, *arguments], cwd=self.repo, env=self.env, capture_output=True, text=True
        )
        assert not (check and done.returncode), done.stderr
        return done.stdout.strip()

    def write(self, files):
        for path, text in files.items():
            (self.repo / path).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / path).unlink(missing_ok=True) if text is None else (self.repo / path).write_text(
                text
            )

    def commit(self, files, message="A person's change"):
        self.write(files)
        self.git("add", "--", *files)
        self.git("commit", "-qm", message, "--", *files)

    def read(self, path, revision="HEAD"):
        return self.git("show", f"{revision}:{path}")

    def features(self, revision="HEAD"):
        return {each["id"]: each for each in json.loads(self.read("features.json", revision))["features"]}

    def edit_feature(self, id, **changes):
        listed = json.loads(self.read("features.json"))
        next(each for each in listed["features"] if each["id"] == id).update(changes)
        self.commit({"features.json": json.dumps(listed, indent=2)})

    def passing(self, revision="HEAD"):
        return [id for id, each in self.features(revision).items() if each["passes"]]

    def trailers(self, key, revision="HEAD"):
        """Oldest first."""
        log = self.git("log", "--reverse", f"--format=%(trailers:key={key},valueonly)", revision)
        return [row for row in log.splitlines() if row]

    def prompts(self, heading):
        """What opened each turn under this heading."""
        return [each.prompt for each in self.server.requests if each.heading == heading and not each.step]


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found
