"""A real Temporal server on loopback, and workers in processes and homes of their own."""

import asyncio
import os
import shutil
import socket
import subprocess
import time
import uuid
from contextlib import contextmanager

from tests.model_server import KEYS
from tests.world import FORKS, command, wait_for

NO_KEYS = dict.fromkeys([*KEYS, "ANTHROPIC_BASE_URL", "OPENAI_BASE_URL"], "")


def temporal_cli():
    return os.environ.get("TEMPORAL_CLI") or shutil.which("temporal")


@contextmanager
def temporal_server(folder, namespaces):
    """Yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    words = ["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
    words += [word for name in namespaces for word in ("--namespace", name)]
    with (folder / "temporal.log").open("w") as log:
        process = subprocess.Popen(
            [temporal_cli(), *words], env={"HOME": str(folder)}, stdout=log, stderr=log
        )
    try:
        wait_for(lambda: "Server:" in (folder / "temporal.log").read_text())
        yield f"127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


class Started:
    """The command, running beside the test."""

    def __init__(self, arguments, env, cwd, folder):
        self.out, self.err = (folder / f"{name}-{uuid.uuid4().hex}" for name in ("out", "err"))
        self.out.touch()
        self.err.touch()
        self.process = FORKS.Process(
            target=command, args=(list(map(str, arguments)), env, cwd, self.out, self.err)
        )
        self.process.start()

    @property
    def text(self):
        return self.out.read_text() + self.err.read_text()

    def until(self, words):
        wait_for(lambda: words in self.text or not self.process.is_alive())
        assert words in self.text, self.text
        return self

    def end(self, signal=None, seconds=120):
        """Its exit status."""
        if signal and self.process.is_alive():
            os.kill(self.process.pid, signal)
        self.process.join(seconds)
        assert "Traceback" not in self.text, self.text
        return self.process.exitcode


class Cluster:
    """Only the workers have keys."""

    def __init__(self, world, address, namespace):
        self.world = world
        self.address = address
        self.namespace = namespace
        self.env = world.env | {"TEMPORAL_NAMESPACE": namespace}
        self.started = []

    def worker(self, *arguments, jobs=1, env=None, settings=""):
        home = self.world.folder / f"worker-{time.time_ns()}"
        (home / ".config/overnight").mkdir(parents=True)
        (home / ".config/overnight/config.toml").write_text(settings)
        words = ["worker", "--temporal", self.address, "--jobs", jobs, *arguments]
        worker = self.start(words, self.env | {"HOME": str(home)} | (env or {}), home)
        worker.home = home
        return worker

    def start_run(self, *arguments, env=None, cwd=None):
        words = ["run", "--temporal", self.address, *arguments]
        return self.start(words, self.env | NO_KEYS | (env or {}), cwd or self.world.repo)

    def run(self, *arguments, status=0, **options):
        run = self.start_run(*arguments, **options)
        assert status in (run.end(), None), "\n".join(each.text for each in self.started)
        assert not self.world.server.violations
        return run.text

    async def client(self):
        from temporalio.client import Client

        return await Client.connect(self.address, namespace=self.namespace)

    def histories(self):
        """Of every workflow, as bytes."""

        async def read():
            client = await self.client()
            found = [
                await client.get_workflow_handle(each.id).fetch_history()
                async for each in client.list_workflows()
            ]
            return [b"".join(event.SerializeToString() for event in history.events) for history in found]

        return wait_for(lambda: asyncio.run(read()))

    def close(self):
        for each in self.started:
            each.process.kill()
            each.process.join()

    def start(self, words, env, cwd):
        self.started.append(Started(words, env, cwd, self.world.folder))
        return self.started[-1]
