"""Whole nights under the git settings and repository layouts that people have."""

import json

import pytest

from tests.existing import WORK, existing
from tests.repository.test_plumbing import GPG, program
from tests.toy import Shell, bash, feature, write

SETTINGS = """
core.autocrlf=true core.ignoreCase=true core.fileMode=false feature.manyFiles=true
color.ui=always column.ui=always diff.noprefix=true diff.external=false diff.renames=copies
commit.gpgSign=true log.showSignature=true log.follow=true log.decorate=full format.pretty=oneline
i18n.commitEncoding=ISO-8859-1 merge.ff=false merge.conflictStyle=zdiff3 branch.main.mergeOptions=--no-ff
"""
ODD = "mkdir -p app; for name in $'a\\nb' 'q\"r' '*' '[x]' ':(top)y' ' é '; do echo 1 > \"app/$name\"; done"


def nights(world, branch):
    """Two features, with a person's commit between them. A file of theirs is in the first one's way."""
    world.model.on("Execute F001", bash(ODD) + write(*Shell.code("F001")))
    world.model.on("Execute F002", bash("mv AGENTS.md agents.md") + write(*Shell.code("F002")))
    world.init(feature(1, name="Café"), feature(2, 1))
    world.write({"app/f001": "In the way.\n"})
    world.run("--sessions", "1")
    world.write({"app/f001": None})
    world.commit({"notes.txt": "Mine.\n"})
    world.run()

    ref = f"refs/heads/{branch}"
    assert world.passing(ref) == ["F001", "F002"]
    assert world.read("notes.txt", ref) == "Mine."
    assert world.read("app/a\nb", ref) == world.read("app/*", ref) == "1"
    assert world.read("agents.md", ref) == "Code goes in app/."
    assert "F001: Café" in world.git("log", "--encoding=UTF-8", "--format=%s", ref)
    assert world.git("status", "--porcelain") == ""
    assert not world.git("for-each-ref", "refs/heads/overnight/pending")
    assert [each["subject"] for each in world.overnight("show", "F001", "--json").json["commits"]] == [
        "F001: Café"
    ]
    told = json.dumps(world.server.requests[-1].body)
    assert "u001b" not in told and "gpg:" not in told


@pytest.mark.parametrize("branch", ["main", WORK])
def test_a_users_git_settings_change_nothing(world, branch):
    if branch == WORK:
        existing(world)
    for setting in [*SETTINGS.split(), f"gpg.program={program(world, 'gpg', GPG)}"]:
        world.git("config", "--global", *setting.split("="))
    nights(world, branch)


def clone(world, *options):
    world.git("config", "uploadpack.allowFilter", "true")
    world.git("clone", "-q", *options, world.repo.as_uri(), "../clone")
    world.repo = world.folder / "clone"


def test_a_linked_worktree_of_a_sparse_shallow_partial_clone(world):
    existing(world, {"lib/a.txt": "a\n", "docs/b.txt": "b\n"}).commit({"lib/a.txt": "aa\n"})
    clone(world, "--depth=1", "--filter=blob:none", "--sparse")
    world.git("checkout", "-qb", "other")
    world.git("worktree", "add", "-q", "../linked", "main")
    world.repo = world.folder / "linked"
    world.env["OVERNIGHT_BRANCH"] = "main"
    nights(world, "main")


def test_sha256_reftable_and_a_tag_with_the_branchs_name(world):
    world.env |= {"GIT_DEFAULT_HASH": "sha256", "GIT_DEFAULT_REF_FORMAT": "reftable"}  # The last from 2.45.
    existing(world).git("tag", "main")
    nights(world, WORK)


def test_a_partial_clone_fetches_the_files_that_a_sandbox_needs(world):
    world.init().run()
    clone(world, "--filter=blob:none", "--sparse")
    world.overnight("verify")
