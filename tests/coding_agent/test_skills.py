"""Skills in the briefing, and the Agent Skills format."""

import random

import pytest

from repository.git import decode
from repository.skills import parse_skill
from tests.model_server import call
from tests.toy import write

PATH = "ai/skills/add-table/SKILL.md"
SKILL = "---\nname: add-table\ndescription: Adds a table. Use for café data.\n---\nThe secret steps.\n"


def test_the_briefing_lists_skills_within_a_bound_and_a_body_is_read_on_demand(world):
    long = {
        f"ai/skills/s{n}/SKILL.md": f"---\nname: s{n}\ndescription: {'x' * 1024}\n---\n" for n in range(70)
    }
    world.init().commit({PATH: SKILL, "ai/skills/bare/SKILL.md": "No front matter.\n", **long})
    world.model.on("Plan", [call("read", path=PATH), write(*world.model.toy.check("F001"))])
    world.run()
    first, second = world.server.requests[:2]
    assert f"- {PATH}: Adds a table. Use for café data.\n" in first.texts[0]
    assert "ai/skills/bare/SKILL.md: (no description: it must start with" in first.texts[0]
    assert "And 22 more" in first.texts[0] and len(first.texts[0]) < 11_000
    assert "The secret steps." not in "".join(first.texts)
    assert "The secret steps." in second.results[0]


def test_the_gate_refuses_a_new_skill_that_breaks_the_format(world):
    world.init()
    world.model.on("Execute", write(*world.model.toy.code("F001")) + write(PATH, "Steps.\n"))
    world.model.on("Verify", write(PATH, SKILL))
    world.run()
    assert "is not in the Agent Skills format" in world.prompts("Verify F001")[0]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff\n" + SKILL.replace("\n", "\r\n"),
        SKILL.replace(": Adds a table. ", ": >\n  Adds a table.\n  "),
        SKILL.replace("name: add-table", 'license: MIT\nmetadata:\n  version: 1.0\nname: "add-table"'),
    ],
)
def test_a_skill_reads_the_same_however_it_was_saved(text):
    assert parse_skill(PATH, decode(text.encode())) == (PATH, "Adds a table. Use for café data.", "")


@pytest.mark.parametrize("name", ["Add", "-add", "add-", "a--b", "a_b", "a" * 65])
def test_names_are_held_to_the_specification(name):
    assert "`name`" in parse_skill(PATH.replace("add-table", name), SKILL.replace("add-table", name)).flaw


def test_other_flaws_are_named_and_no_text_crashes_the_parser():
    assert "`name`" in parse_skill(PATH, SKILL.replace("add-table", "other")).flaw
    assert "`description`" in parse_skill(PATH, SKILL.replace("Adds", "x" * 1024)).flaw
    assert "needs quotes" in parse_skill(PATH, SKILL.replace("Use for", "Use for:")).flaw
    chance = random.Random(1)
    pieces = [*"\n\n []{}:'\"|>\0\x1b", "name: ", "description: ", "&a ", "*a", "!!x ", "\\Uffffffff", "? "]
    for _ in range(1000):
        skill = parse_skill(PATH, f"---\n{''.join(chance.choices(pieces, k=8))}\n---\n")
        assert skill.flaw and skill.description.isprintable()
