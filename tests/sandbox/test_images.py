"""A repository's own Dockerfile, and a whole night on Docker."""

import os
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from repository.errors import BadInput
from tests.components import need
from tests.existing import WORK, existing
from tests.toy import Shell, bash, feature, write

pytestmark = pytest.mark.slow


@pytest.fixture
def base():
    return need(os.environ.get("TEST_IMAGE"), "a Docker engine and TEST_IMAGE")


@pytest.fixture
def site():
    """The address of a server on the host's loopback, and the paths that it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/{uuid.uuid4()}", asked
        server.shutdown()


async def build(project, recipe, **settings):
    project.settings = {"dockerfile": "Dockerfile", **settings}
    project.commit({"Dockerfile": recipe})
    async with project.sandboxes():
        pass


def test_a_night_on_docker_with_the_repositorys_own_image(world, base):
    world.env |= {"DOCKER_HOST": os.environ.get("DOCKER_HOST", ""), "OVERNIGHT_SANDBOX": "auto"}
    recipe = f"\ufeffFROM {base} AS First\r\nRUN echo built \\\r\n  > /made\r\nFROM first\r\n"
    existing(world, {"Dockerfile": recipe, "overnight.toml": 'dockerfile = "Dockerfile"\n'})
    world.model.on(
        "Execute F001", bash("cp /made seen; git log --format=%s > log") + write(*Shell.code("F001"))
    )
    world.init(feature(1), feature(2), files={"init.sh": "mkdir -p build\n"})

    assert "sandbox docker" in world.overnight("run", "--jobs", "2").text

    assert world.passing(WORK) == ["F001", "F002"]
    assert world.read("seen", WORK) == "built" and "Start" in world.read("log", WORK)
    world.overnight("verify")


def test_a_repository_may_not_give_its_build_network(world):
    existing(world, {"overnight.toml": "build_network = true\n"})
    assert "`build_network`, which a repository may not" in world.overnight("init", "A shop.", status=2).text


async def test_a_build_downloads_only_if_the_user_allows_it(project, base, site):
    url, asked = site
    for steps in (f"ADD {url} /x", f"  a\\\n# note\n\ndd {url} /x", f"ONBUILD ADD {url} /x\nFROM first"):
        with pytest.raises(BadInput, match="build_network = true"):
            await build(project, f"FROM {base} AS first\n{steps}\n")
    assert not asked
    await build(project, f"FROM {base}\nADD {url} /x\n", build_network=True)
    assert asked


async def test_a_base_image_does_not_download_for_it(project, base, site):
    url, asked = site
    made = project.sh(f"printf 'FROM {base}\\nONBUILD ADD {url} /x\\n' | docker build -q -").strip()
    for recipe in (f"FROM {made}\n", f"ARG BASE={made}\nFROM $BASE\n"):
        with pytest.raises(BadInput, match="build_network = true"):
            await build(project, recipe)
    assert not asked


async def test_a_failed_build_shows_its_output_and_how_to_give_it_network(project, base):
    with pytest.raises(BadInput, match=r"(?s)links: lo\n.*build_network = true"):
        await build(
            project, f"FROM {base}\nRUN echo links: $(ls /sys/class/net | grep -e lo -e eth); false\n"
        )


async def test_a_dockerfile_outside_the_repository_is_refused(project, base, tmp_path):
    (tmp_path / "outside").write_text(f"FROM {base}\n")
    project.sh("ln -s ../outside link")
    for name in ("../outside", str(tmp_path / "outside"), "link"):
        with pytest.raises(BadInput, match="no file in"):
            await build(project, "", dockerfile=name)


async def test_git_works_where_the_checkout_seems_to_be_anothers(on_docker):
    """Docker Desktop shows the top of a shared folder as root's. This is git's own switch for that case."""
    async with on_docker.open() as sandbox:
        result = await sandbox.run("GIT_TEST_ASSUME_DIFFERENT_OWNER=1 git status", 60)
    assert result.ok, result.output
