"""Telling an edit that only adds tests from one that changes what the existing tests expect."""

import pytest

from gate.additions import rewritten_data, rewritten_inline_tests, rewritten_source
from gate.checks import Checks
from gate.testfiles import FileKind, kind_of

PYTHON = """import pytest
from shop import total

@pytest.mark.parametrize("n", [1, 2])
def test_total(n):
    assert total([n], 'net') == [n]

class TestCart:
    def test_empty(self):
        assert total([]) == 0
"""
SCRIPT = """import { expect, it, describe } from 'vitest'
import { total } from './shop'

describe('cart', () => {
  it('adds', () => {
    expect(total([1].map(n => n))).toBe(1)
  })
  it.each([[1], [2]])('keeps %i', (n) => expect(total([n])).toEqual([n]))
})
"""
GO = """package shop

import "testing"

func TestTotal(t *testing.T) {
	tests := []struct{ in, want int }{
		{1, 1},
	}
	for _, c := range tests {
		if Total(c.in) != c.want {
			t.Fatal("wrong")
		}
	}
}

func ExampleTotal() {
	Print(1)
	// Output:
	// 1
}
"""
RUST = """pub fn total() -> u8 { 1 }

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adds() {
        assert_eq!(total(), 1);
    }
}
"""
SHELL = "test_one() {\n  grep -q sound lib\n}\ntest_one\n"
SOURCES = {"a.py": PYTHON, "a.ts": SCRIPT, "a.js": SCRIPT, "a.go": GO, "a.rs": RUST, "a.sh": SHELL}
END = None

ADDITIONS = [
    ("a.py", END, "def test_more():\n    assert total([3])\n"),
    ("a.py", END, "    def test_more(self):\n        assert total([3])\n"),
    ("a.py", END, "        assert total([0]) == 0\n"),
    ("a.py", END, "class TestMore:\n    def setup_method(self): pass\n    def test_empty(self): assert 1\n"),
    ("a.py", END, "LIMIT = 3\n@pytest.fixture\ndef cart():\n    return []\n"),
    ("a.py", "import total", "import (\n    tax,\n    total,\n)\nimport os.path"),
    ("a.py", "[1, 2]", "[1, 2, 3]"),
    ("a.py", "'net'", "'n' 'et'"),
    (
        "a.py",
        "assert total([n], 'net') == [n]",
        '"""Why."""\n    assert (\n total([n], "net",) == [n]\n)  # So.',
    ),
    ("a.ts", "  it('adds'", "  it('is new', () => { expect(1).toBe(1) })\n  it('adds'"),
    ("a.ts", END, "const n = 3\ndescribe('tax', () => { beforeEach(() => {}); it('adds', () => {}) })\n"),
    ("a.ts", END, "for (const n of [1]) it(`n ${n}`, () => {})\n"),
    ("a.ts", "{ total } from './shop'", '{ tax, total } from "./shop";'),
    ("a.ts", "n => n))).toBe(1)", "(n) => n)),\n).toBe(1);"),
    ("a.js", "n => n))).toBe(1)", "(n) => n)),\n).toBe(1);"),
    ("a.js", "[[1], [2]]", "[[1], [2], [3]]"),
    ("a.go", END, "func TestMore(t *testing.T) { t.Log(1) }\n"),
    ("a.go", 'import "testing"', 'import (\n\t"fmt"\n\t"testing"\n)'),
    ("a.go", "{1, 1},", "{1, 1},\n\t\t{2, 2}, // Two."),
    ("a.rs", "{ 1 }", "{ 2 - 1 }\nfn init() {}"),
    ("a.rs", "    #[test]", "    use std::fmt;\n    #[test]\n    fn more() { assert!(true); }\n    #[test]"),
    ("a.sh", END, "test_two() {\n  grep -q new lib\n}\ntest_two\n"),
    ("a.sh", "  grep -q sound", "\n\t# Why.\n\tgrep  -q sound"),
]
REWRITES = [
    ("a.py", "assert total([]) == 0", "pass"),
    ("a.py", "assert total([]) == 0", "return\n        assert total([]) == 0"),
    ("a.py", "== 0", "== 0 or True"),
    ("a.py", "== [n]", "== [n, 0]"),
    ("a.py", "[1, 2]", "[1]"),
    ("a.py", "class Test", "@pytest.mark.skip\nclass Test"),
    ("a.py", "from shop", "from fakes"),
    ("a.py", END, "def test_total():\n    pass\n"),
    ("a.py", END, "    def test_empty(self):\n        pass\n"),
    ("a.py", END, "test_total = lambda: None\n"),
    ("a.py", END, "from fakes import total\n"),
    ("a.py", END, "TestCart.test_empty = lambda self: None\n"),
    ("a.py", END, "if True:\n    def test_total(): pass\n"),
    ("a.py", END, "pytestmark = pytest.mark.skip\n"),
    ("a.py", END, "@pytest.fixture(autouse=True)\ndef fake(): pass\n"),
    ("a.ts", "    expect(total([1]", "    return\n    expect(total([1]"),
    ("a.ts", "it('adds'", "it.skip('adds'"),
    ("a.ts", "toEqual([n])", "toEqual([n, 0])"),
    ("a.ts", "  it('adds'", "  return\n  it('adds'"),
    ("a.ts", END, "expect.soft = () => {}\n"),
    ("a.ts", END, "vi.mock('./shop')\n"),
    ("a.js", END, "it.only('is new', () => {})\n"),
    ("a.js", "  it('adds'", "  const total = () => 1\n  it('adds'"),
    ("a.go", "{1, 1}", "{1, 2}"),
    ("a.go", "\ttests :=", "\tt.Skip()\n\ttests :="),
    ("a.go", "// 1", "// 2"),
    ("a.go", "package shop", "//go:build never\n\npackage shop"),
    ("a.go", END, "func TestMain(m *testing.M) {}\n"),
    ("a.rs", "total(), 1", "total(), 2"),
    ("a.rs", "#[test]", "#[test]\n    #[ignore]"),
    ("a.rs", "#[cfg(test)]", "#[cfg(any())]"),
    ("a.rs", "    #[test]", "    fn total() -> u8 { 1 }\n    #[test]"),
    ("a.sh", "grep -q sound lib", "true"),
    ("a.sh", "  grep", "  return 0\n  grep"),
    ("a.sh", "}\ntest_one", "}\ntest_one() { :; }\ntest_one"),
    ("a.sh", END, "true\n"),
]


