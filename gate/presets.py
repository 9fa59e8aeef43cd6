"""The test runners that Overnight knows. docs/runners.md says why each option is there."""

import re
from typing import NamedTuple


class Preset(NamedTuple):
    files: str
    test: str
    canary_path: str
    canary_source: str
    advice: str


PRESETS = {
    "pytest": Preset(
        files="checks/**/test_*.py",
        test="python -m pytest -q --rootdir=. --continue-on-collection-errors --maxfail=0"
        " --import-mode=importlib -o junit_family=xunit1 --junitxml={report} {files}",
        canary_path="checks/test_{token}.py",
        canary_source="def test_{token}():\n    assert 1 + 1 == 3\n",
        advice="Shared fixtures go in conftest.py, and import a neighbour as `from .helpers import x`. "
        "A conftest.py must load before the feature exists, so import product code inside its fixtures. "
        "Parameters enter a test's id: no random values, times or temporary paths. No skip or xfail.",
    ),
    "vitest": Preset(
        files="checks/**/*.test.{js,jsx,mjs,ts,tsx,mts}",
        test="CI=1 vitest run --reporter=default --reporter=junit --outputFile.junit={report} {files}",
        canary_path="checks/{token}.test.js",
        canary_source='import { expect, test } from "vitest";\n\n'
        'test("{token}", () => {\n  expect(1 + 1).toBe(3);\n});\n',
        advice="A file outside Vitest's own `include` does not run. Snapshots are not written, so assert "
        "values. An unhandled rejection fails the run. No .only, .skip, .todo or .fails.",
    ),
    "jest": Preset(
        files="checks/**/*.test.{js,jsx,ts,tsx}",
        test="JEST_JUNIT_OUTPUT_FILE={report} JEST_JUNIT_CLASSNAME='{filepath}'"
        " JEST_JUNIT_REPORT_TEST_SUITE_ERRORS=true"
        " jest --ci --reporters=default --reporters=jest-junit --runTestsByPath {files}",
        canary_path="checks/{token}.test.js",
        canary_source='test("{token}", () => {\n  expect(1 + 1).toBe(3);\n});\n',
        advice="It needs the jest-junit package, and `roots` and `testMatch` must cover the checks. "
        "Snapshots are not written, so assert values. No .only, .skip, .todo or .failing.",
    ),
    "node:test": Preset(
        files="checks/**/*.test.{js,mjs,cjs,ts,mts}",
        test="node --test --test-reporter=spec --test-reporter-destination=stdout"
        " --test-reporter=junit --test-reporter-destination={report} {files}",
        canary_path="checks/{token}.test.js",
        # Only a dynamic import works in both CommonJS and ES modules.
        canary_source='import("node:test").then(({ test }) => {\n'
        '  test("{token}", () => {\n    throw new Error("expected 3, got 2");\n  });\n});\n',
        advice="The report names no files, so wrap each file's tests in a `describe` that starts with the "
        "feature's id. Never call process.exit. No skip, todo or empty `describe`.",
    ),
    "go": Preset(
        files="checks/**/*_test.go",
        test="names=$(sed -nE 's/^func ((Test|Example|Fuzz)[^( ]*)\\(.*/\\1/p' {files} | paste -sd'|' -) &&"
        ' GODEBUG=gotestjsonbuildtext=1 gotestsum --junitfile {report} -- -count=1 -run "^($names)$" {dirs}',
        canary_path="checks/{token}/{token}_test.go",
        canary_source='package checks\n\nimport "testing"\n\n'
        'func Test_{token}(t *testing.T) {\n\tt.Fatal("expected 3, got 2")\n}\n',
        advice="Give each feature a folder of its own, such as checks/f001/login_test.go: a compile error "
        "or a panic takes its whole package with it. It needs gotestsum. No t.Skip or random subtest names.",
    ),
    "nextest": Preset(
        files="tests/*.rs",
        test="printf '[profile.default.junit]\\npath=\"%s\"\\nstore-success-output=true\\n' {report}"
        " > {report}.toml && targets=() && for file in {files}; do name=${file##*/};"
        ' targets+=("--test=${name%.rs}"); done'
        ' && cargo nextest run --offline --no-fail-fast --config-file {report}.toml "${targets[@]}"',
        canary_path="tests/{token}.rs",
        canary_source="#[test]\nfn {token}() {\n    assert_eq!(1 + 1, 3);\n}\n",
        advice="Each file directly in tests/ is a target; shared code goes in tests/common/mod.rs. It runs "
        "offline, so init.sh must run `cargo fetch`. No #[ignore], and never call process::exit.",
    ),
}

SPELLINGS = {
    **{name: name for name in PRESETS},
    **dict.fromkeys(["node", "nodetest", "nodejs", "nodejstest"], "node:test"),
    **dict.fromkeys(["golang", "gotest", "gotestsum"], "go"),
    **dict.fromkeys(["cargonextest", "cargo", "rust"], "nextest"),
}


def find_preset(name: str) -> Preset | None:
    """The preset of this name, whatever its case and punctuation."""
    return PRESETS.get(SPELLINGS.get(re.sub(r"[\W_]", "", name.lower()), ""))
