"""The first message of a conversation, which saves the agent from looking around. Its size is bounded."""

import re

from gate.checks import checks_of
from harness.templates import prompts_beside
from repository.features import Feature
from repository.file_map import file_map
from repository.git import decode
from repository.layout import MAP
from repository.progress import ProgressEntry, read_progress
from repository.refs import ATTEMPTS
from repository.skills import SKILL, read_skills
from repository.snapshot import Snapshot
from repository.text import clip, line
from repository.threads import in_thread
from sandbox.pool import SandboxPool
from sandbox.protocol import Sandbox

prompt = prompts_beside(__file__)

WHOLE_SPEC_CHARACTERS = 8000
"""A spec up to this size is shown whole, in the part of the briefing that all sessions share."""
RECENT_PROGRESS_CHARACTERS = 12_000
SHARED_FILES_BYTES = 6000
CONVENTIONS = ("ai/conventions/", "docs/architecture/")
FIXTURE = re.compile(
    r"^(?!.*(/(data|testdata|fixtures)/|/test_|[._](test|spec)\.)).*\.(py|[cm]?[jt]sx?|go|rs|rb|sh)$"
)
"""Among the tests' files, this matches code that is neither a test nor test data."""
MOST_SKILLS, SKILLS_CHARACTERS = 50, 10_000


async def project_overview(
    sandboxes: SandboxPool, base: Snapshot, sandbox: Sandbox, *, author: bool = True
) -> str:
    """The part that is the same for every session. It comes first, so that the provider can cache it."""
    spec, is_whole = base.spec, len(base.spec.text) <= WHOLE_SPEC_CHARACTERS
    if is_whole:
        shown = spec.text.strip()
    else:
        shown = clip(spec.context(feature.spec for feature in base.features.values()), WHOLE_SPEC_CHARACTERS)
    return prompt(
        "overview",
        author=author,
        root=sandbox.root,
        toolchain=await sandboxes.toolchain(),
        checks=checks_of(base),
        layout=base.layout,
        map=clip(base.text(MAP).strip(), 10_000),
        spec=shown,
        whole=is_whole,
        shared=await in_thread(_shared_files, base),
        skills=_skills(base),
    )


async def feature_briefing(
    sandboxes: SandboxPool, base: Snapshot, feature: Feature, service_failure: str
) -> str:
    """The part that is particular to one feature: its test case, its past and the state of the project."""
    progress = base.text(base.layout.progress)
    lessons = [e for e in read_progress(progress, feature.id) if e.what in ("failed", "asked", "reopened")]
    if lessons:  # They name the commits of earlier attempts, which the agent may want to read.
        await sandboxes.show(await in_thread(_attempts, base, feature))
    recent = [e for e in read_progress(progress[-RECENT_PROGRESS_CHARACTERS:]) if e.feature != feature.id]
    dependents = [other for other in base.features.values() if feature.id in other.depends_on]
    log = await in_thread(base.git, "log", "-5", "--format=%h %s", base.commit)
    return prompt(
        "briefing",
        files=file_map(path for path in base.files if not base.layout.is_protected(path)),
        commits=[line(row, 90) for row in log.split("\n")],
        recent=[_in_one_line(entry) for entry in recent[-3:]],
        unserved=service_failure,
        passing=len(base.passing),
        total=len(base.features),
        feature=feature.but(test_case=clip(feature.test_case, 8000), notes=clip(feature.notes, 6000)),
        spec=spec_section(base, feature),
        dependents=[clip(f"{other.id} {other.name}: {other.test_case}", 700) for other in dependents[:5]],
        lessons=[f"{entry.what}: {clip(entry.text, 2500)}" for entry in lessons[-3:]],
    )


def spec_section(base: Snapshot, feature: Feature) -> str:
    """The feature's section of the spec, or nothing if the overview holds the whole spec."""
    if len(base.spec.text) <= WHOLE_SPEC_CHARACTERS:
        return ""
    return clip(base.spec.under(feature.spec), WHOLE_SPEC_CHARACTERS)


def _attempts(base: Snapshot, feature: Feature) -> list[str]:
    """The commits of earlier attempts, except those made on commits that a person has since removed."""
    commits = base.git.refs(f"{ATTEMPTS}/{feature.id}/").values()
    return [commit for commit in commits if base.git.contains(base.commit, f"{commit}^")]


def _shared_files(base: Snapshot) -> dict[str, str]:
    """The conventions and fixtures that nearly every session would read: the smallest, while they fit."""
    checks, files = checks_of(base), base.files

    def is_shared(path: str) -> bool:
        is_fixture = FIXTURE.search(path) and checks.is_test_side(path)
        return (
            bool(path.startswith(CONVENTIONS) or is_fixture)
            and files[path].is_file
            and not checks.runner_for(path)
        )

    wanted = list(filter(is_shared, files))
    sizes = base.git.sizes([files[path].id for path in wanted])
    room, fitting = SHARED_FILES_BYTES, []
    for size, path in sorted((sizes.get(files[path].id, 0), path) for path in wanted):
        if size:
            room -= size + len(path) + len('<file path="">\n\n</file>\n\n')
            if room >= 0:
                fitting.append(path)
    fitting.sort()
    texts = (decode(content or b"").strip() for content in base.git.blobs(files[path].id for path in fitting))
    return {path: text for path, text in zip(fitting, texts, strict=True) if "\0" not in text}


def _skills(base: Snapshot) -> list[str]:
    """A row for each skill. The more there are, the shorter the rows get."""
    paths = list(filter(SKILL.match, base.files))
    skills = read_skills(base, paths[:MOST_SKILLS])
    rows = [f"{skill.path}: {skill.description or f'(no description: {skill.flaw})'}" for skill in skills]
    if sum(map(len, rows)) > SKILLS_CHARACTERS:
        rows = [line(row, SKILLS_CHARACTERS // len(rows)) for row in rows]
    if len(paths) > len(rows):
        rows.append(f"And {len(paths) - len(rows)} more: `grep -r ^description: ai/skills`")
    return rows


def _in_one_line(entry: ProgressEntry) -> str:
    return line(f"{entry.feature} {entry.what}: {entry.text or entry.title}".removeprefix("- "), 300)
