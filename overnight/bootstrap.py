"""`overnight init`: a repository around the Initializer's work. Until that succeeds, nothing changes."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from coding_agent.job import figures, new_session
from coding_agent.workshop import Workshop
from gate.features import Feature, FeatureList
from gate.land import Branch
from gate.layout import SETTINGS, Layout
from gate.progress import Note
from gate.project import Project
from gate.records import Change
from gate.refs import tip_of
from gate.spec import MOST_MB, read_spec
from gate.text import clip
from harness.budget import Purse
from initializer.initialize import Failure, Scaffold, initialize
from overnight.commits import trailers
from overnight.equipment import banner, only_run, open_workshop
from overnight.home import WORK_BRANCH, checked_out_settings, remembered_branch
from overnight.live import Live
from overnight.settings import Settings, load
from sandbox.disk import save
from sandbox.errors import BadInput
from sandbox.git import Entry, Git, decode


@dataclass(frozen=True)
class Start:
    """Where the first commit goes."""

    branch: str
    parent: str | None
    base: str | None
    existing: bool


def spec_from(given: str, folder: Path) -> tuple[str, Path | None]:
    """The spec's text, and its file unless it was given as a sentence."""
    for path in (Path(given), folder / given) if given.strip() else ():
        if os.path.isdir(path):
            raise BadInput(f"{given} is a folder. The spec is one file, or a sentence.")
        if os.path.exists(path):
            with path.open("rb") as file:
                return read_spec(file.read(MOST_MB * 1_000_000 + 1), given), path.resolve()
    if given.strip() and (given.lower().endswith((".md", ".txt")) or (given.isascii() and " " not in given)):
        raise BadInput(f"There is no spec file {given}. Give a file, or a sentence in quotes.")
    return read_spec(os.fsencode(given), "the sentence"), None


async def bootstrap(
    folder: Path,
    spec: str,
    spec_file: Path | None,
    imported: Sequence[Feature],
    flags: Mapping[str, Any],
    live: Live,
) -> Project | Failure:
    with _repository(folder) as git:
        settings = load(checked_out_settings(git), flags)
        start = _start(git, settings, spec_file)
        with only_run(git):
            async with open_workshop(git, settings, Purse(settings.budget.run_usd), live.event) as shop:
                shop.models.warm()
                live.say(banner(shop))
                return await _initialize(shop, settings, start, _seed(git, start, spec, spec_file), imported)


@contextmanager
def _repository(folder: Path) -> Iterator[Git]:
    """The folder's repository. If it has to be made, it is removed again unless it has got a commit."""
    git = Git.find(folder) if folder.exists() else None
    # A folder in which the enclosing repository tracks nothing is a project of its own.
    if git and (git.root == folder.resolve() or git("ls-files", "--", str(folder.resolve()))):
        yield git
        return
    made = next((path for path in reversed([folder, *folder.parents]) if not path.exists()), folder / ".git")
    folder.mkdir(parents=True, exist_ok=True)
    git = Git(folder.resolve(), folder.resolve() / ".git")
    try:
        git("init", "--quiet", "--initial-branch", git.ask("config", "init.defaultBranch") or "main")
        yield git
    finally:
        if not git("for-each-ref", "--count=1", "refs/heads"):
            shutil.rmtree(made)


def _start(git: Git, settings: Settings, spec_file: Path | None) -> Start:
    head, current = git.resolve("HEAD"), git.ask("symbolic-ref", "--quiet", "--short", "HEAD")
    named = {settings.branch, remembered_branch(git), WORK_BRANCH} - {None}
    for commit in (head, *(tip_of(git, str(name)) for name in named)):
        if commit and Project(git, commit).initialised:
            raise BadInput(
                "This repository is initialised already. After changing the spec, run `overnight replan`."
            )
    ours = (spec_file, git.root / SETTINGS)
    existing = bool(head) and (not current or any(git.root / path not in ours for path in git.files(head)))
    branch = (settings.branch or WORK_BRANCH) if existing else str(current)
    if branch != current and tip_of(git, branch):
        raise BadInput(f"The branch {branch} exists already. Name another in OVERNIGHT_BRANCH.")
    return Start(branch, head, settings.base or (current if branch != current else None), existing)


def _seed(git: Git, start: Start, spec: str, spec_file: Path | None) -> Project:
    """The repository with the spec, and with Overnight's names claimed where the usual ones are taken."""
    parent = start.parent or git.commit(git("mktree"), [], "Nothing yet")
    usual = vars(Layout()).values()
    taken = {path for path in usual if path in git.files(parent) or os.path.lexists(git.root / path)}
    layout = Layout.beside(taken - {Layout.spec} if spec_file == git.root / Layout.spec else taken)
    files = {path: "" for path in vars(layout).values() if path not in usual} | {layout.spec: spec}
    return Project(git, git.commit(git.edit(parent, files), [parent], "Add the spec"))


async def _initialize(
    shop: Workshop, settings: Settings, start: Start, seed: Project, imported: Sequence[Feature]
) -> Project | Failure:
    git, session, effort = shop.git, new_session(), settings.effort.plan
    crew = shop.crew(session, "", settings.budget.session)
    crew.trace.add("start", text="Initialize", model=shop.models.default)
    made = await initialize(shop.gate, crew, effort, seed, existing=start.existing, imported=imported)
    crew.trace.add("end", result="failed" if isinstance(made, Failure) else "planned")
    if isinstance(made, Failure):
        return made
    layout, spent = seed.layout, figures(session, crew.meter.spend)
    listed = FeatureList(
        project=git.root.name, planned_spec=seed.files[layout.spec].id, features=made.features
    )
    title = f"Initialize {listed.project} with {len(made.features)} feature{'s' * (len(made.features) != 1)}"
    summary = clip(made.summary, 4000)
    files: dict[str, Entry | str] = {
        layout.features: listed.text(),
        SETTINGS: git.store(_settings_text(git, start, made).encode()),
    }
    change = Change(
        title,
        summary,
        trailers(spent, shop.models.default, effort),
        [Note(what="planned", title=title, text=summary, figures=spent)],
        files=files,
    )
    branch = Branch(git, start.branch, shop.gate.secrets)
    first = branch.commit(Project(git, made.commit), change, parents=[start.parent] if start.parent else [])
    branch.found(start.parent, first)
    save(git.state / "branch", start.branch)
    return first


def _settings_text(git: Git, start: Start, made: Scaffold) -> str:
    """The user's own file, if they wrote one first, with what `init` has settled."""
    document = tomlkit.parse(decode(checked_out_settings(git) or b""))
    document["branch"] = start.branch
    if start.base:
        document["base"] = start.base
    document["checks"] = made.checks.model_dump(exclude_defaults=True)
    return tomlkit.dumps(document)
