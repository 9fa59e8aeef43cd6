import random

import pytest

from harness.tools.replace import replace
from harness.tools.tool import ToolError


@pytest.mark.parametrize(
    ("text", "old", "new", "expected"),
    [
        ("\ufeffa\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "\ufeffx\r\ny\r\nz\r\nc\r\n"),
        ("a\r\nb", "b", "b\nc", "a\r\nb\r\nc"),
        ("a\r\nb\r\n", "\nb", "\nc", "a\r\nc\r\n"),
        ("a\r\nb\nc\r\n", "b", "x\ny", "a\r\nx\ny\nc\r\n"),
        ("a  \nb\t\nc  \n", "a\nb", "x", "x\t\nc  \n"),
        ("“keep” it’s – so", "it's - so", "ok", "“keep” ok"),
        ("it’s it's", "it's", "is", "it’s is"),
        ("a.*b axb", "a.*b", r"\1", r"\1 axb"),
    ],
)
def test_only_the_matched_span_changes(text, old, new, expected):
    assert replace(text, old, new)[0] == expected


@pytest.mark.parametrize(
    ("text", "old", "new", "message"),
    [
        ("a\nb\na\n", "a", "c", r"2 places \(lines 1, 3\)"),
        ("aaa", "aa", "c", "2 places"),
        ("a", "a", "a", "nothing would change"),
        ("x\n\treturn total\n", "    return total", "c", r"not found. Line 2 is close: '\\treturn total'"),
    ],
)
def test_each_refusal_says_why(text, old, new, message):
    with pytest.raises(ToolError, match=message):
        replace(text, old, new)


def test_a_crlf_file_is_edited_like_its_lf_twin():
    rng = random.Random(3)
    edited = 0
    for _ in range(500):
        text = "".join(rng.choices("abc \n", k=30)) + "\n"
        start = rng.randrange(25)
        old, new = text[start : start + 6], "".join(rng.choices("xy\n", k=4))
        if text.find(old) == text.rfind(old):
            edited += 1
            expected = text.replace(old, new)
            assert replace(text, old, new)[0] == expected
            assert replace(text.replace("\n", "\r\n"), old, new)[0] == expected.replace("\n", "\r\n")
    assert edited > 400
