"""Reads the feature lists of other tools. Their features start as failing, whatever the list claims."""

import shutil
import sqlite3
import tempfile
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, Self

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from repository.documents import parse_json, validate
from repository.errors import BadInput
from repository.features import MOST_FEATURES, Feature, FeatureList, find_list_problem
from repository.text import line

LIMIT_MB = 50
SQLITE = b"SQLite format 3\0"
CLAIMED = "The imported list claimed that this passes. That has yet to be proved."


class ImportedFeature(BaseModel):
    """An entry of the quickstart's list, a story of Ralph's, or a row of AutoForge's."""

    model_config = ConfigDict(coerce_numbers_to_str=True, str_strip_whitespace=True, allow_inf_nan=False)

    id: str = ""
    name: str = Field(default="", validation_alias=AliasChoices("name", "title"))
    description: str = Field(default="", validation_alias=AliasChoices("test_case", "description"))
    steps: list[str] = Field(default=[], validation_alias=AliasChoices("steps", "acceptanceCriteria"))
    priority: float = float("inf")
    dependencies: list[str] = Field(
        default=[], validation_alias=AliasChoices("dependencies", "depends_on", "dependsOn")
    )
    passes: bool = False
    notes: str = ""

    @model_validator(mode="before")
    @classmethod
    def _drop_nulls(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("a feature must be an object with a description")
        return {key: value for key, value in data.items() if value is not None}

    @model_validator(mode="after")
    def _require_text(self) -> Self:
        if not line(self.name or self.description):
            raise ValueError("a feature needs a name or a description")
        return self

    @property
    def test_case(self) -> str:
        return "\n".join([self.description or self.name, *(f"- {step}" for step in self.steps if step)])


class ImportedList(BaseModel):
    features: list[ImportedFeature] = Field(validation_alias=AliasChoices("features", "userStories"))


def import_features(path: Path) -> list[Feature]:
    """The features of this file, in the order of their priority, none of them passing."""
    try:
        with path.open("rb") as file:
            content = file.read(LIMIT_MB * 1_000_000 + 1)
        if len(content) > LIMIT_MB * 1_000_000:
            raise BadInput(f"{path} is larger than the limit of {LIMIT_MB} MB.")
        data = _autoforge_rows(path) if content.startswith(SQLITE) else parse_json(content, str(path))
    except OSError as error:
        raise BadInput(f"{path} can't be read: {error.strerror}.") from None
    features = (
        FeatureList.parse(content, str(path)).features
        if _is_overnight_list(data)
        else _convert(data, str(path))
    )
    if not features:
        raise BadInput(f"{path} holds no features.")
    return [_without_history(feature) for feature in features]


def _is_overnight_list(data: Any) -> bool:
    if not isinstance(data, dict) or not isinstance(entries := data.get("features"), list):
        return False
    return "version" in data or any(isinstance(entry, dict) and "test_case" in entry for entry in entries)


def _convert(data: Any, name: str) -> list[Feature]:
    document = {"features": data} if isinstance(data, list) else data
    listed = document.get("features", document.get("userStories")) if isinstance(document, dict) else None
    if not isinstance(listed, list):
        raise BadInput(
            f"{name} is no feature list that Overnight knows. It reads the quickstart's feature_list.json, "
            "Ralph's prd.json, AutoForge's features.db and its own features.json."
        )
    if len(listed) > MOST_FEATURES:
        raise BadInput(f"{name} has more than the limit of {MOST_FEATURES:,} features.")
    items = sorted(validate(ImportedList, document, name).features, key=lambda item: item.priority)
    # Problems are reported with the ids of the user's file, so look for them before the ids are replaced.
    originals = [
        Feature.model_construct(
            id=item.id or f"#{number}", name="", test_case="", depends_on=item.dependencies
        )
        for number, item in enumerate(items, 1)
    ]
    if problem := find_list_problem(originals):
        raise BadInput(f"{name}: {problem}")
    ids = {feature.id: f"F{number:03}" for number, feature in enumerate(originals, 1)}
    return [
        Feature(
            id=id,
            name=line(item.name or item.description, width=100),
            test_case=item.test_case.replace("\r\n", "\n"),
            depends_on=[ids[other] for other in dict.fromkeys(item.dependencies)],
            passes=item.passes,
            notes=item.notes,
        )
        for id, item in zip(ids.values(), items, strict=True)
    ]


def _without_history(feature: Feature) -> Feature:
    """The feature without its pass, attempts and approvals, which belong to another repository."""
    notes = f"{feature.notes}\n{CLAIMED}".strip() if feature.passes else feature.notes
    return feature.but(passes=False, notes=notes, attempts=0, approved=[])


def _autoforge_rows(path: Path) -> list[dict[str, Any]]:
    """AutoForge's table. It is read from a copy, because SQLite writes beside a database that it reads."""
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("", "-wal", "-journal"):
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path.resolve()}{suffix}", f"{folder}/copy{suffix}")
        try:
            with closing(sqlite3.connect(f"{folder}/copy")) as database:
                database.row_factory = sqlite3.Row
                query = "SELECT * FROM features ORDER BY id LIMIT ?"
                rows = [dict(row) for row in database.execute(query, [MOST_FEATURES + 1])]
        except sqlite3.Error as error:
            raise BadInput(f"{path} can't be read as AutoForge's database: {error}.") from None
    for row in rows:
        for column in ("steps", "dependencies"):
            cell = str(row.get(column) or "null").encode()
            row[column] = parse_json(cell, f"{path}, `{column}` of feature {row['id']}")
    return rows
