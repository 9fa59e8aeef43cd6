"""The feature list, `features.json`."""

import graphlib
import hashlib
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, StringConstraints, model_validator

from repository.documents import parse_json, validate
from repository.errors import BadInput
from repository.spec import Spec

VERSION = 1
MOST_FEATURES = 20_000
FeatureId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


def absent(value: object) -> bool:
    return not value


class Feature(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)

    id: FeatureId
    name: Words
    test_case: Words
    depends_on: list[str] = []
    passes: bool = False
    notes: str = ""
    spec: str | None = Field(default=None, exclude_if=absent)
    """The heading of the spec's section that it comes from."""
    attempts: int = Field(default=0, ge=0, exclude_if=absent)
    blocked: str | None = Field(default=None, exclude_if=absent)
    """The reason, or the question for a person."""
    kind: Literal["feature", "chore"] = Field(default="feature", exclude_if=lambda kind: kind == "feature")
    awaiting: list[str] = Field(default_factory=list, exclude_if=absent)
    """What `blocked` asks a person to approve: `plan`, `deletions` or paths."""
    approved: list[str] = Field(default_factory=list, exclude_if=absent)

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, data: object) -> object:
        """Accept other spellings of a field's name, such as `dependsOn`, and treat null as absent."""
        if not isinstance(data, dict):
            return data
        fields: dict[str, object] = {}
        for given, value in data.items():
            name = _field_named(given)
            if name in fields:
                raise ValueError(f"`{name}` is given twice")
            if value is not None or not name:
                fields[name or given] = value
        return fields

    @property
    def fingerprint(self) -> str:
        """A hash of the kind and the test case, which a proof names. Wrapping the text does not change it."""
        words = unicodedata.normalize("NFC", self.test_case).split()
        return hashlib.sha256(" ".join([self.kind, *words]).encode()).hexdigest()

    def but(self, **changes: object) -> Self:
        """Return a copy with these fields changed."""
        return self.model_copy(update=changes)

    def reopened(self) -> Self:
        """Return the feature ready to be built again, with no attempts counted and nothing approved."""
        return self.but(passes=False, attempts=0, blocked=None, awaiting=[], approved=[])


@lru_cache(maxsize=256)
def _field_named(key: str) -> str | None:
    bare = re.sub(r"[\s_-]", "", key.lower())
    return next((name for name in Feature.model_fields if name.replace("_", "") == bare), None)


class FeatureList(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True)

    version: int = VERSION
    project: str = ""
    planned_spec: str | None = Field(default=None, exclude_if=absent)
    """The blob id of the spec that the list was last planned from."""
    features: list[Feature]
    planned_sections: dict[str, str] = Field(default={}, exclude_if=absent)
    """The hashes of that spec's sections. They tell what has changed even in a clone that lacks the blob."""

    @classmethod
    def parse(cls, content: bytes, name: str) -> Self:
        data = parse_json(content, name)
        if not isinstance(data, dict) or not isinstance(data.get("features"), list):
            raise BadInput(f'{name} must be an object with a "features" list.')
        if isinstance(version := data.get("version"), int) and version > VERSION:
            raise BadInput(f"{name} has version {version}, which needs a newer Overnight. Upgrade it.")
        if len(data["features"]) > MOST_FEATURES:
            raise BadInput(f"{name} has more than the limit of {MOST_FEATURES:,} features.")
        parsed = validate(cls, data, name)
        if problem := find_list_problem(parsed.features):
            raise BadInput(f"{name}: {problem}")
        return parsed

    def text(self) -> str:
        return self.model_dump_json(indent=2) + "\n"

    def with_features(self, features: Sequence[Feature]) -> Self:
        return self.model_copy(update={"features": list(features)})

    def planned_from(self, blob: str, spec: Spec) -> Self:
        return self.model_copy(update={"planned_spec": blob, "planned_sections": spec.section_hashes})


def find_list_problem(features: Sequence[Feature]) -> str | None:
    """Describe a duplicate id, an unknown dependency or a cycle among these features, if there is one."""
    seen: set[str] = set()
    for feature in features:
        # Ids name files, and some file systems ignore letter case.
        if feature.id.lower() in seen:
            return f"the id {feature.id} is a duplicate."
        seen.add(feature.id.lower())
    needs = {feature.id: feature.depends_on for feature in features}
    for id, dependencies in needs.items():
        if unknown := [other for other in dependencies if other not in needs]:
            return f"{id} depends on {unknown[0]}, which is unknown."
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return f"the dependencies form a cycle: {' -> '.join(error.args[1][::-1][:20])}."
    return None


def next_id(taken: Sequence[str]) -> str:
    numbers = [int(found[1]) for id in taken if (found := re.fullmatch(r"[Ff](\d+)", id))]
    return f"F{max(numbers, default=0) + 1:03}"


def without(features: Iterable[Feature], ids: set[str]) -> list[Feature]:
    """Remove the features with these ids. A feature that depended on one inherits its dependencies."""
    listed = {feature.id: feature for feature in features}

    def needs(feature: Feature) -> list[str]:
        found, seen = list(feature.depends_on), set(feature.depends_on)
        for id in found:
            further = [each for each in listed[id].depends_on if each not in seen] if id in ids else []
            found += further
            seen.update(further)
        return [id for id in found if id not in ids]

    return [feature.but(depends_on=needs(feature)) for id, feature in listed.items() if id not in ids]
