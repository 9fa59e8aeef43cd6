"""The environment that a project's tests see."""

import pytest

from harness.condense import condense_output
from tests.sandbox.project import out


@pytest.mark.slow
async def test_commands_see_an_environment_like_that_of_ci(on_each_backend, monkeypatch):
    for name in ("NO_COLOR", "TERM", "FORCE_COLOR"):
        monkeypatch.setenv(name, "1")
    async with on_each_backend.open() as sandbox:
        seen = dict(line.split("=", 1) for line in (await out(sandbox, "env")).splitlines())
    assert seen["CI"] == "true"
    unwanted = {"NO_COLOR", "FORCE_COLOR", "TERM", "PAGER", "PYTHONUNBUFFERED", "GIT_OPTIONAL_LOCKS"}
    assert unwanted.isdisjoint(seen)


@pytest.mark.slow
async def test_installers_are_free_to_update_a_lock_file(on_bubblewrap):
    on_bubblewrap.commit({"init.sh": "echo ${CI-unset}"})
    async with on_bubblewrap.open() as sandbox:
        assert (await sandbox.setup()).output == "unset\n"


@pytest.mark.slow
async def test_libraries_that_a_toolchain_finds_by_a_variable_are_visible(
    on_bubblewrap, tmp_path, monkeypatch
):
    (folder := tmp_path / "libraries").mkdir()
    (folder / "libown.so").touch()
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{folder}::{on_bubblewrap.root}:{tmp_path / 'home'}")
    async with on_bubblewrap.open() as sandbox:
        assert await out(sandbox, 'ls "$LD_LIBRARY_PATH"') == "libown.so"


def test_colours_and_cursor_movements_do_not_reach_a_model():
    assert condense_output("\x1b[1m\x1b[38:5:1mFAIL\x1b(B\x1b[m \x1b7\x1b[?25lone\x1b8", 100) == "FAIL one"
