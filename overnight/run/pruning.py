"""Deleting old traces, summaries and attempts. What a saved job needs stays."""

import time
from collections.abc import Sequence
from contextlib import suppress

from coding_agent.job import Job
from repository.git import Git, as_lines
from repository.refs import ATTEMPTS

KEPT_DAYS = 30


def prune(git: Git, jobs: Sequence[Job]) -> None:
    limit = time.time() - KEPT_DAYS * 86400
    sessions = tuple(
        id for job in jobs for id in [job.session, *(job.work.figures.sessions if job.work else ())]
    )
    for path in (*git.state.glob("traces/*"), *git.state.glob("runs/*")):
        with suppress(OSError):
            if not path.name.startswith(sessions) and path.stat().st_mtime < limit:
                path.unlink()
    needed = tuple(f"{ATTEMPTS}/{job.feature.id}/" for job in jobs)
    rows = git("for-each-ref", "--format=%(refname) %(committerdate:unix)", ATTEMPTS).splitlines()
    dated = (row.partition(" ") for row in rows)
    if old := [ref for ref, _, at in dated if at and int(at) < limit and not ref.startswith(needed)]:
        git.attempt("update-ref", "--stdin", input=as_lines(f"delete {ref}" for ref in old))
