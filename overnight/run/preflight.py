"""What is looked at before a run spends anything."""

from collections.abc import Iterator
from importlib.util import find_spec

from gate.project import Project
from gate.text import few
from overnight.branch_problems import deleted_branch
from overnight.home import Home
from overnight.run.aftermath import NO_APPRISE
from overnight.run.dispatch import Scope
from overnight.steer.spec_source import spec_changed
from sandbox.errors import BadInput


def checked(scope: Scope, tip: Project) -> Scope:
    """The scope with its ids as the list spells them, if a run can work on it."""
    if not tip.checks.runners:
        raise BadInput("overnight.toml has no [[checks.runners]], so nothing could be proved. Commit one.")
    if scope.features is None:
        return scope
    features = [tip.feature(id) for id in scope.features]
    for feature in features:
        if waiting := [id for id in feature.depends_on if id not in tip.passing]:
            raise BadInput(f"{feature.id} depends on {few(waiting)}, which must pass first.")
    return Scope(scope.sessions, tuple(feature.id for feature in features))


def warnings(home: Home) -> Iterator[str]:
    yield from deleted_branch(home)
    if spec_changed(home):
        yield "The spec has changed since the last plan. `overnight replan` brings the list up to date."
    if warning := home.uncommitted(home.tip().layout.features):
        yield warning
    if home.settings.notify and not find_spec("apprise"):
        yield NO_APPRISE