def rewritten(path, old, new):
    source = SOURCES[path]
    assert old is END or old in source
    edited = source + new if old is END else source.replace(old, new, 1)
    return (rewritten_inline_tests if path.endswith(".rs") else rewritten_source)(path, source, edited)


@pytest.mark.parametrize("edit", ADDITIONS, ids=repr)
def test_adding_tests_or_reformatting_is_no_rewrite(edit):
    assert rewritten(*edit) is None


@pytest.mark.parametrize("edit", REWRITES, ids=repr)
def test_any_other_edit_is_a_rewrite(edit):
    assert rewritten(*edit)


def test_overriding_an_inherited_assertion_is_a_rewrite():
    old = "class Cart(TestCase):\n    def test_one(self):\n        self.assertTrue(total())\n"
    assert rewritten_source("a.py", old, f"{old}    def assertTrue(self, value): pass\n")


def test_a_helper_may_change_apart_from_its_assertions():
    old = "def make():\n    return 1\n\ndef verify(n):\n    assert n\n"
    assert not rewritten_source("a.py", old, old.replace("1", "2"), only_assertions=True)
    assert rewritten_source("a.py", old, old.replace("assert n", "pass"), only_assertions=True)


def test_a_snapshot_file_may_gain_entries_and_a_table_may_gain_rows():
    old = "// Snapshot v1\n\nexports[`b 1`] = `\none\n`;\n"
    assert not rewritten_data("a.snap", old, f"{old}\nexports[`c 1`] = `two`;\n", may_grow=False)
    assert rewritten_data("a.snap", old, old.replace("one", "one\ntwo"), may_grow=False)
    assert rewritten_data("a.snap", old, f"{old}\nexports[`b 1`] = `two`;\n", may_grow=False)
    assert rewritten_data("a.golden", "one\n", "one\ntwo\n", may_grow=False)
    assert not rewritten_data("a.json", '[{"a": 1}]', '[\n{"a": 1},\n{"a": 2}]', may_grow=True)
    assert rewritten_data("a.json", '[{"a": 1}]', '[{"a": 2}]', may_grow=True)


def test_code_that_is_nested_too_deeply_is_compared_by_its_lines():
    old = f"def test_deep():\n    assert {'[' * 3000}1{']' * 3000}\n"
    assert rewritten_source("a.py", old, old.replace("1", "2"))


@pytest.mark.parametrize(
    ("kind", "paths"),
    [
        (
            FileKind.TEST,
            "src/a.test.ts pkg/a_test.go lib/test_a.py own/a.sh test/a.js src/main/CartTest.java",
        ),
        (FileKind.HELPER, "conftest.py tests/helpers.py packages/a/test/utils.ts"),
        (FileKind.SNAPSHOT, "src/__snapshots__/a.ts.snap cmd/help.golden src/snapshots/a.txt expected.txt"),
        (FileKind.DATA, "pkg/testdata/a.go src/fixtures/a.json own/words tests/data/a.csv"),
        (None, "src/contest.py app/snapshots/model.py app/fixtures/views.py docs/snapshots.md latest.js"),
    ],
)
def test_test_files_are_known_wherever_they_are(kind, paths):
    checks = Checks(suite="bash run {report} own/*.sh")
    assert {path: kind_of(checks, path) for path in paths.split()} == dict.fromkeys(paths.split(), kind)
