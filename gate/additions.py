"""Whether an edit to a test file or its data only adds to it. Each function says what else it does."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise, takewhile

from gate.outline import BODIES, Part, Role, has_focus, inline_tests, outline
from gate.syntax import Tree, parse
from repository.text import line

ASSERTS = re.compile(r"(?i)assert|expect|\b(raise|throw|panic|fail\w*|fatalf?|errorf)\b")
ESCAPES = re.compile(
    r"(?i)\b(return|exit|exec|trap|yield|skip\w*|xfail|todo|pending|ignore|disabled|recover|xit)\b"
)
TABLE = re.compile(r"(?i)parametrize|\beach\b|cases|tests|table|examples|scenarios|\bstruct\b")
LISTS = ("list", "array", "array_expression", "literal_value")
TABLE_HOLDERS = (
    *("decorator", "call_expression", "assignment", "variable_declarator", "short_var_declaration"),
    *("var_spec", "range_clause", "let_declaration"),
)
SNAPSHOT_ENTRY = re.compile(r"^(?=exports\[|# name: )", re.MULTILINE)
DEFINES = re.compile(
    r"""(?:@Test\b|\[(?:Fact|Test|Theory)|@test |(?:it|test|describe|context)\b ?[('"]|TEST\w*\()"""
    r"|(?:(?:public|private|static) )*(?:def|function|func|fun|void|sub) (?P<function>\w+)"
    r"|(?P<shell>\w+) ?\(\) ?\{"
)
HARMLESS = re.compile(r"(?i)(import|using|use|require|#include|assert|expect)")
ALWAYS_SUCCEEDS = re.compile(r"(true|:|echo|printf)(\s|;|$)|.*\|\| ?(true|:)")


def rewritten_source(path: str, old: str, new: str, *, only_assertions: bool = False) -> str | None:
    """With `only_assertions`, which is for shared fixtures, code that asserts nothing is free to change."""
    with suppress(RecursionError):
        if trees := parse(path, old, new):
            parts, others = (list(outline(tree)) for tree in trees)
            if only_assertions:
                parts = [part for part in parts if ASSERTS.search(part.tree.words)]
                held = {(part.scope, part.names) for part in parts}
                others = [part for part in others if (part.scope, part.names) in held]
            return next(_differences(parts, others), None)
    return None if only_assertions and not ASSERTS.search(old) else _rewritten_lines(old, new)


def rewritten_inline_tests(path: str, old: str, new: str) -> str | None:
    """For a Rust file that also holds product code."""
    with suppress(RecursionError):
        parts, others = (inline_tests(list(outline(tree))) for tree in parse(path, old, new))
        return next(_differences(parts, others), None) if parts else None
    return None


def rewritten_data(path: str, old: str, new: str, *, may_grow: bool) -> str | None:
    """A snapshot file may gain entries. With `may_grow`, other data may gain lines or items."""
    _, *entries = SNAPSHOT_ENTRY.split(old)
    if entries:
        kept = {entry.strip() for entry in SNAPSHOT_ENTRY.split(new)}
        keys = Counter(map(_entry_key, kept))
        lost = (entry for entry in entries if entry.strip() not in kept or keys[_entry_key(entry)] > 1)
        return next((f"the snapshot {line(_entry_key(entry), 80)} was changed" for entry in lost), None)
    same = old == new or (may_grow and _is_subsequence(old.splitlines(), new.splitlines()))
    if path.endswith(".json") and not same:
        with suppress(ValueError, RecursionError):
            before, after = (
                json.loads(text, object_hook=lambda d: dict(sorted(d.items()))) for text in (old, new)
            )
            rows = [
                [row.rstrip(",") for row in json.dumps(each, indent=0).split("\n")]
                for each in (before, after)
            ]
            same = rows[0] == rows[1] or (may_grow and _is_subsequence(*rows))
    return None if same else "its content was changed"


def _entry_key(entry: str) -> str:
    return entry.partition("\n")[0].partition("] = ")[0].removeprefix("exports[")


def _is_subsequence(old: Sequence[object], new: Sequence[object]) -> bool:
    rest = iter(new)
    return all(item in rest for item in old)


def _differences(old: Sequence[Part], new: Sequence[Part]) -> Iterator[str]:
    unmatched = defaultdict(list)
    for part in (Counter(new) - Counter(old)).elements():
        unmatched[part.scope, part.role, part.names].append(part)
    used = {name for part in new if part.role is not Role.IMPORT for name in part.tree.names}
    for part in (Counter(old) - Counter(new)).elements():
        successors = unmatched[part.scope, part.role, part.names]
        if part.role is Role.IMPORT:
            if part.names[0] in used and part not in new:
                yield f"the import of {part.names[0]} was changed"
        elif grown := next((each for each in successors if _has_grown(part.tree, each.tree)), None):
            successors.remove(grown)
        else:
            yield f"{_label(part)} was changed or removed"
    scopes, known = {(), *(part.scope for part in old)}, set(old)
    bound = {(part.scope, name) for part in old if part.role is not Role.TEST for name in part.names if name}
    for part in old:
        needed = set(_needed(part))
        bound.update((part.scope[:depth], name) for depth in range(len(part.scope) + 1) for name in needed)
    for part in (part for parts in unmatched.values() for part in parts):
        is_title = part.role is Role.TEST or (
            part.role is Role.GROUP and part.tree.kind == "expression_statement"
        )
        is_repeated_import = part.role is Role.IMPORT and part in known
        if part.scope in scopes and (part.role is Role.EFFECT or has_focus(part)):
            yield f"{_label(part)} was added, which acts on the tests that were there"
        elif not (is_title or is_repeated_import) and any((part.scope, name) in bound for name in part.names):
            yield f"{_label(part)} is now defined a second time"


def _needed(part: Part) -> Iterator[str]:
    """The functions, methods and pytest fixtures that it uses, wherever those are defined."""
    for tree in part.tree.walk():
        if tree.kind == "parameters" and part.names and part.names[0].startswith("test"):
            yield from tree.names
        if tree.kind == "attribute" and tree.children[0].text == "self":
            yield tree.children[-1].text
        for name, following in pairwise(tree.children):
            if name.kind == "identifier" and following.kind in ("arguments", "argument_list", "token_tree"):
                yield name.text


def _label(part: Part) -> str:
    return f"`{line(part.names[0] if part.names else part.tree.words, 60)}`"


def _has_grown(old: Tree, new: Tree, *, outermost: bool = True, in_table: bool = False) -> bool:
    """Whether `new` is `old` with more rows in its table of cases, or more statements at its end."""
    if old == new:
        return True
    if (old.kind, old.text) != (new.kind, new.text):
        return False
    before, after = ([each for each in tree.children if each.kind not in ("{", "}")] for tree in (old, new))
    if old.kind in LISTS:
        return in_table and _is_subsequence(before, after)
    if old.kind in BODIES and outermost:
        if any(
            ESCAPES.search(each.words) or each.kind == "function_declaration" for each in after[len(before) :]
        ):
            return False
        after, outermost = after[: len(before)], False
    elif old.kind in TABLE_HOLDERS:
        in_table = _holds_table(old)
    return len(before) == len(after) and all(
        _has_grown(*pair, outermost=outermost, in_table=in_table) for pair in zip(before, after, strict=True)
    )


def _holds_table(tree: Tree) -> bool:
    """Whether the words before its first list call that list a table of test cases."""
    if tree.kind == "call_expression":
        return bool(re.search(r"\. (each|for)\b", tree.children[0].words))
    opening = takewhile(lambda each: each.kind not in LISTS, tree.walk())
    words = " ".join(each.text for each in opening if each.text and each.kind != "string")
    return bool(TABLE.search(words)) and not re.match("(?i)(let |for _ )?(expect|want)", words)


def _rewritten_lines(old: str, new: str) -> str | None:
    """For a language without a grammar here: old lines stay, and new ones are new tests or come last."""
    before, after = _lines(old), _lines(new)
    if "".join("".join(before).split()) == "".join("".join(after).split()) and (
        re.findall(r"""\w+|"[^"\n]*"|'[^'\n]*'""", "\n".join(before))
        == re.findall(r"""\w+|"[^"\n]*"|'[^'\n]*'""", "\n".join(after))
    ):
        return None
    blocks: dict[int, list[str]] = defaultdict(list)
    matched = 0
    for row in after:
        if matched < len(before) and row == before[matched]:
            matched += 1
        else:
            blocks[matched].append(row)
    if matched < len(before):
        return f"the line `{line(before[matched], 60)}` was changed or removed"
    defined = set(filter(None, map(_defined, before)))
    for position, block in blocks.items():
        if twice := defined.intersection(map(_defined, block)):
            return f"`{min(twice)}` is now defined a second time"
        if added := next(filter(_suspect(block, is_last=position == len(before)), block), None):
            return f"the line `{line(added, 60)}` was added, which acts on the tests that were there"
    return None


def _suspect(block: Sequence[str], *, is_last: bool) -> Callable[[str], object]:
    """The test for a line of this added block that could weaken what was there."""
    if DEFINES.match(block[0]):
        return lambda row: row == block[-1] and ESCAPES.search(row)
    if is_last:
        # A script's last command decides its exit status.
        return lambda row: (
            row == block[-1] and (ALWAYS_SUCCEEDS.match(row) or re.match(r"(exit|return)\b", row))
        )
    return lambda row: not HARMLESS.match(row)


def _defined(row: str) -> str | None:
    return (found["function"] or found["shell"]) if (found := DEFINES.match(row)) else None


def _lines(source: str) -> list[str]:
    rows = (" ".join(row.split()) for row in source.split("\n"))
    return [row for row in rows if row and not re.match(r"#( |!|$)|//", row)]
