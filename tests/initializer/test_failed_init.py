"""An `init` that fails removes only what it made and nobody has used."""

import signal
import threading

import pytest

from overnight.new_repository import open_repository
from tests.model_server import call
from tests.world import wait_for

GIVE_UP = call("give_up", reason="No.")


@pytest.mark.parametrize("interrupted", [True, False])
def test_what_a_person_saved_meanwhile_stays(world, interrupted):
    saved, go = threading.Event(), threading.Event()

    def meanwhile(request):
        world.write({"projects/shop/notes.md": "Mine"})
        world.git("init", "projects/blog")
        saved.set()
        go.wait(60)
        return GIVE_UP

    world.model.on("Initialize", meanwhile)
    process = world.start("init", "A shop", "-C", "projects/shop")
    wait_for(saved.is_set)
    process.send_signal(signal.SIGINT) if interrupted else go.set()
    assert process.wait(60) == (130 if interrupted else 3)
    go.set()
    assert [path.name for path in (world.repo / "projects/shop").iterdir()] == ["notes.md"]
    assert (world.repo / "projects/blog/.git").is_dir()


def test_untouched_folders_go_again(world):
    world.model.on("Initialize", GIVE_UP)
    world.overnight("init", "A shop", "-C", "projects/shop", status=3)
    assert not list(world.repo.iterdir())


@pytest.mark.parametrize("use", ["add notes.md", "remote add origin ../other", "config user.name Person"])
@pytest.mark.slow
def test_a_repository_that_a_person_has_used_stays(tmp_path, use):
    (tmp_path / "notes.md").write_text("Mine")
    with open_repository(tmp_path) as git:
        git(*use.split())
    assert (tmp_path / ".git/HEAD").exists()


@pytest.mark.slow
def test_a_damaged_git_folder_that_was_there_stays(tmp_path):
    (kept := tmp_path / ".git/objects/ab").mkdir(parents=True)
    with open_repository(tmp_path):
        pass
    assert kept.exists()
