"""`write` and `edit` keep a file's encoding, BOM and line endings, or refuse."""

import pytest

from repository.textfiles import rewrite
from tests.harness.test_tools import use as use

BOM = b"\xef\xbb\xbf"
JAPANESE = "name = 表\nsize = 1\n"


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        (BOM + b"a\r\nb\r\nc\r\n", "a\nB\nc\n", BOM + b"a\r\nB\r\nc\r\n"),
        (b"a\nb\n", "\ufeffa\r\nB\r\n", b"a\nB\n"),
        (b"a\r\n\nb\n\r\nc\r\n", "a\nnew\n\nB\n\nc\nd\n", b"a\r\nnew\r\n\nB\n\r\nc\r\nd\r\n"),
        (b"a\rb\r", "a\nB\n", b"a\rB\r"),
        (b"", "a\r\n", b"a\r\n"),
        (b"caf\xe9\r\n", "caf\ufffd\né\n", b"caf\xe9\r\n\\xe9\r\n"),
        ("é\r\n".encode("utf-16"), "é\nb\n", "é\r\nb\r\n".encode("utf-16")),
    ],
)
def test_new_text_takes_the_format_of_the_old(old, new, kept):
    assert rewrite(old, new) == kept


@pytest.mark.slow
async def test_write_and_edit_change_only_the_lines_that_differ(use, sandbox):
    await sandbox.write("a", BOM + b"one\r\ntwo\nthree\r\n")
    assert "were kept" in (await use("write", path="a", content="one\n2\nthree\n")).text
    assert await sandbox.read("a") == BOM + b"one\r\n2\nthree\r\n"
    await use("edit", path="a", old="one\n2\nthree", new="1\n2\n3\n4")
    assert await sandbox.read("a") == BOM + b"1\r\n2\n3\n4\r\n"


@pytest.mark.slow
async def test_a_change_that_would_corrupt_another_encoding_is_refused(use, sandbox):
    for content in (JAPANESE.encode("shift-jis"), JAPANESE.encode("utf-16"), b"size = caf\xe9\n"):
        await sandbox.write("a", content)
        for output in (
            await use("write", path="a", content="size = 2\n"),
            await use("edit", path="a", old="s", new="大"),
        ):
            assert output.error and "not UTF-8" in output.text
        assert await sandbox.read("a") == content
    await sandbox.write("a", JAPANESE.encode("shift-jis"))
    assert (await use("edit", path="a", old="\\", new="/")).error  # It is the second byte of 表.
