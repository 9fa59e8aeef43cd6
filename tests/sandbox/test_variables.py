"""The environment that a project's tests see."""

from harness.condense import condense_output
from tests.sandbox.project import out


async def test_commands_see_an_environment_like_that_of_ci(anywhere, monkeypatch):
    for name in ("NO_COLOR", "TERM", "FORCE_COLOR"):
        monkeypatch.setenv(name, "1")
    async with anywhere.open() as box:
        seen = dict(line.split("=", 1) for line in (await out(box, "env")).splitlines())
    assert seen["CI"] == "true"
    unwanted = {"NO_COLOR", "FORCE_COLOR", "TERM", "PAGER", "PYTHONUNBUFFERED", "GIT_OPTIONAL_LOCKS"}
    assert unwanted.isdisjoint(seen)


async def test_installers_are_free_to_update_a_lock_file(wrapped):
    wrapped.commit({"init.sh": "echo ${CI-unset}"})
    async with wrapped.open() as box:
        assert (await box.setup()).output == "unset\n"


async def test_libraries_that_a_toolchain_finds_by_a_variable_are_visible(wrapped, tmp_path, monkeypatch):
    (folder := tmp_path / "libraries").mkdir()
    (folder / "libown.so").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{folder}::{wrapped.root}:{tmp_path / 'home'}")
    async with wrapped.open() as box:
        assert await out(box, 'ls "$LD_LIBRARY_PATH"') == "libown.so"


def test_colours_and_cursor_movements_do_not_reach_a_model():
    assert condense_output("\x1b[1m\x1b[38:5:1mFAIL\x1b(B\x1b[m \x1b7\x1b[?25lone\x1b8", 100) == "FAIL one"
