"""Specs and lists as people save them, and the merging of two lists."""

import json
import random
import unicodedata

import pytest

from initializer.revision import Revision
from repository.documents import parse_json, parse_toml
from repository.errors import BadInput
from repository.features import Feature, FeatureList, find_list_problem, next_id, without
from repository.spec import Spec, key, read_spec
from repository.three_way_merge import merge_lists
from tests.toy import feature

BODIES = [
    "Café au lait.",
    "```\n## no heading\n``` x\n## nor this\n```",
    "- 咖啡\n---",
    "### Within\nText",
    "#tag",
]


def spec_of(random, parts):
    """As some editor might have saved it."""
    styles = ["## {}", "##\u00a0{}  ", " ## {} ##", "{}\n---"]
    text = "# Title\n\n" + "".join(f"{random.choice(styles).format(t)}\n\n{parts[t]}\n\n" for t in parts)
    text = unicodedata.normalize(random.choice(["NFC", "NFD"]), text)
    content = text.replace("\n", random.choice(["\n", "\r\n", "\r"])).encode(
        random.choice(["utf-8", "utf-8-sig"])
    )
    return Spec(read_spec(content, "spec.md"))


@pytest.mark.parametrize("seed", range(40))
def test_only_the_edited_section_s_features_can_be_touched_however_the_spec_is_saved(seed):
    dice = random.Random(seed)
    parts = {f"Thé {n} in C#": f"{dice.choice(BODIES)}\n\nRule {n}." for n in range(dice.randint(2, 7))}
    spec = spec_of(dice, parts)
    assert [section.title for section in spec.sections] == list(parts)
    assert all(spec.find(title.upper()).title == title for title in parts)
    features = [Feature(**feature(n, spec=title)) for n, title in enumerate([*parts, *parts])]
    edited = dice.choice(list(parts))
    parts[edited] += " More."

    revision = Revision(FeatureList(features=features).planned_from("", spec), spec_of(dice, parts), [])

    assert revision.changed == {key(edited)}
    assert [f for f in features if revision.touchable(f)] == [f for f in features if f.spec == edited]


def changed(dice, features, side):
    features = without(features, {f.id for f in features if dice.random() < 0.15})
    edits = [{}, {"notes": side}, {"attempts": 1} if side == "work" else {"test_case": "Edited"}]
    features = [f.but(**dice.choice(edits)) for f in features]
    for n in range(dice.randint(0, 2)):
        needs = [f.id for f in features if dice.random() < 0.3]
        id = next_id(["F005", *(f.id for f in features)])
        features.append(Feature(id=id, name=f"{side} {n}", test_case=f"{side} {n}", depends_on=needs))
    return FeatureList(features=features)


@pytest.mark.parametrize("seed", range(60))
def test_merging_two_lists_loses_no_change_of_either_side(seed):
    dice = random.Random(seed)
    old = FeatureList(features=[feature(n, *dice.sample(range(1, n), min(n - 1, 1))) for n in range(1, 6)])
    person, work = changed(dice, old.features, "person"), changed(dice, old.features, "work")

    merged = merge_lists(old, person, work.model_copy(update={"planned_spec": "new"}))

    assert (find_list_problem(merged.features), merged.planned_spec) == (None, "new")
    before, theirs, ours, now = ({f.name: f for f in each.features} for each in (old, person, work, merged))
    assert now.keys() == (theirs.keys() & ours.keys()) | ((theirs | ours).keys() - before.keys())
    assert all(now[name].id == ours[name].id for name in ours if name in now)
    for name in now.keys() & before.keys():
        assert (now[name].test_case, now[name].attempts) == (theirs[name].test_case, ours[name].attempts)
        assert now[name].notes == (theirs[name].notes or ours[name].notes)
    assert merge_lists(old, old, work) == work
    assert merge_lists(old, person, old) == merge_lists(old, person, person) == person


def parsed(*features, **more):
    return FeatureList.parse(json.dumps({"features": features, **more}).encode(), "features.json")


def test_a_key_in_another_spelling_is_not_passed_over():
    typed = {
        "ID": "F002",
        "Name": "Number 2",
        "Test case": "app/f002 holds 2",
        "dependsOn": ["F001"],
        "notes": None,
    }
    assert parsed(feature(1), typed) == parsed(feature(1), feature(2, 1))


@pytest.mark.parametrize(
    ("features", "more", "cause"),
    [
        ([feature(1), feature(2, id="f001")], {}, "f001 is a duplicate"),
        ([feature(1, 2), feature(2, 1)], {}, "cycle: F00"),
        ([feature(1, 9)], {}, "F009, which is unknown"),
        ([feature(1, dependsOn=[])], {}, "`depends_on` is given twice"),
        ([feature(1, test_case=" ")], {}, r"features\[0\].test_case"),
        ([], {"version": 2}, "newer Overnight"),
        ([{}] * 20_001, {}, "limit of 20,000"),
    ],
)
def test_a_faulty_list_is_refused_with_its_cause(features, more, cause):
    with pytest.raises(BadInput, match=cause):
        parsed(*features, **more)


@pytest.mark.parametrize(
    ("parse", "text", "message"),
    [
        (parse_json, " \n", "the file is empty"),
        (parse_json, "[1,\n]", "comma"),
        (parse_json, "[\n// one\n1]", "line 2, column 1: JSON allows no comments"),
        (parse_json, "```json\n[]", "Markdown fence"),
        (parse_json, "[\n<<<<<<< HEAD\n", "line 2, column 1: a merge conflict"),
        (parse_json, "9" * 5000, "too long"),
        (parse_toml, "\ufeffa = 1\r\nb = “x”", "line 2, column 5: a curly quote"),
        (parse_toml, "a =\u00a01", "no-break"),
        (parse_toml, "a = 1\nb = = 2", "line 2"),
    ],
    ids=lambda value: ascii(value)[:12] if isinstance(value, str) else value.__name__,
)
def test_a_syntax_error_names_its_cause(parse, text, message):
    with pytest.raises(BadInput, match=message):
        parse(text.encode(), "file")
