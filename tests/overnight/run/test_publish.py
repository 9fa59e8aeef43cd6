"""`run --push` and `--pr`, against a bare repository and a stand-in for `gh`."""

import hashlib
import shutil

import pytest

from tests.components import need
from tests.existing import WORK, existing
from tests.model_server import call
from tests.toy import feature

GH = """#!/bin/sh
cd "$HOME"
echo "$*" >> calls
[ -e refuse ] && { echo "To get started, run: gh auth login" >&2; exit 4; }
case $2 in
  list) [ -e create.md ] && echo '[{"url":"http://forge.test/1","isCrossRepository":false}]' || echo '[]' ;;
  *) cat > "$2.md"; echo http://forge.test/1 ;;
esac
"""


@pytest.fixture
def forge(world):
    existing(world).git("init", "-q", "--bare", str(world.folder / "origin"))
    world.git("remote", "add", "origin", str(world.folder / "origin"))
    (world.home / "gh").write_text(GH)
    (world.home / "gh").chmod(0o755)
    world.env["PATH"] = f"{world.home}:{world.env['PATH']}"
    return world.init(feature(1), feature(2), feature(3))


def pushed(world):
    return world.git("ls-remote", "origin").split()


def test_a_pull_request_is_opened_once_and_gets_each_summary(forge):
    world = forge
    assert "http://forge.test/1" in world.run("--sessions", "1", "--pr").out
    world.model.on("Plan F003", call("give_up", reason="No.", question="``` @everyone, fixes #1?"))
    world.run("--pr", status=3)

    assert pushed(world) == [world.git("rev-parse", WORK), f"refs/heads/{WORK}"]
    calls = (world.home / "calls").read_text().splitlines()
    assert [row.split()[1] for row in calls] == ["list", "create", "list", "comment"]
    assert f"--head={WORK} --base=main" in calls[1]
    assert "F001 Number 1" in (world.home / "create.md").read_text()
    comment = (world.home / "comment.md").read_text()
    assert comment.startswith("````text\n")
    assert comment.endswith("\n````\n")
    assert "F002 Number 2" in comment


def test_the_content_of_a_person_s_lfs_files_goes_first_and_no_hook_runs(forge):
    world = forge
    need(shutil.which("git-lfs", path=world.env["PATH"]), "Git LFS")
    world.git("lfs", "install", "--local")
    (world.repo / ".git/hooks/pre-push").write_text("#!/bin/sh\nexit 1\n")
    world.commit({".gitattributes": "*.bin filter=lfs -text\n", "big.bin": "Large.\n"})
    digest = hashlib.sha256(b"Large.\n").hexdigest()
    [content] = (world.repo / ".git/lfs/objects").rglob(digest)

    world.git("config", "lfs.url", (world.folder / "nowhere").as_uri())
    assert "Git LFS" in world.run("--sessions", "1", "--push", status=3).out
    assert pushed(world) == []

    world.git("config", "--unset", "lfs.url")
    world.run("--sessions", "1", "--push")
    assert pushed(world)[0] == world.git("rev-parse", WORK) and digest in world.read("big.bin", WORK)
    assert (world.folder / "origin" / content.relative_to(world.repo / ".git")).read_text() == "Large.\n"


def test_a_failure_is_in_the_summary_and_nothing_is_forced_or_lost(forge):
    world = forge
    (world.home / "refuse").touch()
    assert "gh auth login" in world.run("--sessions", "1", "--pr", status=3).out

    theirs = world.git("commit-tree", "-p", WORK, "-m", "A colleague's", f"{WORK}^{{tree}}")
    world.git("push", "-q", "origin", f"{theirs}:refs/heads/{WORK}")
    world.git("config", "remote.origin.push", "+refs/heads/*:refs/heads/*")
    assert "has commits that it lacks" in world.run("--sessions", "1", "--push", status=3).out
    assert pushed(world)[0] == theirs

    world.git("remote", "remove", "origin")
    assert "no remote" in world.run("--push", status=3).out
    assert world.passing(WORK) == ["F001", "F002", "F003"]
    assert "The push failed" in max((world.repo / ".git/overnight/runs").glob("*.json")).read_text()
