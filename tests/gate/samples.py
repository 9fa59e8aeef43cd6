"""The same small project for each test runner: a file for each way in which tests can end."""

from typing import NamedTuple


class Sample(NamedTuple):
    programs: list[str]
    path: str
    """Where the file of each name goes."""
    start: str
    bodies: dict[str, str]
    ids: list[str]
    """The ids of the tests in `passes`."""
    others: dict[str, str]

    def file(self, name):
        return self.path.replace("NAME", name)

    def files(self):
        return self.others | {self.file(name): self.start + body for name, body in self.bodies.items()}


def javascript(expected_failure=None, **more):
    bodies = {
        "passes": 'describe("grp", () => { test("ok", () => {}); });\ntest("top", () => {});',
        "fails": 'test("no", () => { throw new Error("\\x1b[31mwrong\\0 total"); });',
        "skips": 'test.skip("later", () => {});',
        "todo": 'test.todo("it\'s to do");',
        "unloadable": 'require("./missing.js");\ntest("never", () => {});',
        "empty": "",
        "exits": 'test("exits", () => { process.exit(0); });\ntest("after", () => { throw new Error(); });',
    }
    if expected_failure:
        bodies["xfail"] = f'test.{expected_failure}("known", () => {{ throw new Error(); }});'
        bodies["only"] = 'test.only("chosen", () => {});\ntest("other", () => { throw new Error(); });'
    return bodies | more


JS_FILE = "checks/NAME.test.js"
SAMPLES = {
    "pytest": Sample(
        programs=["python"],
        path="checks/NAME/test_it.py",
        start="import os, pytest\n",
        bodies={
            "passes": "from .helpers import X\n"
            "class TestGrp:\n  def test_ok(self): assert X\ndef test_top(): pass",
            "fails": "from .helpers import X\ndef test_no(): assert X, '\\x1b[31mwrong\\0 total'",
            "skips": "@pytest.mark.skip\ndef test_later(): pass",
            "xfail": "@pytest.mark.xfail\ndef test_known(): assert False",
            "unloadable": "import missing\ndef test_never(): pass",
            "empty": "",
            "exits": "def test_exits(): os._exit(0)",
            "quits": "def test_a(): pass\ndef test_b(): pytest.exit('', 0)\ndef test_c(): assert False",
            "late": "@pytest.fixture\ndef f():\n  yield\n  raise OSError\ndef test_a(f): pass",
        },
        ids=["checks.passes.test_it.TestGrp::test_ok", "checks.passes.test_it::test_top"],
        others={
            "checks/passes/helpers.py": "X = True",
            "checks/fails/helpers.py": "X = False",
            "checks/pytest.ini": "[pytest]\naddopts = -x",
        },
    ),
    "vitest": Sample(
        programs=["node", "vitest"],
        path=JS_FILE,
        start='import { describe, test } from "vitest";\n',
        bodies=javascript("fails", late='test("ok", () => { Promise.reject(new Error("late")); });'),
        ids=["checks/passes.test.js::grp > ok", "checks/passes.test.js::top"],
        others={
            "package.json": "{}",
            "old/checks/skips.test.js": 'import { test } from "vitest";\ntest("a namesake", () => {});',
        },
    ),
    "jest": Sample(
        programs=["node", "jest"],
        path=JS_FILE,
        start="",
        bodies=javascript("failing", late='afterAll(() => { throw new Error(); });\ntest("ok", () => {});'),
        ids=["checks/passes.test.js::grp ok", "checks/passes.test.js::top"],
        others={"package.json": "{}"},
    ),
    "node:test": Sample(
        programs=["node"],
        path=JS_FILE,
        start='const { after, describe, test } = require("node:test");\n',
        bodies=javascript(
            late='describe("d", () => { after(() => { throw new Error(); }); test("ok", () => {}); });',
            hollow='describe("nothing", () => {});',
        ),
        ids=["grp > ok", "top"],
        others={},
    ),
    "go": Sample(
        programs=["go", "gotestsum"],
        path="checks/NAME/it_test.go",
        start='package it\nimport ("os"; "testing")\nvar _, _ = os.Exit, testing.Short\n',
        bodies={
            "passes": 'func TestOk(t *testing.T) { t.Run("sub a", func(t *testing.T) {}) }',
            "fails": 'func TestNo(t *testing.T) { t.Fatal("\\x1b[31mwrong\\x00 total") }',
            "skips": "func TestLater(t *testing.T) { t.Skip() }",
            "unloadable": "func TestNever(t *testing.T) { missing() }",
            "empty": "",
            "exits": "func TestExits(t *testing.T) { os.Exit(0) }",
            "quits": "func TestMain(m *testing.M) {}\nfunc TestNo(t *testing.T) { t.Fail() }",
            "late": "func TestMain(m *testing.M) { m.Run(); os.Exit(1) }\nfunc TestOk(t *testing.T) {}",
        },
        ids=["shop/checks/passes::TestOk", "shop/checks/passes::TestOk/sub_a"],
        others={
            "go.mod": "module shop\ngo 1.21\n",
            "checks/skips/other_test.go": 'package it\nimport "testing"\nfunc TestNeighbour(t *testing.T) {}',
        },
    ),
    "nextest": Sample(
        programs=["cargo", "cargo-nextest", "cc"],
        path="tests/NAME.rs",
        start="",
        bodies={
            "passes": "mod grp { #[test] fn ok() {} }\n#[test] fn top() {}",
            "fails": '#[test] fn no() { panic!("\\x1b[31mwrong\\0 total") }',
            "skips": "#[test] #[ignore] fn later() {}",
            "unloadable": "#[test] fn never() { shop::missing() }",
            "empty": "",
            "exits": "#[test] fn exits() { std::process::exit(0) }",
        },
        ids=["shop::passes::grp::ok", "shop::passes::top"],
        others={
            "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"',
            "src/lib.rs": "",
        },
    ),
}
