"""The first message, which saves the agent its turns of orientation. Its size is bounded."""

import re
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import filterfalse

from coding_agent.desk import Desk, prompt
from coding_agent.workshop import Workshop
from gate.checks import Checks, checks_of
from repository.features import Feature
from repository.file_map import file_map
from repository.git import decode
from repository.layout import MAP
from repository.progress import ProgressEntry, read_progress
from repository.refs import ATTEMPTS
from repository.skills import SKILL, read_skills
from repository.snapshot import Snapshot
from repository.text import clip, line
from sandbox.protocol import Sandbox

WHOLE_SPEC = 8000
"""Characters. A spec up to this size is shown whole, in the part that sessions share through the cache."""
PROGRESS_TAIL = 12_000
SHARED_BYTES = 6000
CONVENTIONS = ("ai/conventions/", "docs/architecture/")
FIXTURE = re.compile(
    r"^(?!.*(/(data|testdata|fixtures)/|/test_|[._](test|spec)\.)).*\.(py|[cm]?[jt]sx?|go|rs|rb|sh)$"
)
"""Code that is neither a test of the project's own suite nor the data that one reads."""
MOST_SKILLS, SKILLS_CHARACTERS = 50, 10_000


async def briefing(desk: Desk, box: Sandbox) -> list[str]:
    base, feature = desk.base, desk.job.feature
    progress = base.text(base.layout.progress)
    lessons = [
        note for note in read_progress(progress, feature.id) if note.what in ("failed", "asked", "reopened")
    ]
    if lessons:  # They name the commits of earlier attempts.
        await desk.shop.gate.sandboxes.show(_attempts(base, feature))
    recent = [note for note in read_progress(progress[-PROGRESS_TAIL:]) if note.feature != feature.id]
    dependents = [other for other in base.features.values() if feature.id in other.depends_on]
    particular = prompt(
        "briefing",
        files=file_map(filterfalse(base.layout.is_protected, base.files)),
        commits=[
            line(row, 90)
            for row in base.git("log", "-5", "--no-show-signature", "--format=%h %s", base.commit).split("\n")
        ],
        recent=[_gist(note, 300) for note in recent[-3:]],
        unserved=desk.unserved,
        passing=len(base.passing),
        total=len(base.features),
        feature=feature.but(test_case=clip(feature.test_case, 8000), notes=clip(feature.notes, 6000)),
        spec=spec_part(base, feature),
        dependents=[clip(f"{other.id} {other.name}: {other.test_case}", 700) for other in dependents[:5]],
        lessons=[f"{note.what}: {clip(note.text, 2500)}" for note in lessons[-3:]],
    )
    return [await project_overview(desk.shop, base, box), particular]


def _attempts(base: Snapshot, feature: Feature) -> list[str]:
    """The commits of earlier attempts, except those made on commits that a person has since removed."""
    commits = base.git("for-each-ref", "--format=%(objectname)", f"{ATTEMPTS}/{feature.id}/").split()
    return [commit for commit in commits if base.git.contains(base.commit, f"{commit}^")]


async def project_overview(shop: Workshop, base: Snapshot, box: Sandbox, *, author: bool = True) -> str:
    """What is the same for every session, and so comes first."""
    whole = len(base.spec.text) <= WHOLE_SPEC
    return prompt(
        "overview",
        author=author,
        root=box.root,
        toolchain=await shop.gate.sandboxes.toolchain(),
        checks=checks_of(base),
        layout=base.layout,
        map=clip(base.text(MAP).strip(), 10_000),
        spec=base.spec.text.strip()
        if whole
        else clip(base.spec.context(f.spec for f in base.features.values()), WHOLE_SPEC),
        whole=whole,
        shared=_shared(base),
        skills=_skills(base),
    )


@lru_cache(maxsize=1)
def _shared(project: Snapshot) -> dict[str, str]:
    """The conventions and fixtures that nearly every session would fetch: the smallest, while they fit."""
    is_shared, files = _sharing(checks_of(project).model_dump_json()), project.files
    wanted = [path for path in filter(is_shared, files) if files[path].mode.startswith("100")]
    ids = "".join(f"{project.files[path].id}\n" for path in wanted).encode()
    sizes = project.git("cat-file", "--batch-check=%(objectsize)", input=ids).split() if wanted else []
    room, fitting = SHARED_BYTES, []
    for size, path in sorted(zip(map(int, sizes), wanted, strict=True)):
        if size and (room := room - size - len(path) - 25) >= 0:
            fitting.append(path)
    contents = project.git.blobs(project.files[path].id for path in sorted(fitting))
    texts = zip(sorted(fitting), (decode(content or b"").strip() for content in contents), strict=True)
    return {path: text for path, text in texts if "\0" not in text}


@lru_cache(maxsize=1)
def _sharing(settings: str) -> Callable[[str], bool]:
    """Whether a path is a convention or a fixture. It remembers, as one commit has most of the last one's."""
    checks = Checks.model_validate_json(settings)

    def is_shared(path: str) -> bool:
        common = path.startswith(CONVENTIONS) or (checks.is_test_side(path) and FIXTURE.search(path))
        return bool(common and not checks.runner_for(path))

    return cache(is_shared)


def _skills(project: Snapshot) -> list[str]:
    """A row for each. The more there are, the shorter the rows get."""
    paths = list(filter(SKILL.match, project.files))
    skills = read_skills(project, paths[:MOST_SKILLS])
    rows = [f"{skill.path}: {skill.description or f'(no description: {skill.flaw})'}" for skill in skills]
    if sum(map(len, rows)) > SKILLS_CHARACTERS:
        rows = [line(row, SKILLS_CHARACTERS // len(rows)) for row in rows]
    more = len(paths) - len(rows)
    return rows + [f"And {more} more: `grep -r ^description: ai/skills`"] * bool(more)


def spec_part(project: Snapshot, feature: Feature) -> str:
    """The feature's section, where the overview could not hold the whole spec."""
    return "" if len(project.spec.text) <= WHOLE_SPEC else clip(project.spec.under(feature.spec), WHOLE_SPEC)


def _gist(note: ProgressEntry, width: int) -> str:
    return line(f"{note.feature} {note.what}: {note.text or note.title}".removeprefix("- "), width)
