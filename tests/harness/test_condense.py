import inspect
import random
import subprocess
import sys

import pytest

from harness.condense import condense_output

PASSING = {
    "pytest": "tests/test_shop.py::test_{name}[a b] PASSED                     [ 42%]",
    "xdist": "[gw1] [ 42%] PASSED tests/test_shop.py::test_{name}",
    "dots": "tests/test_{name}.py ..............................            [ 42%]",
    "unittest": "test_{name} (tests.Shop.test_{name}) ... ok",
    "cargo": "test shop::{name} ... ok",
    "nextest": "        PASS [   0.004s] shop {name}",
    "vitest": " \x1b[32m✓\x1b[39m src/shop.test.ts > {name} 2ms",
    "go": "=== RUN   Test{name}\n--- PASS: Test{name} (0.00s)",
    "tap": "# Subtest: {name}\nok 7 - {name}\n  ---\n  duration_ms: 0.1\n  type: 'test'\n  ...",
    "unknown": "checked case {number:05} of the shop, and found it in order",
}


def log(line, lines=700):
    rng = random.Random(1)
    return [line.format(name="".join(rng.choices("abcdefgh", k=20)), number=n) for n in range(lines)]


@pytest.mark.parametrize("runner", PASSING)
def test_a_passing_log_shrinks_to_its_summary(runner):
    short = condense_output("\n".join([*log(PASSING[runner]), "700 passed in 3.1s"]), 16_000)
    assert len(short) < 1000
    assert short.endswith("700 passed in 3.1s")


@pytest.mark.parametrize("runner", PASSING)
def test_a_failure_in_the_middle_keeps_its_context(runner):
    lines = log(PASSING[runner])
    failure = ["placing order 7", "FAILED test_total", "  expected 12", "  received 13"]
    short = condense_output("\n".join([*lines[:350], *failure, *lines[350:], "1 failed, 700 passed"]), 16_000)
    assert "\n".join(failure) in short
    assert short.endswith("1 failed, 700 passed")
    assert len(short) < 1300


@pytest.mark.slow
def test_a_real_pytest_log_keeps_the_failing_assertion(tmp_path):
    (tmp_path / "test_many.py").write_text(
        "import pytest\n@pytest.mark.parametrize('n', range(500))\ndef test_small(n):\n    assert n != 250\n"
    )
    command = [sys.executable, "-m", "pytest", "-v", "--disable-plugin-autoload"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    short = condense_output(output, 16_000)
    assert len(output) > 35_000
    assert len(short) < 1800
    assert "assert 250 != 250" in short
    assert "1 failed, 499 passed" in short


def test_what_fits_and_is_no_test_log_comes_back_whole():
    source = inspect.getsource(subprocess)[:15_000].rstrip()
    table = "\n".join(f"{n},{n * n},ok" for n in range(900))
    diff = "\n".join(f"+ok {n} - a fixture" for n in range(300))
    for text in (source, table, diff):
        assert condense_output(text, 16_000) == text


def test_long_source_keeps_a_long_unbroken_start_and_its_end():
    source = inspect.getsource(subprocess).rstrip()
    short = condense_output(source, 16_000)
    assert short.startswith(source[:4000])
    assert short.endswith(source[-2000:])
    assert 15_000 < len(short) <= 16_000


def test_a_failure_survives_among_lines_that_all_differ():
    lines = log("building {name}", 3000)
    lines[1500] = "src/cart.c:12:3: error: 'total' undeclared"
    assert "\n".join(lines[1497:1504]) in condense_output("\n".join(lines), 3000)


def test_of_very_many_failures_the_first_is_shown_in_full():
    blocks = log("FAILED {name}\n  because {name}\n  and so on", 2000)
    short = condense_output("\n".join([*log("setting up {name}"), *blocks, "2000 failed"]), 4000)
    assert blocks[0] in short
    assert short.endswith("2000 failed")


def test_a_progress_bar_leaves_its_last_state():
    assert condense_output("10%\r50%\r100%\r\ndone\r\n", 100) == "100%\ndone"


def test_the_limit_holds_for_any_output():
    rng = random.Random(7)
    pieces = [
        "\n",
        "\n",
        "\r",
        "FAILED x",
        "ok 1",
        "é" * 40,
        "x" * 3000,
        "\x1b[",
        "a ... ok\n" * 20,
        " " * 500,
    ]
    for _ in range(300):
        limit = rng.choice([1, 30, 200, 3000, 16_000])
        short = condense_output("".join(rng.choices(pieces, k=rng.randrange(80))) + "\nthe end", limit)
        assert len(short) <= limit
        assert limit < 200 or short.endswith("the end")
