"""A snapshot holds what git would have stored, and nothing that no commit may hold."""

import pytest

from repository import exclusions
from tests.sandbox.project import out

RULES = "*.bat text eol=crlf\n*.c ident\n*.ps1 text working-tree-encoding=UTF-16LE-BOM eol=lf\n"


def blob(project, tree, path):
    return project.git.blobs([f"{tree}:{path}"])[0]


@pytest.mark.slow
async def test_files_are_converted_both_ways(on_bubblewrap):
    on_bubblewrap.commit({".gitattributes": RULES, "old.bat": "a\r\n", "old.c": "$Id$\n"})
    (on_bubblewrap.git.common / "info/attributes").write_text("*.local text\n")
    async with on_bubblewrap.open() as sandbox:
        assert await sandbox.read("old.bat") == b"a\r\n" and b"$Id: " in await sandbox.read("old.c")
        await out(sandbox, r"touch old.*; printf 'b\r\n' | tee new.bat a.local >raw; cp old.c new.c")
        await sandbox.write("good.ps1", "é\n".encode("utf-16"))
        await sandbox.write("bad.ps1", b"ab\n")
        tree = await sandbox.snapshot()
        assert {
            path: blob(on_bubblewrap, tree, path)
            for path in on_bubblewrap.git.changes(on_bubblewrap.head, tree)
        } == {
            "new.bat": b"b\n",
            "a.local": b"b\n",
            "raw": b"b\r\n",
            "new.c": b"$Id$\n",
            "good.ps1": "é\n".encode(),
        }
        [bad] = sandbox.excluded
        assert "bad.ps1 is not valid UTF-16" in bad.reason


@pytest.mark.slow
async def test_autocrlf_stores_lf_except_in_a_file_that_was_committed_with_crlf(on_bubblewrap):
    on_bubblewrap.commit({"dos": "a\r\n"})
    on_bubblewrap.sh("git config core.autocrlf true")
    async with on_bubblewrap.open() as sandbox:
        await out(sandbox, r"printf 'b\r\n' | tee new >>dos")
        tree = await sandbox.snapshot()
    assert (blob(on_bubblewrap, tree, "new"), blob(on_bubblewrap, tree, "dos")) == (b"b\n", b"a\r\nb\r\n")


@pytest.mark.slow
async def test_new_rules_reach_old_files(on_bubblewrap):
    first = on_bubblewrap.commit({"dos.bat": "a\r\n", "unix.bat": "a\n"})
    async with on_bubblewrap.open() as sandbox:
        await sandbox.write(".gitattributes", RULES.encode())
        second = on_bubblewrap.git.commit(await sandbox.snapshot(), [first], "Rules")
    assert blob(on_bubblewrap, second, "dos.bat") == b"a\n"
    for commit, content in ((second, b"a\r\n"), (first, b"a\n")):
        async with on_bubblewrap.open(commit) as sandbox:
            assert await sandbox.read("unix.bat") == content
    (on_bubblewrap.git.common / "info/attributes").write_text(RULES)
    async with on_bubblewrap.open(first) as sandbox:
        assert await sandbox.read("unix.bat") == b"a\r\n"


@pytest.mark.slow
async def test_a_filtered_file_may_move_but_not_change(on_bubblewrap):
    on_bubblewrap.commit({".gitattributes": "*.key filter=crypt\n", "a.key": "cipher a", "b.key": "cipher b"})
    async with on_bubblewrap.open() as sandbox:
        await out(sandbox, "mv a.key moved.key; echo clear | tee b.key >new.key; : >.gitattributes")
        changes = on_bubblewrap.git.changes(on_bubblewrap.head, await sandbox.snapshot())
        assert set(changes) == {".gitattributes", "a.key", "moved.key"}
        assert [(each.paths, each.filter) for each in sandbox.excluded] == [
            (["b.key"], "crypt"),
            (["new.key"], "crypt"),
        ]
        assert "b.key" in await sandbox.changed()
    assert on_bubblewrap.git.blobs([on_bubblewrap.git("hash-object", "--stdin", input=b"clear\n")]) == [None]


@pytest.mark.slow
async def test_huge_files_and_generated_folders_are_never_stored(on_bubblewrap):
    objects = on_bubblewrap.git("count-objects").split()[0]
    async with on_bubblewrap.open() as sandbox:
        await out(sandbox, "truncate -s 110M app.txt dump; mkdir -p web/made/{a,b} env; touch env/pyvenv.cfg")
        await out(sandbox, "for n in {1..150}; do echo $n >web/made/a/$n; echo $n >web/made/b/$n; done")
        assert await sandbox.snapshot() == on_bubblewrap.git.tree(on_bubblewrap.head)
        assert [each.reason.split()[0] for each in sandbox.excluded] == [
            "env/",
            "web/made/",
            "app.txt",
            "dump",
        ]
        assert await sandbox.changed() == ["app.txt"]
    assert on_bubblewrap.git("count-objects").split()[0] == objects


@pytest.mark.parametrize(("deleted", "left_out"), [(0, ["app/dist/"]), (300, [])])
def test_source_beside_generated_files_stays_and_a_moved_folder_is_not_new(deleted, left_out):
    new = ["app/main.js", *(f"app/dist/{n % 3}/{n}" for n in range(300))]
    assert [each.reason.split()[0] for each in exclusions.generated(new, deleted, {})] == left_out


def test_files_that_are_too_large_together():
    [found] = exclusions.oversized({"code": 10, **{f"part{n}": 11 * exclusions.MB for n in range(10)}})
    assert found.paths == ["part9"]
