"""All that git knows of a feature."""

import re
from collections.abc import Sequence

from pydantic import BaseModel

from overnight.reports.history import Commit, commits_by_feature
from overnight.reports.report_data import ReportData, State, cost
from repository.change_record import ChangeHeading, read_sections
from repository.features import Feature
from repository.git import decode
from repository.layout import CHANGES, PLANS
from repository.progress import ProgressEntry
from repository.proofs import Check


class Section(BaseModel):
    heading: str
    text: str


class Story(BaseModel):
    id: str
    name: str
    state: State
    test_case: str
    notes: str
    depends_on: list[str]
    blocked: str | None
    plan: str
    record: list[Section]
    """What changed, and what the reviewer said."""
    checks: dict[str, Check]
    """Its proof, by path. Empty until it has landed."""
    amended: dict[str, str]
    """The project's own tests and test data that it amended, each with the reason."""
    commits: list[Commit]
    history: list[ProgressEntry]
    cost_usd: float
    seconds: float
    steps: int

    @property
    def sessions(self) -> list[str]:
        return list(dict.fromkeys(id for n in self.history if n.figures for id in n.figures.sessions))


def stories(data: ReportData, features: Sequence[Feature]) -> list[Story]:
    tip, commits = data.tip, commits_by_feature(data.tip)
    listed = data.git.listing(tip.commit, PLANS, CHANGES)
    paths = [
        path for f in features for folder in (PLANS, CHANGES) if (path := f"{folder}/{f.id}.md") in listed
    ]
    contents = data.git.blobs(listed[path].id for path in paths)
    texts = {path: decode(content or b"") for path, content in zip(paths, contents, strict=True)}

    def story(feature: Feature) -> Story:
        id = feature.id
        notes, proof = data.notes_of[id], tip.proofs.get(id)
        figures = [note.figures for note in notes if note.figures]
        return Story(
            id=id,
            name=feature.name,
            state=data.state(feature),
            test_case=feature.test_case,
            notes=feature.notes,
            depends_on=feature.depends_on,
            blocked=feature.blocked,
            plan=re.sub(r"\A# \S+: .*", "", texts.get(f"{PLANS}/{id}.md", "")).strip(),
            record=_sections(texts.get(f"{CHANGES}/{id}.md", "")),
            checks=proof.checks if proof else {},
            amended=proof.amended if proof else {},
            commits=commits.get(id, []),
            history=notes,
            cost_usd=round(sum(map(cost, notes)), 4),
            seconds=round(sum(each.seconds for each in figures), 1),
            steps=sum(each.steps for each in figures),
        )

    return [story(feature) for feature in features]


def _sections(record: str) -> list[Section]:
    sections, landing = [], 0
    for heading, text in read_sections(record):
        landing += heading == ChangeHeading.CHANGED
        sections.append(Section(heading=heading.value + f", landing {landing}" * (landing > 1), text=text))
    return sections
