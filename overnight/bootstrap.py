"""`overnight init`: a repository around the Initializer's work. Until that succeeds, nothing changes."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from coding_agent.job import session_stats
from gate.gate import Gate
from harness.agent_factory import AgentFactory
from harness.budget import RunBudget
from initializer.draft import Draft
from initializer.initialize import Scaffold, initialize
from initializer.rounds import PlanningFailure
from overnight.format import counted
from overnight.locks import only_run
from overnight.new_repository import open_repository
from overnight.reports.live import Live, warn
from overnight.scheduler.commits import trailers
from overnight.settings import Settings, load
from overnight.spec_source import read_spec_file, refuse_secrets, remember
from overnight.wiring import banner, known_secrets, open_gate_and_agents, start_session
from overnight.workspace import WORK_BRANCH, checked_out_settings, remembered_branch
from repository.branch import Branch
from repository.change import Change
from repository.disk import save
from repository.errors import BadInput
from repository.features import Feature, FeatureList
from repository.git import Git, TreeEntry, decode
from repository.layout import SETTINGS, Layout
from repository.merge_base_branch import base_commit
from repository.progress import ProgressEntry
from repository.refs import checked_out, tip_of
from repository.snapshot import Snapshot
from repository.spec import read_spec
from repository.text import clip, few
from repository.threads import in_thread

CODE = {".py", ".js", ".jsx", ".ts", ".tsx", ".go", ".rs", ".java", ".kt", ".rb", ".php", ".c", ".cpp", ".cs"}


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
            return read_spec_file(path), path.resolve()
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
    *,
    parent: RunBudget | None = None,
    imported_from: Path | None = None,
) -> Snapshot | PlanningFailure:
    with ExitStack() as stack:
        git = await in_thread(stack.enter_context, open_repository(folder))
        settings = load(checked_out_settings(git), flags)
        start = await in_thread(_start, git, settings, spec_file)
        secrets = await in_thread(known_secrets, git, settings)
        live.redact = secrets.redact
        if imported:
            listed = "\n".join(feature.model_dump_json() for feature in imported)
            refuse_secrets(secrets, listed, imported_from)
        refuse_secrets(secrets, spec, spec_file)
        if not await in_thread(git.resolve, f"HEAD:{SETTINGS}"):
            secrets.refuse(SETTINGS, decode(checked_out_settings(git) or b""))
        with only_run(git.state):
            run_budget = RunBudget(settings.budget.run_usd, parent=parent)
            async with open_gate_and_agents(git, settings, run_budget, live.event) as (gate, agents):
                live.say(banner(settings, gate, agents))
                seed = await in_thread(_seed, git, start, spec, spec_file)
                made = await _initialize(gate, agents, settings, start, seed, imported)
                if spec_file and isinstance(made, Snapshot):
                    await in_thread(remember, git, spec_file, spec)
                return made


def _start(git: Git, settings: Settings, spec_file: Path | None) -> Start:
    head, current = git.resolve("HEAD"), checked_out(git)
    named = {settings.branch, remembered_branch(git), WORK_BRANCH} - {None}
    for commit in (head, *(tip_of(git, str(name)) for name in named)):
        if commit and Snapshot(git, commit).initialised:
            raise BadInput(
                "This repository is initialised already. After changing the spec, run `overnight replan`."
            )
    ours = (spec_file, git.root / SETTINGS)
    existing = bool(head) and (not current or any(git.root / path not in ours for path in git.files(head)))
    if not existing and (code := _uncommitted_code(git)):
        raise BadInput(
            f"Overnight sees only what is committed, and {few(code, 3)} in {git.root} is not. "
            "Commit your code first, or name an empty folder with -C."
        )
    branch = (settings.branch or WORK_BRANCH) if existing else str(current)
    if git.ask("check-ref-format", f"refs/heads/{branch}") is None:
        raise BadInput(f"{branch} can't be the name of a branch. Mend the setting `branch`.")
    if branch == current:
        return Start(branch, head, settings.base, existing)
    # A branch `overnight` takes the place of the folder that `overnight/work` would be in.
    names = git("for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads").split("\n")
    clash = [name for name in names if f"{name}/".startswith(f"{branch}/") or branch.startswith(f"{name}/")]
    if clash or tip_of(git, branch):
        raise BadInput(f"The branch {few(clash) or branch} exists already. Name another in OVERNIGHT_BRANCH.")
    if not settings.base:
        return Start(branch, head, current, existing)
    if not (parent := base_commit(git, settings.base)):
        raise BadInput(f"There is no branch {settings.base}. Mend the setting `base`.")
    return Start(branch, parent, settings.base, existing)


def _uncommitted_code(git: Git) -> list[str]:
    """At the top, or one folder down. A new project would be written over it."""
    paths = (path for pattern in ("[!.]*", "[!.]*/*") for path in git.root.glob(pattern))
    code = sorted(str(path.relative_to(git.root)) for path in paths if path.suffix in CODE)[:200]
    ignored = git.ask("check-ignore", "--", *code) if code else None
    return [path for path in code if path not in (ignored or "").split("\n")]


def _seed(git: Git, start: Start, spec: str, spec_file: Path | None) -> Snapshot:
    """The repository with the spec, and with Overnight's names claimed where the usual ones are taken."""
    parent = start.parent or git.empty_commit()
    usual = vars(Layout()).values()
    # A folder takes a name too, and so does a file in another letter case.
    tracked = {place.lower() for place in git("ls-tree", "--name-only", parent, ".", "ai/").split("\n")}
    taken = {path for path in usual if path in tracked or os.path.lexists(git.root / path)}
    if "ai" in git.files(parent):
        raise BadInput("Overnight keeps its records in the folder ai/, and `ai` is something else here.")
    layout = Layout.beside(taken - {Layout.spec} if spec_file == git.root / Layout.spec else taken)
    files = {path: "" for path in vars(layout).values() if path not in usual} | {layout.spec: spec}
    return Snapshot(git, git.commit(git.edit(parent, files), [parent], "Add the spec")).preload()


