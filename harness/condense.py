"""Shortens long output. It keeps failures, their context and the summary, and drops passing tests."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, groupby

ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-~]|[78=>])")
PASSING = re.compile(
    r"""\s*(?:
        \S+::\S.*\s(?:PASSED|passed|ok)\b[^a-zA-Z]* | (?:\[gw\d+]\ \[\ *\d+%]\ )? PASSED\ \S.*    # pytest
      | (?:\S+\ )? \.+ \ *\[\ *\d+%]  |  \.{20,}
      | \S.*\ \.\.\.+\ ?(?:ok|OK|PASS|PASSED|passed)\W*      # unittest, cargo
      | test\S*\ +(?:ok|OK|PASS|PASSED|passed)\W*
      | [✓✔√]\ .* | PASS:?\ +[\w\[].*      # Jest, Vitest, nextest
      | ok\ \d+(?:\ .*)? | \#\ Subtest:\ .* | duration_ms:\ [\d.]+ | type:\ 'test'      # TAP
      | ===\ (?:RUN|PAUSE|CONT)\ .* | ---\ PASS:\ .* | ok\ +\t.* | \?\ +\t.*\[no\ test\ files]      # Go
      | (?:Compiling|Downloading|Downloaded|Collecting|Requirement\ already\ satisfied:|Using\ cached)\ \S.*
    )""",
    re.VERBOSE,
)
TAP_FENCES = ("  ---", "  ...")
FAILING = re.compile(
    r"\b(?:FAIL(?:ED|URES?)?|ERRORS?|FATAL)\b|^\s*(?:not ok |[✗✘✖×●] |Traceback |panic:)"
    r"|^E  |^_{3,} .* _{3,}$|panicked at|\b[1-9]\d* (?:failed|failing)\b"
    r"|(?:Error|Exception|\berror(?:\[\w+]| TS\d+)?|\bfatal): "
)
DIGITS = re.compile(r"\d+")
SHORT_CHARACTERS = 2100
"""Output up to this size keeps its passing lines. A sandbox keeps a log of any that is longer."""
MANY_LINES = 15
WIDEST_LINE = 1000
GAP_CHARACTERS = len("[1,000,000 lines left out]\n")
LINES_BEFORE, LINES_AFTER = 4, 12


def strip_terminal_codes(output: str) -> str:
    """The text as a terminal would show it, without colours and with only a progress bar's last state."""
    text = ESCAPES.sub("", output).replace("\0", "")
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return text.rstrip().lstrip("\n")


def truncate_middle(text: str, limit: int) -> str:
    """The start and the end of the text, in at most `limit` characters."""
    if len(text) <= limit:
        return text
    gap = f" [{len(text):,} characters, cut here] "
    half = (limit - len(gap)) // 2
    return text[:half] + gap + text[-half:] if half > 0 else text[:limit]


def condense_output(output: str, limit: int) -> str:
    """Shorten it to `limit` characters. Output that fits stays whole, unless it lists many passing tests."""
    text = strip_terminal_codes(output)
    if len(text) <= min(limit, SHORT_CHARACTERS):
        return text
    lines = text.split("\n")
    noise = passing_lines(lines)
    if not noise and len(text) <= limit:
        return text
    width = max(min(WIDEST_LINE, limit // 4), limit // (len(lines) + 1))
    lines = [truncate_middle(line, width) for line in lines]
    kept = set(range(len(lines))) - noise
    if len(short := render(lines, kept)) <= limit:
        return short
    failures = [index for index in sorted(kept) if FAILING.search(lines[index])]
    kept -= repetitive_lines(lines, kept) - set(around(failures, 2, 2))
    if len(short := render(lines, kept)) <= limit:
        return short
    return truncate_middle(render(lines, select_lines(lines, kept, failures, limit)), limit)


def passing_lines(lines: list[str]) -> set[int]:
    """The lines that only say that something went well, if there are enough to be a log."""
    found: set[int] = set()
    for index, line in enumerate(lines):
        fence = line in TAP_FENCES and index - 1 in found
        if fence or (len(line) < WIDEST_LINE and PASSING.fullmatch(line)):
            found.add(index)
    if len(found) < max(MANY_LINES, len(lines) // 10):
        return set()
    return found - {len(lines) - 1}  # The last line is usually the summary.


def repetitive_lines(lines: list[str], candidates: set[int]) -> set[int]:
    """Lines that differ only in their numbers from very many others, except near the start and the end."""
    shapes = {index: DIGITS.sub("0", lines[index]) for index in candidates if 3 <= index < len(lines) - 4}
    counts = Counter(shapes.values())
    common = {index for index, shape in shapes.items() if counts[shape] >= MANY_LINES and shape.strip()}
    # Source code repeats lines too, but they don't make up most of it.
    mostly = sum(len(lines[index]) for index in common) > 0.7 * sum(len(lines[index]) for index in candidates)
    return common if mostly else set()


def around(indexes: Iterable[int], before: int, after: int) -> Iterator[int]:
    """Each index and its neighbours, with the following lines before the preceding ones."""
    for index in indexes:
        yield from chain(range(index, index + after + 1), range(index - 1, index - before - 1, -1))


def select_lines(lines: list[str], candidates: set[int], failures: list[int], limit: int) -> set[int]:
    """Fill the limit with the end, the start, the failures, their context, then more of the start."""
    chosen: set[int] = set()
    used = GAP_CHARACTERS

    def take(indexes: Iterable[int], share: float) -> None:
        nonlocal used
        for index in indexes:
            if index in candidates and index not in chosen:
                # A line on its own adds a gap, and one between two chosen lines removes a gap.
                cost = len(lines[index]) + 1 + GAP_CHARACTERS * (1 - len(chosen & {index - 1, index + 1}))
                if used + cost > limit * share:
                    return
                used += cost
                chosen.add(index)

    forwards = sorted(candidates)
    take(forwards[-1:], 1)
    take(reversed(forwards), 0.2)
    take(forwards, 0.25)
    take(around(failures[:3], LINES_BEFORE, LINES_AFTER), 0.6)
    take(failures, 0.8)
    take(around(failures, LINES_BEFORE, LINES_AFTER), 1)
    take(forwards, 1)
    return chosen


def render(lines: list[str], kept: set[int]) -> str:
    """Join the kept lines. A note stands for each run of other lines, unless the run is shorter than it."""
    parts = []
    for keep, run in groupby(range(len(lines)), kept.__contains__):
        texts = [lines[index] for index in run]
        gap = "[1 line left out]" if len(texts) == 1 else f"[{len(texts):,} lines left out]"
        if keep or sum(len(text) + 1 for text in texts) <= len(gap):
            parts += texts
        else:
            parts.append(gap)
    return "\n".join(parts)
