"""The demo, as a new user meets it."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.world import BIN

ROOT = Path(__file__).parents[3]
NO_KEYS = dict.fromkeys(["ANTHROPIC_API_KEY", "OPENAI_API_KEY"])


def test_it_builds_a_working_program_without_a_key_and_repairs_a_red_gate(world):
    done = world.overnight("demo", world.repo, env=NO_KEYS | {"OVERNIGHT_APPROVE": "plans"})

    assert world.server.requests == []
    for words in ("This is a replay", "$ git log", "F004: ", "overnight init spec.md"):
        assert words in done.out
    assert world.trailers("Feature") == ["F001", "F002", "F003", "F004"]
    assert world.read("progress.txt").count('"red_gates":1') == 1

    def tab(*words):
        command = [sys.executable, "-m", "tab", *words]
        return subprocess.run(command, cwd=world.repo, capture_output=True, text=True, check=True).stdout

    tab("add", "Zoë", "45", "fuel")
    tab("add", "Yan", "5", "ice")
    assert tab("settle") == "Yan pays Zoë 20.00\n"


def test_where_nothing_can_confine_it_says_so_and_a_real_run_refuses(world):
    tools = world.folder / "tools"
    tools.mkdir()
    for program in (*Path("/usr/bin").iterdir(), *Path("/bin").iterdir()):
        if program.name != "bwrap" and not (tools / program.name).is_symlink():
            (tools / program.name).symlink_to(program)
    bare = {"PATH": f"{BIN}:{tools}", "DOCKER_HOST": f"unix://{tools}/none", "OVERNIGHT_SANDBOX": None}
    assert "unconfined" in world.overnight("demo", world.repo, env=bare).out
    refusal = world.overnight("run", env=bare, status=2).err
    assert "bubblewrap" in refusal
    assert "Docker" in refusal


def test_it_leaves_a_folder_with_files_alone(world):
    world.write({"mine": "text"})
    assert "not an empty folder" in world.overnight("demo", world.repo, status=2).err
    assert [path.name for path in world.repo.iterdir()] == ["mine"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_works_when_installed_outside_the_checkout(world, source):
    """Only Overnight itself is installed anew. Its dependencies are borrowed, so no index is needed."""
    copy, target = world.folder / "source", world.folder / "installed"
    listed = world.git("-c", "safe.directory=*", "-C", str(ROOT), "ls-files", "-co", "--exclude-standard")
    for name in listed.splitlines():
        if (ROOT / name).is_file():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes((ROOT / name).read_bytes())
    for words in (["init", "-q"], ["add", "."], ["commit", "-qm", "Source"]):
        world.git("-C", str(copy), *words)

    def pip(*words):
        options = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
        subprocess.run([sys.executable, "-m", "pip", *words, *options], check=True, env=world.env)

    if source == "wheel":
        pip("wheel", "--wheel-dir", world.folder, copy)
    pip(
        "install",
        "--target",
        target,
        *(world.folder.glob("*.whl") if source == "wheel" else [f"git+{copy.as_uri()}"]),
    )

    # Without site's own processing, the checkout's editable install is out of sight.
    borrowed = Path(pytest.__file__).parents[1]
    env = {"HOME": str(world.home), "PATH": f"{BIN}:/usr/bin:/bin", "PYTHONPATH": f"{target}:{borrowed}"}
    env |= {name: value for name, value in world.env.items() if name == "OVERNIGHT_SANDBOX"}
    for words in (["demo", world.repo], ["verify", "-C", world.repo]):
        command = [sys.executable, "-S", target / "bin/overnight", *words]
        done = subprocess.run(command, env=env, cwd=world.home, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    assert "4 of 4" in done.stdout
