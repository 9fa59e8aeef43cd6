"""What is read from git means the same, whatever the user's settings and version."""

import random

import pytest

from repository.git import Git
from repository.snapshot import Snapshot
from tests.existing import existing
from tests.toy import EMPTY_TREE, feature

GPG = """#!/bin/sh
case "$*" in *--verify*) echo "gpg: Good signature" >&2; exit;; esac
cat > /dev/null
printf '\\n[GNUPG:] SIG_CREATED \\n' >&2
printf -- '-----BEGIN PGP SIGNATURE-----\\nx\\n-----END PGP SIGNATURE-----\\n'
"""


def program(world, name, text):
    (path := world.home / name).write_text(text)
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("setting", ["log.follow", "log.showSignature"])
def test_the_commit_before_a_feature_is_found(world, setting):
    world.init(feature(1), feature(2)).git("config", "gpg.program", program(world, "gpg", GPG))
    world.git("config", "commit.gpgSign", "true")
    world.run()
    before, tip = world.git("rev-parse", "HEAD^", "HEAD").split()
    world.git("config", setting, "true")
    assert Snapshot(Git.find(world.repo), tip).before("F002") == before


def test_messages_are_searched_and_read_as_they_were_written(world):
    existing(world).commit({"a": ""}, "Café")
    world.git("config", "grep.patternType", "fixed")
    world.git("config", "i18n.logOutputEncoding", "ISO-8859-1")
    assert Git.find(world.repo)("log", "--grep=^Caf", "--format=%s") == "Café"


def test_files_are_read_whatever_their_names(world):
    git = Git.find(existing(world, {"a\nb": "1", "c\r": "2", "c": "3"}).repo)
    names = ["HEAD:a\nb", "HEAD:no\nsuch blob 1\n", "HEAD:c\r", "HEAD:", "HEAD:c"]
    assert git.blobs(names) == [b"1", None, b"2", None, b"3"]


@pytest.mark.parametrize("command", ["init", "run"])
def test_a_git_that_is_too_old_is_named_before_anything_is_spent(world, command):
    if command == "run":
        world.init()
    old = (
        '#!/bin/sh\ncase "$*" in *--version) echo "git version 2.34.1"; exit;; esac\nexec /usr/bin/git "$@"\n'
    )
    program(world, "git", old)
    words = ["init", "A shop.", "-C", "new"] if command == "init" else ["run"]
    done = world.overnight(*words, env={"PATH": f"{world.home}:{world.env['PATH']}"}, status=2)
    assert "2.38" in done.err and "2.34.1" in done.err
    assert not world.server.requests and not (world.repo / "new").exists()


def test_editing_a_tree_needs_no_shared_index(world):
    """Beside `feature.manyFiles`, newer gits read a split index as empty, and the tree would be too."""
    git = Git.find(existing(world).repo)
    world.git("config", "core.splitIndex", "true")
    world.git("config", "feature.manyFiles", "true")
    assert list(git.listing(git.edit(git.tree("HEAD"), {"new": "x"}))) == ["README.md", "new"]
    assert not list(git.common.glob("sharedindex.*"))


@pytest.mark.parametrize("seed", range(3))
def test_edits_and_listings_agree_with_a_plain_map_of_files(world, seed):
    chance, git = random.Random(seed), Git.find(existing(world).repo)
    world.git("config", "core.ignoreCase", "true")
    names = ["a", "A", "a.b", 'q"\\', "new\nline", "caf\udce9", " é"]
    commit, expected = git.empty_commit(), {}
    for _ in range(25):
        path = "/".join(chance.choices(names, k=chance.randint(1, 3)))
        changes = dict.fromkeys(chance.sample(sorted(expected), chance.randint(0, min(2, len(expected)))))
        entry = git.store(b"done\n")
        other = chance.choice([entry._replace(mode="100755"), entry._replace(mode="120000"), "done\n", None])
        if other:
            changes = {path: other} | changes | {path: other}
            expected = {
                each: was
                for each, was in expected.items()
                if not (each.startswith(f"{path}/") or path.startswith(f"{each}/"))
            }
        expected |= {each: entry if isinstance(new, str) else new for each, new in changes.items()}
        expected = {each: entry for each, entry in sorted(expected.items()) if entry}
        commit = git.commit(git.edit(commit, changes), [commit], "Edit")
        assert git.listing(commit) == expected and list(git.files(commit).items()) == list(expected.items())
    assert git.edit(commit, dict.fromkeys(expected)) == EMPTY_TREE
    assert not world.git("for-each-ref", "refs/overnight") and not git.attempt("fsck").returncode
