import os

import pytest

from sandbox.backends import bubblewrap
from tests.components import need
from tests.sandbox.project import Project


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A repository on bubblewrap, for a user with an empty home folder."""
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    for name in ("XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", os.defpath + ":/usr/local/bin")
    return Project(tmp_path / "my café")


def on(project, backend):
    if backend == "bubblewrap":
        need(not bubblewrap.obstacle(), "bubblewrap")
    if backend == "docker":
        project.settings["image"] = need(os.environ.get("TEST_IMAGE"), "a Docker engine and TEST_IMAGE")
    project.settings["sandbox"] = backend
    return project


@pytest.fixture(params=["bubblewrap", "docker", "worktree"])
def on_each_backend(project, request):
    return on(project, request.param)


@pytest.fixture(params=["bubblewrap", "docker"])
def confined(project, request):
    return on(project, request.param)


@pytest.fixture
def on_bubblewrap(project):
    return on(project, "bubblewrap")


@pytest.fixture
def on_docker(project):
    return on(project, "docker")


@pytest.fixture
async def sandbox(on_each_backend):
    async with on_each_backend.open() as sandbox:
        yield sandbox
