"""What an agent's files become in the person's repository."""

import base64
import hashlib

import pytest

from gate.rules.sandbox_paths import SANDBOX_PATH
from tests.existing import WORK, existing
from tests.gate.test_hooks import install
from tests.overnight.scheduler.test_queue import together
from tests.toy import Shell, bash, feature, write

CODE = write(*Shell.code("F001"))
BOM = b"\xef\xbb\xbf"
ONE_ATTEMPT = {"OVERNIGHT_BUDGET__ATTEMPTS": "1"}


def private_key(seed):
    rows = (base64.b64encode(hashlib.sha384(bytes([seed, n])).digest()).decode() for n in range(8))
    return "\n".join(["-----BEGIN PRIVATE KEY-----", *rows, "-----END PRIVATE KEY-----", ""])


def objects(world):
    """The content of every object in the repository, reachable or not."""
    from repository.git import Git

    return Git.find(world.repo).output("cat-file", "--batch-all-objects", "--batch")


def test_the_checkout_is_clean_after_a_landing_and_records_keep_their_format(world):
    world.init(feature(1), feature(2, 1), files={".gitattributes": "*.bat text eol=crlf\n"})
    records = [world.repo / name for name in ("progress.txt", "features.json")]
    for path in records:
        path.write_bytes(BOM + path.read_bytes().replace(b"\n", b"\r\n"))
    world.git("commit", "-qam", "Saved on Windows")
    world.model.on("Execute F001", CODE + write("run.bat", "one\r\n"))
    world.model.on("Execute F002", write(*Shell.code("F002")) + write("run.bat", "one\ntwo\n"))

    world.run()

    assert world.trailers("Feature") == ["F001", "F002"]
    (world.repo / "run.bat").touch()
    assert world.git("status", "--porcelain") == ""
    assert (world.repo / "run.bat").read_bytes() == b"one\r\ntwo\r\n"
    contents = [path.read_bytes() for path in records]
    assert all(content.count(b"\n") == content.count(b"\r\n") for content in contents)
    assert [content.startswith(BOM) for content in contents] == [True, False]  # JSON allows none.


def test_the_initializer_keeps_formats_and_commits_no_generated_or_filtered_file(world):
    rules = {".gitattributes": "*.key filter=git-crypt\n"}
    existing(world, {"AGENTS.md": "\ufeffMine.\r\n", ".gitignore": "a\r\n", **rules})
    mess = "mkdir made; touch made/{1..300}; echo clear text >a.key; printf 'a\\nb\\n' >.gitignore"
    world.model.on("Initialize", [*world.model.scaffold(), bash(mess)], bash("rm -r made a.key"))

    world.overnight("init", "Keep numbers in files.")

    told = world.prompts("Initialize")[1]
    assert "made/ has 300 new files" in told and "a.key can't be committed" in told
    stored = objects(world)
    assert BOM + b"Mine.\r\n\r\nCode goes in app/.\r\n" in stored and b"clear text" not in stored
    assert world.git("cat-file", "-s", f"{WORK}:.gitignore") == str(len("a\r\nb\r\n"))


def test_records_under_a_filter_are_refused_before_anything_is_paid(world):
    existing(world, {".gitattributes": "*.json filter=git-crypt\n"})
    assert "/features.json -filter" in world.overnight("init", "Keep numbers.", status=2).text
    assert not world.server.requests


def test_a_filtered_file_is_never_stored_even_if_the_agent_removes_the_rule(world):
    world.init().commit({".gitattributes": "*.key filter=git-crypt\n"})
    world.model.on("Execute", CODE + bash("echo clear text >a.key"))
    world.model.on("Verify", bash("rm .gitattributes"))
    world.run(status=3, env=ONE_ATTEMPT)
    assert "filter `git-crypt`" in world.prompts("Verify F001")[1]
    assert not world.passing() and b"clear text\n" not in objects(world)


def test_what_no_commit_may_hold_goes_back_to_the_agent(world):
    password = "correct-Horse-7-battery"
    world.init().write({".env": f"DB_PASSWORD={password}\n", ".git/info/exclude": ".env\n"})
    mess = (
        f"mkdir -p x venv; cd x; touch {password} ../venv/{{1..300}}; truncate -s 110M dump;"
        f"ln -s {password} link;"
        f"printf '\\0\\1{password}' | iconv -t utf-16le >binary; ln -s $PWD/dump here; echo cd $PWD >script"
    )
    world.model.on("Execute", CODE + bash(mess))
    world.model.on("Verify", bash("rm -r x venv"))

    world.run()

    [told] = world.prompts("Verify F001")
    for cause in (
        *("x/dump has 115.3 MB", "venv/ has 300 new files", "The name of x/[redacted]"),
        *("x/link:1 holds a secret", "x/binary:1 holds a secret", "x/here:1 names /", "x/script:1 names /"),
    ):
        assert cause in told
    assert world.passing() == ["F001"] and password not in told


def test_a_filtered_file_waits_for_the_person_at_no_cost_of_an_attempt(world):
    world.init().commit({".gitattributes": "*.png filter=lfs\n"})
    world.model.on("Execute", CODE + write("logo.png", "A picture.\n"))
    world.run(status=3)
    asked = world.features()["F001"]
    assert "Can you commit logo.png" in asked["blocked"] and not asked.get("attempts")
    [copy] = world.repo.glob(".git/overnight/unfiltered/*/logo.png")
    assert copy.read_text() == "A picture.\n"


def test_the_agent_is_told_that_its_source_is_ignored(world):
    world.init(files={".gitignore": "app/\n"}).model.on("Verify", bash("rm .gitignore"))
    world.run()
    assert (
        "ignored by git, so they are not in the clean checkout: app/f001" in world.prompts("Verify F001")[0]
    )


def test_the_hook_judges_a_rebased_tree(world):
    world.init(feature(1), feature(2))
    install(world, "[ ! -e app/f001 ] || [ ! -e app/f002 ] || [ -e app/index ]")
    together(world, 2)
    world.model.on("Verify", write("app/index", "Both.\n"))
    world.overnight("run")
    assert world.passing() == ["F001", "F002"] and world.read("app/index") == "Both."


def test_a_committed_key_may_be_moved_and_copied_but_not_replaced(world):
    world.init().commit({"a.pem": private_key(1), "b.pem": private_key(2)})
    moves = 'mv a.pem moved.pem; (echo \'KEY = """\'; cat moved.pem; echo \'"""\') >copy.py'
    world.model.on("Execute", CODE + bash(moves) + write("b.pem", private_key(3)))
    world.model.on("Verify", write("b.pem", private_key(2)))
    world.run()
    [told] = world.prompts("Verify F001")
    assert "b.pem:1 holds a secret" in told and told.count("holds a secret") == 1
    assert world.passing() == ["F001"]


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("open('/sandbox/repo/a')", True),
        ("cc -I/sandbox/repo", True),
        ("file:///sandbox/repo", True),
        ("/home/me/.cache/overnight/sandboxes/0123456789ab/slot-2/repo/a", True),
        ("https://example.com/sandbox/repo", False),
        ("./sandbox/repo ${ROOT}/sandbox/repo /sandbox/reports /sandbox/home", False),
    ],
)
def test_only_the_sandbox_s_own_paths_are_refused(text, found):
    assert bool(SANDBOX_PATH.search(text)) == found
