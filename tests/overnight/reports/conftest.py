import shutil

import pytest

from sandbox.backends import bubblewrap
from tests.components import need
from tests.model_server import ModelServer, call, say, think
from tests.toy import APPROVE, Shell, bash, feature, reject, write
from tests.world import World

MARKUP = "</script><img src=//a.invalid/x onerror=alert(1)>[red]x[/red]<a href='//a.invalid'>y</a>"
ESCAPES = "\x1b]0;title\x07\x1b[2J\x9b31m"
PICTURE = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg=="


@pytest.fixture(scope="session")
def night(tmp_path_factory):
    """A real night with an outcome of each kind, in which all words are hostile. Tests only read it.

    F001 lands after a rejection. F002 breaks F001, mends it, and amends its own check. F003 asks, and holds
    up F004. F005 runs out of attempts. F006 waits for approval.
    """
    words = MARKUP + ESCAPES
    with ModelServer(None) as server:
        world = World(tmp_path_factory.mktemp("night"), server)
        world.env["OVERNIGHT_BUDGET__ATTEMPTS"] = "1"
        if bubblewrap.obstacle():
            world.env["OVERNIGHT_SANDBOX"] = "worktree"
        first = feature(1, name=f"<b>One</b> {words}", notes=words)
        world.init(first, feature(2, 1), feature(3), feature(4, 3), feature(5), feature(6))
        model, (check, source) = world.model, Shell.check("F002")
        look = [
            bash(f"mkdir build; echo {PICTURE} | base64 -d > build/a.png"),
            call("read", path="build/a.png"),
        ]
        code = think(words) + write(*Shell.code("F001")) + write("page.html", words) + bash("cat page.html")
        code += write("deps.lock", "pinned\n")
        model.on("Execute F001", [code, *look, say(words)])
        model.on("Review F001", reject(f"Zero is untried. {words}"), APPROVE)
        amend = [
            call("amend_check", path=check, reason=f"Too loose. {words}"),
            write(check, f"true\n{source}"),
        ]
        model.on("Execute F002", [*amend, write(*Shell.code("F002")) + write("app/f001", "0\n")])
        model.on("Verify F002", write(*Shell.code("F001")))
        model.on("Plan F003", call("give_up", reason="Unclear.", question=f"Which currency? {words}"))
        model.on("Plan F005", call("give_up", reason=f"It can't be done. {words}"))
        model.on("Execute F006", write(*Shell.code("F006")) + write(".github/workflows/ci.yml", "on: push\n"))
        world.run(status=3)
        yield world


@pytest.fixture
def clone(night, world):
    world.git("clone", "-q", str(night.repo), ".")
    return world


@pytest.fixture
def copy(night, world):
    """The night's repository with its local state, to damage."""
    world.git("clone", "-q", str(night.repo), ".")
    for name in ("runs", "traces"):
        shutil.copytree(night.repo / ".git/overnight" / name, world.repo / ".git/overnight" / name)
    return world


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = need(shutil.which("chromium"), "chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)
