"""What a session's outcome becomes in git: a feature's commit, or a lesson."""

from collections.abc import Mapping, Sequence

from coding_agent.job import Job, Outcome, Work
from gate.layout import CHANGES, PLANS
from gate.progress import Figures, Note
from gate.project import Project
from gate.proofs import Amendment, Check, Proof, proof_path
from gate.records import Change, proof_files, replacing
from gate.text import clip, few, plain
from gate.withdrawal import PREFIX
from overnight.queue.change_record import Heading, write_sections
from sandbox.git import Entry


def trailers(figures: Figures, model: str, effort: str, checks: str = "") -> list[tuple[str, str]]:
    return [
        *(("Session", session) for session in figures.sessions),
        ("Model", model),
        ("Effort", effort),
        *([("Checks", checks)] if checks else []),
        ("Cost-USD", f"{figures.cost_usd:.4f}"),
    ]


def landing(
    project: Project,
    job: Job,
    outcome: Outcome,
    code: Mapping[str, Entry | None],
    checks: Mapping[str, Check],
    subject: str,
) -> Change:
    """Code, check, proof, flag, plan and progress entry together."""
    work, id = outcome.work, job.feature.id
    feature = project.features[id].but(passes=True, blocked=None, awaiting=[], approved=[])
    checks = {**checks, **_affected(project, work, checks)}
    owners = {path: project.owners.get(path, id) for path in checks}
    own = [path for path in checks if owners[path] == id]
    count = sum(len(checks[path].tests) for path in own)
    tested = f"{count} passed in {few(own)}" if own else "none of its own"
    amended = {
        path: reason
        for path, reason in work.amendments.items()
        if path in code and path not in checks and path not in work.affected
    }
    amends = [("Amends", other) for other in dict.fromkeys([*owners.values(), *amended]) if other != id]
    proofs = proof_files(project, feature, checks)
    proof = Proof.model_validate_json(proofs[proof_path(id)])
    proof.amended = (project.stored_proofs[id].amended if id in project.stored_proofs else {}) | amended
    body = "\n\n".join([work.summary, *work.repairs]).strip() or "Its checks pass again."
    title = subject.replace("{id}", id).replace("{name}", feature.name)
    # A feature that lands again keeps its story.
    earlier = project.text(f"{CHANGES}/{id}.md").strip() or f"# {id}: {feature.name}"
    words = {f"{CHANGES}/{id}.md": plain(f"{earlier}\n\n{_record(work, body, code)}\n")}
    if work.plan or f"{PLANS}/{id}.md" not in project.files:
        words[f"{PLANS}/{id}.md"] = plain(f"# {id}: {feature.name}\n\n{work.plan}\n")
    return Change(
        f"{title} (repaired)" if id in project.proofs else title,
        body,
        [("Feature", id), *trailers(work.figures, outcome.model, _efforts(job), tested), *amends],
        [Note(feature=id, what="landed", title=feature.name, text=clip(body, 1500), figures=work.figures)],
        replacing(project, feature),
        {**code, **words, **proofs, proof_path(id): proof.text()},
    )


def _affected(project: Project, work: Work, checks: Mapping[str, Check]) -> dict[str, Check]:
    """The earlier checks whose snapshots or fixtures were amended, each with that amendment."""
    found: dict[str, Check] = {}
    for file, paths in work.affected.items():
        amendment = Amendment(by=work.feature.id, reason=work.amendments[file], file=file)
        for path in paths:
            if path in project.owners:
                check = (
                    found.get(path) or checks.get(path) or project.proofs[project.owners[path]].checks[path]
                )
                found[path] = check.model_copy(update={"amendments": [*check.amendments, amendment]})
    return found


def _record(work: Work, body: str, code: Mapping[str, Entry | None]) -> str:
    parts = {
        Heading.CHANGED: body,
        Heading.FILES: "\n".join(f"- {path}{'' if entry else ' (deleted)'}" for path, entry in code.items()),
        Heading.AMENDED: "\n".join(f"- {path}: {reason}" for path, reason in work.amendments.items()),
        Heading.REJECTED: "\n\n".join(work.rejections),
        Heading.REVIEW: work.approval or "",
    }
    return write_sections(parts)


def lesson(
    project: Project, job: Job, outcome: Outcome, attempts: int, awaiting: Sequence[str] = ()
) -> Change:
    """Only what the next attempt, or a person, needs to know. A question costs no attempt."""
    feature, work = project.features[job.feature.id], outcome.work
    if outcome.question:
        retire = [f"{PREFIX}{id}" for id in work.withdraws if id in project.features]
        feature = feature.but(blocked=outcome.question, awaiting=[*awaiting, *retire])
        if work.withdraws and not feature.awaiting:
            feature = feature.but(blocked=None)  # The person has retired them meanwhile.
        subject, text = f"Ask about {feature.id}", f"{outcome.reason}\n\n{outcome.question}".strip()
    else:
        tried = feature.attempts + 1
        blocked = clip(outcome.reason, 600) if tried >= attempts else feature.blocked
        feature = feature.but(attempts=tried, blocked=blocked, approved=[])
        subject = f"Attempt {tried} at {feature.id} failed{', now blocked' if tried >= attempts else ''}"
        text = outcome.reason
    if project.git.changes(work.base, work.candidate):
        text += f"\n\nIts work is kept in the clone that ran it: git show {work.candidate[:12]}"
    what = "asked" if outcome.question else "failed"
    return Change(
        f"{subject}: {feature.name}",
        text,
        [("Attempted", feature.id), *trailers(work.figures, outcome.model, _efforts(job))],
        [Note(feature=feature.id, what=what, title=feature.name, text=text, figures=work.figures)],
        replacing(project, feature),
    )


def _efforts(job: Job) -> str:
    return f"{job.effort.plan}/{job.effort.execute}/{job.effort.verify}"
