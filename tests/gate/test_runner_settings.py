import pytest
from pydantic import ValidationError

from gate.checks import FIELDS, Runner
from gate.runners.registry import PRESETS

OWN = {
    "files": "spec/**/*_spec.rb",
    "test": "rspec --format RspecJunitFormatter --out {report} {files}",
    "canary_path": "spec/{token}_spec.rb",
    "canary_source": "describe('x') { it('{token}') { fail } }",
}


@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_is_valid_when_written_out_and_its_canary_does_not_say_what_it_is(name):
    runner = Runner(**{field: getattr(PRESETS[name], field) for field in FIELDS})
    assert runner.canary("a1") == Runner(preset=name).canary("a1")
    assert "canary" not in str(runner.canary("a1")).lower()


@pytest.mark.parametrize(
    ("typed", "name"),
    [(" PyTest", "pytest"), ("node --test", "node:test"), ("go test", "go"), ("cargo-nextest", "nextest")],
)
def test_a_preset_is_known_by_its_usual_spellings_and_dumped_as_typed(typed, name):
    runner = Runner(preset=typed)
    assert (runner.command, runner.advice) == (PRESETS[name].test, PRESETS[name].advice)
    assert runner.model_dump(exclude_unset=True) == {"preset": typed}


@pytest.mark.parametrize(
    ("preset", "files", "path"),
    [
        ("pytest", "tests/**/test_*.py", "tests/test_a1.py"),
        ("pytest", "./checks/*.py", "checks/test_a1.py"),
        ("pytest", "{tests,e2e}/*_test.py", "tests/a1_test.py"),
        ("vitest", "src/**/*.spec.{ts,tsx}", "src/a1.spec.ts"),
        ("jest", "test/*.test.[jt]s", "test/a1.test.js"),
        ("go", "e2e/**/*_test.go", "e2e/a1/a1_test.go"),
    ],
)
def test_the_canary_follows_the_files(preset, files, path):
    assert Runner(preset=preset, files=files).canary("a1")[0] == path


def test_files_is_a_glob_on_whole_paths():
    paths = [
        "checks/test_a.py",
        "checks/é b/test_a.py",
        "old/checks/test_a.py",
        "checks/test_a.pyc",
        "checks/a.py",
    ]
    assert list(filter(Runner(preset="pytest").matches, paths)) == paths[:2]
    assert not Runner(preset="nextest").matches("tests/common/mod.rs")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"preset": "mocha"}, "no preset 'mocha': choose one of pytest"),
        ({"files": "*.rb"}, "or else test, canary_path, canary_source"),
        ({"preset": "go", "files": " "}, "`files` is empty"),
        (OWN | {"test": "rspec {files}"}, "needs {report}"),
        (OWN | {"test": "rspec -o {report}"}, "needs {files}"),
        (OWN | {"test": 'rspec -o {report} "{files}"'}, "outside quotes"),
        (OWN | {"canary_source": "fail"}, "needs {token}"),
        (OWN | {"canary_path": "canary.rb"}, "canary.rb must match `files`"),
        (OWN | {"files": "**", "canary_path": "spec/../../a.rb"}, "stay inside"),
        ({"preset": "pytest", "files": "/checks/*.py"}, "relative"),
        ({"preset": "pytest", "files": "checks/"}, "must be a glob"),
        ({"preset": "pytest", "files": "*{1..99999}"}, "not a usable glob"),
    ],
)
def test_a_faulty_runner_is_told_how_to_mend_it(fields, message):
    with pytest.raises(ValidationError, match=message):
        Runner(**fields)
