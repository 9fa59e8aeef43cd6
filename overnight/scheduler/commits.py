"""The commit that each end of a session becomes: a feature, a failed attempt or a question."""

import re
from collections.abc import Mapping, Sequence
from pathlib import PurePosixPath
from typing import Literal

from coding_agent.job import Job, Outcome, Work
from gate.passes import prove
from gate.withdrawal import PREFIX as RETIRE
from repository.change import Change, ChangeHeading, replacing, write_sections
from repository.features import Feature
from repository.git import TreeEntry
from repository.layout import CHANGES, FOLDERS, PLANS
from repository.progress import ProgressEntry, SessionStats
from repository.proofs import Check
from repository.snapshot import Snapshot
from repository.text import clip, few, plain


def feature_commit(
    tip: Snapshot,
    job: Job,
    outcome: Outcome,
    code: Mapping[str, TreeEntry | None],
    checks: Mapping[str, Check],
    subject: str,
) -> Change:
    """The code and its checks, together with the proof, the flag, the plan and the progress entry."""
    work, id = outcome.work, job.feature.id
    proved = prove(tip, work, checks, code)
    name = proved.feature.name
    passed = sum(len(check.tests) for check in proved.own_checks.values())
    tested = f"{passed} passed in {few(list(proved.own_checks))}" if proved.own_checks else "none of its own"
    title = subject.replace("{id}", id).replace("{name}", name)
    body = "\n\n".join([work.summary, *work.repairs]).strip() or "Its checks pass again."
    # A feature that lands again adds to its change record.
    earlier = tip.text(f"{CHANGES}/{id}.md").strip() or f"# {id}: {name}"
    records = {f"{CHANGES}/{id}.md": plain(f"{earlier}\n\n{_change_record(work, body, code)}\n")}
    if work.plan or f"{PLANS}/{id}.md" not in tip.files:
        records[f"{PLANS}/{id}.md"] = plain(f"# {id}: {name}\n\n{work.plan}\n")
    return Change(
        f"{title} (repaired)" if id in tip.proofs else title,
        body,
        trailers=[
            ("Feature", id),
            *trailers(work.figures, outcome.model, _efforts(job), tested),
            *(("Amends", amended) for amended in proved.amends),
        ],
        notes=[
            ProgressEntry(feature=id, what="landed", title=name, text=clip(body, 1500), figures=work.figures)
        ],
        features=replacing(tip, proved.feature),
        files={**code, **records, **proved.proofs},
    )


def failed_attempt_commit(tip: Snapshot, job: Job, outcome: Outcome, most_attempts: int) -> Change:
    """It holds no code, only what the next attempt needs to know."""
    feature = tip.features[job.feature.id]
    feature = feature.but(attempts=feature.attempts + 1, approved=[])
    subject = f"Attempt {feature.attempts} at {feature.id} failed"
    if feature.attempts >= most_attempts:
        feature = feature.but(blocked=clip(outcome.reason, 600))
        subject += ", now blocked"
    return _commit_without_code(tip, job, outcome, feature, "failed", subject, outcome.reason)


def question_commit(tip: Snapshot, job: Job, outcome: Outcome, awaiting: Sequence[str]) -> Change:
    """It blocks the feature until a person answers, or approves what is `awaiting` that."""
    withdraws = outcome.work.withdraws
    awaiting = [*awaiting, *(f"{RETIRE}{id}" for id in withdraws if id in tip.features)]
    retired_meanwhile = withdraws and not awaiting
    feature = tip.features[job.feature.id].but(
        blocked=None if retired_meanwhile else outcome.question, awaiting=awaiting
    )
    text = f"{outcome.reason}\n\n{outcome.question}".strip()
    return _commit_without_code(tip, job, outcome, feature, "asked", f"Ask about {feature.id}", text)


def trailers(stats: SessionStats, model: str, effort: str, checks: str = "") -> list[tuple[str, str]]:
    rows = [("Session", session) for session in stats.sessions]
    rows += [("Model", model), ("Effort", effort)]
    if checks:
        rows.append(("Checks", checks))
    return [*rows, ("Cost-USD", f"{stats.cost_usd:.4f}")]


def used_ids(tip: Snapshot) -> list[str]:
    """The ids that a new feature may not have: those on the list, and those that only the records know."""
    filed = (PurePosixPath(path).name.partition(".")[0] for path in tip.git.listing(tip.commit, *FOLDERS))
    in_progress_file = re.findall(r"(?m)^\d{4}-\S+Z (\S+) ", tip.text(tip.layout.progress))
    return list(dict.fromkeys([*tip.features, *filed, *in_progress_file]))


def _commit_without_code(
    tip: Snapshot,
    job: Job,
    outcome: Outcome,
    feature: Feature,
    what: Literal["asked", "failed"],
    subject: str,
    text: str,
) -> Change:
    work = outcome.work
    if tip.git.changes(work.base, work.candidate):
        text += f"\n\nIts work is kept in the clone that ran it: git show {work.candidate[:12]}"
    return Change(
        f"{subject}: {feature.name}",
        text,
        trailers=[("Attempted", feature.id), *trailers(work.figures, outcome.model, _efforts(job))],
        notes=[
            ProgressEntry(feature=feature.id, what=what, title=feature.name, text=text, figures=work.figures)
        ],
        features=replacing(tip, feature),
    )


def _change_record(work: Work, body: str, code: Mapping[str, TreeEntry | None]) -> str:
    files = (f"- {path}" if entry else f"- {path} (deleted)" for path, entry in code.items())
    return write_sections(
        {
            ChangeHeading.CHANGED: body,
            ChangeHeading.FILES: "\n".join(files),
            ChangeHeading.AMENDED: "\n".join(f"- {path}: {why}" for path, why in work.amendments.items()),
            ChangeHeading.REJECTED: "\n\n".join(work.rejections),
            ChangeHeading.REVIEW: work.approval or "",
        }
    )


def _efforts(job: Job) -> str:
    return f"{job.effort.plan}/{job.effort.execute}/{job.effort.verify}"
