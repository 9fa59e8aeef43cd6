"""A node:test test keeps its id when Node is upgraded, so that stored proofs hold."""

import os
import shutil
import subprocess

import pytest

from gate import junit
from tests.components import need

SOURCE = """
const { test, describe } = require("node:test");
test("alone", () => {});
describe("F001 outer", () => {
  test("top", () => {});
  test("F001 outer", () => {});
  describe('"in".ner', () => test('says "hi" & <b>', () => { throw Error("no"); }));
});
describe("a.b", () => test("a.b", () => {}));
test("parent", (t) => t.test("child", () => {}));
"""


@pytest.mark.slow
def test_node_24_and_26_give_the_same_cases(tmp_path):
    older = need(shutil.which("node", path=os.getenv("RUNNERS_PATH", "")), "Node 24")
    newer = need(os.getenv("NODE_26"), "Node 26")
    (tmp_path / "a.test.js").write_text(SOURCE)
    (tmp_path / "broken.test.js").write_text("(")
    for node in (older, newer):
        done = subprocess.run([node, "--test", "--test-reporter=junit"], cwd=tmp_path, capture_output=True)
        assert [(case.id, case.outcome, case.real) for case in junit.parse(done.stdout, str(tmp_path))] == [
            ("alone", "passed", True),
            ("F001 outer > top", "passed", True),
            ("F001 outer > F001 outer", "passed", True),
            ("F001 outer > &quot;in&quot;.ner > says &quot;hi&quot; & <b>", "failed", True),
            ("a.b > a.b", "passed", True),
            ("parent > child", "passed", True),
            ("broken.test.js", "failed", False),
        ], node


def test_the_ids_of_other_runners_whose_class_is_their_suite_stay():
    case = '<testcase classname="CartTest" name="adds" file="/repo/CartTest.php"/>'
    [found] = junit.parse(f'<testsuite name="CartTest">{case}</testsuite>'.encode(), "/repo")
    assert found.id == "CartTest::adds"
