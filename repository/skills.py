"""Skills: `ai/skills/NAME/SKILL.md`, in the Agent Skills format."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from repository.git import TreeEntry, decode
from repository.snapshot import Snapshot
from repository.text import line

SKILL = re.compile(r"ai/skills/([^/\n]+)/skill\.md$", re.IGNORECASE)
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$", re.DOTALL | re.MULTILINE)
FRONT_CHARACTERS = 8000
NAME = re.compile(r"(?=.{1,64}$)[^\W_]+(-[^\W_]+)*")
DESCRIPTION_CHARACTERS = 1024


class Skill(NamedTuple):
    path: str
    description: str
    flaw: str = ""
    """How it breaks the format. It is empty for a valid skill."""


def read_skills(snapshot: Snapshot, paths: list[str]) -> list[Skill]:
    contents = snapshot.git.blobs(snapshot.files[path].id for path in paths)
    return [parse_skill(path, decode(content or b"")) for path, content in zip(paths, contents, strict=True)]


def skill_violations(merged: Snapshot, changes: Mapping[str, TreeEntry | None]) -> Iterator[str]:
    for skill in read_skills(merged, [path for path in changes if changes[path] and SKILL.match(path)]):
        if skill.flaw:
            yield f"{skill.path} is not in the Agent Skills format: {skill.flaw}. Mend that."


def parse_skill(path: str, text: str) -> Skill:
    import yaml

    if not (found := FRONT_MATTER.match(text[:FRONT_CHARACTERS])):
        return Skill(path, "", "it must start with `name:` and `description:` between two lines of `---`")
    try:
        # This loader builds only strings, lists and dicts.
        fields = yaml.load(found[1], yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError, ValueError, OverflowError):
        return Skill(path, "", "its front matter is not YAML (a value that holds `: ` needs quotes)")
    name, description = _text_field(fields, "name"), _text_field(fields, "description")
    flaw = ""
    if not 0 < len(description) <= DESCRIPTION_CHARACTERS:
        flaw = f"`description` must have 1 to {DESCRIPTION_CHARACTERS} characters"
    elif name != path.split("/")[2] or name != name.lower() or not NAME.fullmatch(name):
        flaw = "`name` must be its folder's name, in up to 64 lower-case letters, digits and single hyphens"
    return Skill(path, line(description, DESCRIPTION_CHARACTERS), flaw)


def _text_field(fields: object, key: str) -> str:
    value = fields.get(key) if isinstance(fields, dict) else None
    return value.strip() if isinstance(value, str) else ""
