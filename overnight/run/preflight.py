"""What is looked at before a run spends anything."""

from collections.abc import Iterator
from importlib.util import find_spec

from gate.checks import checks_of
from overnight.branch_problems import deleted_branch
from overnight.run.notify import NO_APPRISE
from overnight.scheduler.scheduler import Scope
from overnight.spec_source import spec_changed
from overnight.workspace import Workspace
from repository.errors import BadInput
from repository.snapshot import Snapshot
from repository.text import few


def checked(scope: Scope, tip: Snapshot) -> Scope:
    """The scope with its ids as the list spells them, if a run can work on it."""
    if not checks_of(tip).runners:
        raise BadInput("overnight.toml has no [[checks.runners]], so nothing could be proved. Commit one.")
    if scope.features is None:
        return scope
    features = [tip.feature(id) for id in scope.features]
    for feature in features:
        if waiting := [id for id in feature.depends_on if id not in tip.passing]:
            raise BadInput(f"{feature.id} depends on {few(waiting)}, which must pass first.")
    return Scope(scope.sessions, tuple(feature.id for feature in features))


def warnings(workspace: Workspace) -> Iterator[str]:
    yield from deleted_branch(workspace)
    if spec_changed(workspace):
        yield "The spec has changed since the last plan. `overnight replan` brings the list up to date."
    if warning := workspace.uncommitted(workspace.tip().layout.features):
        yield warning
    if workspace.settings.notify and not find_spec("apprise"):
        yield NO_APPRISE
