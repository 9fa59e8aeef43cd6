"""Rust's tests, run by cargo-nextest. docs/runners.md says why each option is there."""

import re

from gate.runners.preset import JUnitReport, Preset, ReportCase

TEST_FUNCTION = re.compile(r"^\s*#\[(?:\w+::)?test\]\s*(?:#\[.*\]\s*)*(?:async )?fn (\w+)", re.MULTILINE)
COMPILE_ERROR = re.compile(r"^error: could not compile (`.*?`(?: \(.*?\))?)", re.MULTILINE)


class Nextest(Preset):
    name = "nextest"
    aliases = ("cargonextest", "cargo", "rust")
    files = "tests/*.rs"
    test = (
        "printf '[profile.default.junit]\\npath=\"%s\"\\nstore-success-output=true\\n' {report}"
        " > {report}.toml && targets=() && for file in {files}; do name=${file##*/};"
        ' targets+=("--test=${name%.rs}"); done'
        ' && cargo nextest run --offline --no-fail-fast --config-file {report}.toml "${targets[@]}"'
    )
    canary_path = "tests/{token}.rs"
    canary_source = "#[test]\nfn {token}() {\n    assert_eq!(1 + 1, 3);\n}\n"
    advice = (
        "Each file directly in tests/ is a target; shared code goes in tests/common/mod.rs. It runs "
        "offline, so init.sh must run `cargo fetch`. No #[ignore], and never call process::exit."
    )

    inline_test_suffixes = (".rs",)

    def read_case(self, case: ReportCase, report: JUnitReport) -> None:
        # A test that exits with 0 halfway is reported as passing.
        started = case.printed.lstrip().startswith("running 1 test")
        if case.outcome == "passed" and started and "test result:" not in case.printed:
            case.real = False

    def compile_errors(self, output: str) -> list[str]:
        """Cargo compiles before nextest starts, so such an error leaves no report."""
        return list(dict.fromkeys(COMPILE_ERROR.findall(output)))

    def declared_tests(self, path: str, source: str) -> list[str]:
        return TEST_FUNCTION.findall(source) if path.endswith(".rs") else []
