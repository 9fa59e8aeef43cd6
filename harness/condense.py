"""Long output made short: failures, their context and the summary stay, and passing noise goes."""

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
SHORT = 2100
"""Output up to this size is never thinned. A sandbox keeps a log of any that is longer."""
MANY = 15
WIDEST = 1000
GAP = len("[1,000,000 lines left out]\n")
BEFORE, AFTER = 4, 12


def plain(output: str) -> str:
    """As a terminal would leave it: no colours, and only the last state of a progress bar."""
    text = ESCAPES.sub("", output).replace("\0", "")
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return text.rstrip().lstrip("\n")


def clip(text: str, limit: int) -> str:
    """The start and the end, in at most `limit` characters."""
    if len(text) <= limit:
        return text
    gap = f" [{len(text):,} characters, cut here] "
    half = (limit - len(gap)) // 2
    return text[:half] + gap + text[-half:] if half > 0 else text[:limit]


def condense_output(output: str, limit: int) -> str:
    """At most `limit` characters. What fits, and is no log of passing tests, comes back whole."""
    text = plain(output)
    if len(text) <= min(limit, SHORT):
        return text
    lines = text.split("\n")
    noise = passing(lines)
    if not noise and len(text) <= limit:
        return text
    lines = [clip(line, max(min(WIDEST, limit // 4), limit // (len(lines) + 1))) for line in lines]
    kept = set(range(len(lines))) - noise
    if len(short := render(lines, kept)) <= limit:
        return short
    failures = [at for at in sorted(kept) if FAILING.search(lines[at])]
    kept -= monotonous(lines, kept) - set(around(failures, 2, 2))
    if len(short := render(lines, kept)) <= limit:
        return short
    return clip(render(lines, choose(lines, kept, failures, limit)), limit)


def passing(lines: list[str]) -> set[int]:
    """The lines that only say that something went well, if there are enough to be a log."""
    found: set[int] = set()
    for at, line in enumerate(lines):
        fence = line in TAP_FENCES and at - 1 in found
        if fence or (len(line) < WIDEST and PASSING.fullmatch(line)):
            found.add(at)
    return found - {len(lines) - 1} if len(found) >= max(MANY, len(lines) // 10) else set()


def monotonous(lines: list[str], among: set[int]) -> set[int]:
    """Lines that differ only in their numbers from very many others, except near the start and the end."""
    shapes = {at: DIGITS.sub("0", lines[at]) for at in among if 3 <= at < len(lines) - 4}
    counts = Counter(shapes.values())
    common = {at for at, shape in shapes.items() if counts[shape] >= MANY and shape.strip()}
    # Source code repeats lines too, but they don't make up most of it.
    mostly = sum(len(lines[at]) for at in common) > 0.7 * sum(len(lines[at]) for at in among)
    return common if mostly else set()


def around(places: Iterable[int], before: int, after: int) -> Iterator[int]:
    for at in places:
        yield from chain(range(at, at + after + 1), range(at - 1, at - before - 1, -1))


def choose(lines: list[str], among: set[int], failures: list[int], limit: int) -> set[int]:
    """Fill the limit with the end, the start, the failures, their context, then more of the start."""
    chosen: set[int] = set()
    used = GAP

    def take(places: Iterable[int], share: float) -> None:
        nonlocal used
        for at in places:
            if at in among and at not in chosen:
                cost = len(lines[at]) + 1 + GAP * (1 - len(chosen & {at - 1, at + 1}))
                if used + cost > limit * share:
                    return
                used += cost
                chosen.add(at)

    forwards = sorted(among)
    take(forwards[-1:], 1)
    take(reversed(forwards), 0.2)
    take(forwards, 0.25)
    take(around(failures[:3], BEFORE, AFTER), 0.6)
    take(failures, 0.8)
    take(around(failures, BEFORE, AFTER), 1)
    take(forwards, 1)
    return chosen


def render(lines: list[str], kept: set[int]) -> str:
    parts = []
    for keep, run in groupby(range(len(lines)), kept.__contains__):
        texts = [lines[at] for at in run]
        gap = f"[{len(texts):,} line{'s' * (len(texts) > 1)} left out]"
        parts += texts if keep or sum(len(text) + 1 for text in texts) <= len(gap) else [gap]
    return "\n".join(parts)
