"""Whole sessions on the runners whose ways differ from pytest's, and beside a project's own suite."""

import os
import shutil
from types import SimpleNamespace

import pytest

from gate.runners.registry import PRESETS
from tests.components import need
from tests.existing import WORK, existing
from tests.model_server import call
from tests.toy import bash, feature, write

GO_TEST = 'package calc\n\nimport "testing"\n\nfunc Test%s(t *testing.T) {\n\t%s\n}\n'
GO_MODULE = {"go.mod": "module calc\n\ngo 1.21\n", "calc.go": "package calc\n"}
PYTEST_SUITE = "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python -m pytest -q own --junitxml={report}"


@pytest.fixture
def stack(world):
    def use(*programs, **runner):
        world.env["PATH"] += os.pathsep + os.getenv("RUNNERS_PATH", "")
        for program in programs:
            need(shutil.which(program, path=world.env["PATH"]), program)
        world.env["OVERNIGHT_BUDGET__ATTEMPTS"] = "1"
        world.model.on("Verify", [])
        return SimpleNamespace(runner=runner, files={})

    return use


def test_go_checks_beside_the_code_are_neither_failed_by_old_tests_nor_excused_by_new_ones(world, stack):
    # Unconfined, the sandboxes can share one build cache.
    world.env["OVERNIGHT_SANDBOX"] = "worktree"
    test = f"export GOCACHE={world.folder}/go; {PRESETS['go'].test}"
    toy = stack("go", "gotestsum", preset="go", files="**/*_test.go", test=test)
    world.init(
        feature(1), feature(2, 1), toy=toy, files=GO_MODULE | {"old_test.go": GO_TEST % ("Old", "t.Fail()")}
    )
    for id, name in (("f001", "One"), ("f002", "Two")):
        world.model.on(
            f"Plan {id.upper()}", write(f"{id}_test.go", GO_TEST % (name, f"if !{name} {{ t.Fail() }}"))
        )
    world.model.on("Execute F001", write("one.go", "package calc\n\nconst One = true\n"))
    hollow = call("amend_check", path="f001_test.go", reason="Tidy.") + write(
        "f001_test.go", GO_TEST % ("One", "")
    )
    world.model.on("Execute F002", hollow + write("one.go", "package calc\n\nconst Two = true\n"))
    world.run(status=3)
    assert world.passing() == ["F001"]
    assert "it passes there" in world.prompts("Verify F002")[0]


def test_a_suite_s_test_may_be_renamed_through_an_amendment(world, stack):
    start = (
        'const { test } = require("node:test"), { equal } = require("assert"), lib = require("../lib.js");\n'
    )
    old = f'{start}test("says hi", () => equal(lib.word, "hi"));\n'
    existing(world, {"lib.js": 'exports.word = "hi";\n', "test/old.test.js": old})
    suite = "node --test --test-reporter=junit --test-reporter-destination={report} test/*.test.js"
    world.init(toy=stack("node", preset="node:test"), suite=suite)
    subtest = 'test("F001", (t) => (equal(lib.word, "hello"), t.test("says", () => {})));'
    world.model.on("Plan", write("checks/f001.test.js", start + subtest))
    amend = call("amend_check", path="test/old.test.js", reason="It says hello now.")
    world.model.on("Execute", amend + bash("sed -i 's/hi\"/hello\"/g' lib.js test/old.test.js"))
    world.run()
    assert world.passing(WORK) == ["F001"]


def test_an_amendment_excuses_no_test_of_the_suite_that_fails_or_belongs_elsewhere(world):
    tests = {
        f"own/test_{name}.py": f"import os\n\ndef test_{name}():\n    assert os.path.exists('lib')\n"
        for name in "ab"
    }
    existing(world, {"lib": "", **tests})
    world.init(suite=PYTEST_SUITE)
    amend = call("amend_check", path="own/test_a.py", reason="Tidy.")
    world.model.on(
        "Execute", amend + write("app/f001", "1\n") + bash("echo >> own/test_a.py; rm lib own/test_b.py")
    )
    world.run("--sessions", "1", status=3)
    assert "test_a failed, own.test_b::test_b did not run" in world.prompts("Verify F001")[0]


def test_a_suite_s_test_whose_id_varies_blocks_nothing(world):
    varying = "@pytest.mark.parametrize('x', [str(uuid.uuid4())])\ndef test_id(x):\n    assert x\n"
    existing(world, {"own/test_lib.py": f"import pytest, uuid\n\n{varying}"})
    world.init(suite=PYTEST_SUITE).run()
    assert not world.prompts("Verify F001")