async def _initialize(
    gate: Gate,
    factory: AgentFactory,
    settings: Settings,
    start: Start,
    seed: Snapshot,
    imported: Sequence[Feature],
) -> Snapshot | PlanningFailure:
    git, effort = gate.git, settings.effort.plan
    agents = start_session(factory, "Initialize", settings.budget.session)
    draft = Draft(seed.spec, imported, settings.checks)
    made = await initialize(gate, agents, effort, seed, draft, existing=start.existing)
    agents.trace.add("end", result="failed" if isinstance(made, PlanningFailure) else "planned")
    if isinstance(made, PlanningFailure):
        return made
    layout, spent = seed.layout, session_stats(agents.trace.session, agents.budget.spend)
    listed = FeatureList(project=git.root.name, features=made.features)
    listed = listed.planned_from(seed.files[layout.spec].id, seed.spec)
    title = f"Initialize {listed.project} with {counted(len(made.features), 'feature')}"
    summary = clip(made.summary, 4000)
    files: dict[str, TreeEntry | str] = {
        layout.features: listed.text(),
        SETTINGS: await in_thread(lambda: git.store(_settings_text(git, start, made).encode())),
    }
    change = Change(
        title,
        summary,
        trailers(spent, factory.model_name(), effort),
        [ProgressEntry(what="planned", title=title, text=summary, figures=spent)],
        files=files,
    )
    branch = Branch(git, start.branch, gate.secrets)
    parents = [start.parent] if start.parent else []
    first = await in_thread(branch.commit, Snapshot(git, made.commit), change, parents=parents)
    if left := await in_thread(branch.create_initial, start.parent, first):
        warn(
            f"Your own {few(left)} stayed in place, so Overnight's files there are committed but not checked "
            "out. To get them, move yours away and run `git restore` on those paths."
        )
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
