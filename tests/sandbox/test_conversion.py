"""A snapshot holds what git would have stored, and nothing that no commit may hold."""

import pytest

from repository import exclusions
from tests.sandbox.project import out

RULES = "*.bat text eol=crlf\n*.c ident\n*.ps1 text working-tree-encoding=UTF-16LE-BOM eol=lf\n"


def blob(project, tree, path):
    return project.git.blobs([f"{tree}:{path}"])[0]


async def test_files_are_converted_both_ways(wrapped):
    wrapped.commit({".gitattributes": RULES, "old.bat": "a\r\n", "old.c": "$Id$\n"})
    (wrapped.git.common / "info/attributes").write_text("*.local text\n")
    async with wrapped.open() as box:
        assert await box.read("old.bat") == b"a\r\n" and b"$Id: " in await box.read("old.c")
        await out(box, r"touch old.*; printf 'b\r\n' | tee new.bat a.local >raw; cp old.c new.c")
        await box.write("good.ps1", "é\n".encode("utf-16"))
        await box.write("bad.ps1", b"ab\n")
        tree = await box.snapshot()
        assert {path: blob(wrapped, tree, path) for path in wrapped.git.changes(wrapped.head, tree)} == {
            "new.bat": b"b\n",
            "a.local": b"b\n",
            "raw": b"b\r\n",
            "new.c": b"$Id$\n",
            "good.ps1": "é\n".encode(),
        }
        [bad] = box.excluded
        assert "bad.ps1 is not valid UTF-16" in bad.reason


async def test_autocrlf_stores_lf_except_in_a_file_that_was_committed_with_crlf(wrapped):
    wrapped.commit({"dos": "a\r\n"})
    wrapped.sh("git config core.autocrlf true")
    async with wrapped.open() as box:
        await out(box, r"printf 'b\r\n' | tee new >>dos")
        tree = await box.snapshot()
    assert (blob(wrapped, tree, "new"), blob(wrapped, tree, "dos")) == (b"b\n", b"a\r\nb\r\n")


async def test_new_rules_reach_old_files(wrapped):
    first = wrapped.commit({"dos.bat": "a\r\n", "unix.bat": "a\n"})
    async with wrapped.open() as box:
        await box.write(".gitattributes", RULES.encode())
        second = wrapped.git.commit(await box.snapshot(), [first], "Rules")
    assert blob(wrapped, second, "dos.bat") == b"a\n"
    for commit, content in ((second, b"a\r\n"), (first, b"a\n")):
        async with wrapped.open(commit) as box:
            assert await box.read("unix.bat") == content
    (wrapped.git.common / "info/attributes").write_text(RULES)
    async with wrapped.open(first) as box:
        assert await box.read("unix.bat") == b"a\r\n"


async def test_a_filtered_file_may_move_but_not_change(wrapped):
    wrapped.commit({".gitattributes": "*.key filter=crypt\n", "a.key": "cipher a", "b.key": "cipher b"})
    async with wrapped.open() as box:
        await out(box, "mv a.key moved.key; echo clear | tee b.key >new.key; : >.gitattributes")
        changes = wrapped.git.changes(wrapped.head, await box.snapshot())
        assert set(changes) == {".gitattributes", "a.key", "moved.key"}
        assert [(each.paths, each.filter) for each in box.excluded] == [
            (["b.key"], "crypt"),
            (["new.key"], "crypt"),
        ]
        assert "b.key" in await box.changed()
    assert wrapped.git.blobs([wrapped.git("hash-object", "--stdin", input=b"clear\n")]) == [None]


async def test_huge_files_and_generated_folders_are_never_stored(wrapped):
    objects = wrapped.git("count-objects").split()[0]
    async with wrapped.open() as box:
        await out(box, "truncate -s 110M app.txt dump; mkdir -p web/made/{a,b} env; touch env/pyvenv.cfg")
        await out(box, "for n in {1..150}; do echo $n >web/made/a/$n; echo $n >web/made/b/$n; done")
        assert await box.snapshot() == wrapped.git.tree(wrapped.head)
        assert [each.reason.split()[0] for each in box.excluded] == ["env/", "web/made/", "app.txt", "dump"]
        assert await box.changed() == ["app.txt"]
    assert wrapped.git("count-objects").split()[0] == objects


@pytest.mark.parametrize(("deleted", "left_out"), [(0, ["app/dist/"]), (300, [])])
def test_source_beside_generated_files_stays_and_a_moved_folder_is_not_new(deleted, left_out):
    new = ["app/main.js", *(f"app/dist/{n % 3}/{n}" for n in range(300))]
    assert [each.reason.split()[0] for each in exclusions.generated(new, deleted, {})] == left_out


def test_files_that_are_too_large_together():
    [found] = exclusions.oversized({"code": 10, **{f"part{n}": 11 * exclusions.MB for n in range(10)}})
    assert found.paths == ["part9"]
