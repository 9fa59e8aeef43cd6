"""What the benchmarks share: a made-up project of any size, and commands that are timed on it."""

import re
import resource
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import tomlkit

from repository.features import Feature, FeatureList
from repository.progress import ProgressEntry, SessionStats
from repository.proofs import Check, ObservedFailure, Proof, proof_path
from repository.snapshot import blob_id
from tests.model_server import ModelServer, Request
from tests.toy import Builder, Shell, feature

OVERNIGHT = [sys.executable, "-m", "overnight"]
ROOT = Path(__file__).parents[1]


class Instant(Shell):
    """The toy's runner without a process for each check, so that it adds next to nothing to a timing."""

    files = {"run-checks": Shell.files["run-checks"].replace('( . "./$file" )', '. "./$file"')}


class Took(NamedTuple):
    seconds: float
    peak_mib: float
    """Of its largest process."""


class Held(NamedTuple):
    """MiB, with shared pages counted once."""

    own: float
    pytest: float


class Rig:
    """An empty home, a repository and a scripted model. Commands get no variable but those named here."""

    def __init__(self, folder: Path, server: ModelServer) -> None:
        self.folder, self.server, self.repo = folder, server, folder / "repo"
        self.model = server.script = Builder(Instant)
        for name in ("home", "repo"):
            (folder / name).mkdir()
        self.env = server.env | {
            "HOME": str(folder / "home"),
            "PATH": f"{Path(sys.executable).parent}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "GIT_CONFIG_NOSYSTEM": "1",
            "PYTHONPATH": str(ROOT),
            "OVERNIGHT_SANDBOX": "bubblewrap",
            "OVERNIGHT_BUDGET__RUN_USD": "10000",
            "OVERNIGHT_BUDGET__PHASE_STEPS": "1000",
        }
        self.memory_cap = resource.RLIM_INFINITY
        self.pid, self.began = 0, 0.0
        """Of the latest command."""

    def run(self, *command: str | Path, status: int = 0) -> Took:
        self.began, peak, log = time.time(), 0.0, self.folder / "log"
        with log.open("w") as out:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": out}
            process = subprocess.Popen(command, cwd=self.repo, env=self.env, **streams)
        self.pid = process.pid
        resource.prlimit(self.pid, resource.RLIMIT_DATA, (self.memory_cap,) * 2)
        # The peak that `wait` reports would start from this process's own.
        while process.poll() is None:
            peak = max(peak, mib(self.pid, "status", "VmHWM"))
            time.sleep(0.01)
        assert process.returncode == status, f"It exited {process.returncode}:\n{log.read_text()}"
        assert not self.server.violations, self.server.violations
        return Took(time.time() - self.began, peak)

    def overnight(self, *arguments: object, status: int = 0) -> Took:
        return self.run(*OVERNIGHT, *map(str, arguments), status=status)

    def memory(self) -> Held:
        """What the running command and all its descendants hold now."""
        pids = [self.pid]
        for pid in pids:
            for children in Path(f"/proc/{pid}/task").glob("*/children"):
                with suppress(OSError):
                    pids += map(int, children.read_text().split())
        held, first = {False: 0.0, True: 0.0}, Path(f"/proc/{self.pid}/cmdline").read_bytes()
        for pid in pids:
            with suppress(OSError):
                command = Path(f"/proc/{pid}/cmdline").read_bytes()
                # Between vfork and exec, a child reports its parent's memory as its own.
                if pid == self.pid or command != first:
                    held[b"\0pytest\0" in command] += mib(pid, "smaps_rollup", "Pss")
        return Held(own=held[False], pytest=held[True])

    def project(self, *, features: int, landed: int = 0, files: int = 0, commits: int = 0) -> None:
        """An initialised project, with a history that is written straight into git."""
        toy, listed = self.model.toy, [Feature(**feature(n)) for n in range(1, features + 1)]
        first = {f"src/part{n // 20}/file{n}.py": f"value = {n}\n" * 20 for n in range(files)} | toy.files
        first["overnight.toml"] = tomlkit.dumps({"checks": {"runners": [toy.runner]}})
        first |= {"init.sh": "", "AGENTS.md": "Code goes in app/.\n", "ai/spec.md": "Keep numbers in files."}
        history, notes = [("Start", first)], []
        history += [("Edit", {f"src/part{n % 50}/notes": str(n)}) for n in range(commits - landed - 2)]
        for each in listed[:landed]:
            history.append((f"{each.id}: {each.name}\n\nFeature: {each.id}", _landed(each)))
            figures = SessionStats(sessions=[each.id], cost_usd=0.5, seconds=300, steps=20)
            text = "A summary of the usual length. " * 15
            notes.append(
                ProgressEntry(feature=each.id, what="landed", title=each.name, text=text, figures=figures)
            )
        listed[:landed] = [each.but(passes=True) for each in listed[:landed]]
        records = {"features.json": FeatureList(features=listed).text()}
        history.append(
            ("Keep the records", records | {"progress.txt": "".join(map(ProgressEntry.render, notes))})
        )
        self.git("init", "-q", "-b", "main")
        self.git("fast-import", "--quiet", input="".join(_stream(history)))
        self.git("checkout", "-q", "-f", "main")

    def git(self, *arguments: str, input: str = "") -> None:
        who = ["-c", "user.name=Person", "-c", "user.email=person@example.com", "-c", "gc.auto=0"]
        subprocess.run(
            ["git", *who, *arguments], cwd=self.repo, env=self.env, input=input.encode(), check=True
        )


@contextmanager
def rig(delay: float = 0) -> Iterator[Rig]:
    with (
        TemporaryDirectory(prefix="benchmark-") as folder,
        ModelServer(None, strict=False, delay=delay) as server,
    ):
        yield Rig(Path(folder), server)


def own_seconds(requests: Sequence[Request]) -> list[float]:
    """From each reply's last byte to the next request's."""
    return [after.received - before.answered for before, after in pairwise(requests)]


def mib(pid: int, file: str, field: str) -> float:
    with suppress(OSError):
        if found := re.search(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/{file}").read_text(), re.MULTILINE):
            return int(found[1]) / 1024
    return 0


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    for row in (head, ["---", *["--:"] * (len(head) - 1)], *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)


def _landed(feature: Feature) -> dict[str, str]:
    id, (path, source), tests = feature.id, Instant.check(feature.id), [f"checks::{feature.id.lower()}"]
    check = Check(
        blob=blob_id(source, 40), tests=tests, seen_to_fail=ObservedFailure(on="the base", failed=tests)
    )
    proof = Proof(feature=id, test_case=feature.fingerprint, checks={path: check})
    words = {f"ai/{folder}/{id}.md": f"# {id}: {feature.name}\n" for folder in (".plan", ".modify")}
    return dict([(path, source), Instant.code(id), (proof_path(id), proof.text())]) | words


def _stream(history: Sequence[tuple[str, dict[str, str]]]) -> Iterator[str]:
    for message, files in history:
        yield f"commit refs/heads/main\ncommitter Person <person@example.com> {time.time():.0f} +0000\n"
        yield f"data {len(message)}\n{message}\n"
        yield from (f"M 100644 inline {path}\ndata {len(text)}\n{text}\n" for path, text in files.items())
