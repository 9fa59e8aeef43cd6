"""What a session's outcome becomes in git: a feature's commit, or a lesson."""

from collections.abc import Mapping, Sequence

from coding_agent.job import Job, Outcome, Work
from gate.passes import prove
from gate.withdrawal import PREFIX
from repository.change import Change, replacing
from repository.change_record import ChangeHeading, write_sections
from repository.git import TreeEntry
from repository.layout import CHANGES, PLANS
from repository.progress import ProgressEntry, SessionStats
from repository.proofs import Check
from repository.snapshot import Snapshot
from repository.text import clip, few, plain


def trailers(figures: SessionStats, model: str, effort: str, checks: str = "") -> list[tuple[str, str]]:
    return [
        *(("Session", session) for session in figures.sessions),
        ("Model", model),
        ("Effort", effort),
        *([("Checks", checks)] if checks else []),
        ("Cost-USD", f"{figures.cost_usd:.4f}"),
    ]


def feature_commit(
    project: Snapshot,
    job: Job,
    outcome: Outcome,
    code: Mapping[str, TreeEntry | None],
    checks: Mapping[str, Check],
    subject: str,
) -> Change:
    """Code, check, proof, flag, plan and progress entry together."""
    work, id = outcome.work, job.feature.id
    proved = prove(project, work, checks, code)
    feature, own = proved.feature, proved.own_checks
    count = sum(len(check.tests) for check in own.values())
    tested = f"{count} passed in {few(list(own))}" if own else "none of its own"
    amends = [("Amends", other) for other in proved.amends]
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
        [
            ProgressEntry(
                feature=id, what="landed", title=feature.name, text=clip(body, 1500), figures=work.figures
            )
        ],
        replacing(project, feature),
        {**code, **words, **proved.proofs},
    )


def _record(work: Work, body: str, code: Mapping[str, TreeEntry | None]) -> str:
    parts = {
        ChangeHeading.CHANGED: body,
        ChangeHeading.FILES: "\n".join(
            f"- {path}{'' if entry else ' (deleted)'}" for path, entry in code.items()
        ),
        ChangeHeading.AMENDED: "\n".join(f"- {path}: {reason}" for path, reason in work.amendments.items()),
        ChangeHeading.REJECTED: "\n\n".join(work.rejections),
        ChangeHeading.REVIEW: work.approval or "",
    }
    return write_sections(parts)


def failed_attempt_commit(
    project: Snapshot, job: Job, outcome: Outcome, attempts: int, awaiting: Sequence[str] = ()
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
        [ProgressEntry(feature=feature.id, what=what, title=feature.name, text=text, figures=work.figures)],
        replacing(project, feature),
    )


def _efforts(job: Job) -> str:
    return f"{job.effort.plan}/{job.effort.execute}/{job.effort.verify}"
