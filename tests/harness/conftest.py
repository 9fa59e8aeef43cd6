import os
import subprocess

import pytest

from repository.git import Git
from sandbox.backends import bubblewrap
from sandbox.options import SandboxOptions
from sandbox.pool import SandboxPool
from tests.harness.rig import Rig
from tests.model_server import ModelServer
from tests.toy import EMPTY_TREE


@pytest.fixture
async def sandbox(tmp_path, monkeypatch):
    """Confined wherever that can be. The harness is the same on every backend."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    subprocess.run(["git", "init", "-q", tmp_path / "shop"], check=True)
    git = Git.find(tmp_path / "shop")
    commit = git.commit(git.edit(EMPTY_TREE, {"README.md": "A shop.\n", "init.sh": "true\n"}), [], "Start")
    options = SandboxOptions(sandbox="worktree" if bubblewrap.obstacle() else "bubblewrap")
    async with SandboxPool(git, options, 60) as sandboxes, sandboxes.open(commit) as sandbox:
        yield sandbox


@pytest.fixture
async def rig(sandbox, tmp_path, monkeypatch):
    for name in list(os.environ):
        if name.startswith(("ANTHROPIC_", "OPENAI_")):
            monkeypatch.delenv(name)
    with ModelServer(None) as server:
        for name, value in server.env.items():
            monkeypatch.setenv(name, value)
        rig = Rig(sandbox, server, tmp_path)
        async with rig.stack:
            yield rig
    assert not server.violations
