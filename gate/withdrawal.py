"""A feature that withdraws an earlier one, which only a person may retire."""

from collections.abc import Sequence

from gate.submission import SubmissionDiff
from repository.features import Feature
from repository.text import few

PREFIX = "retire:"
"""In a feature's `awaiting`, it comes before the id of a feature that has to be retired first."""


def awaited(feature: Feature) -> list[str]:
    """The features whose retirement this one waits for."""
    return [each.removeprefix(PREFIX) for each in feature.awaiting if each.startswith(PREFIX)]


def drop_command(ids: Sequence[str]) -> str:
    return " && ".join(f"overnight drop {id}" for id in ids)


def advice(diff: SubmissionDiff, ids: Sequence[str]) -> str:
    return (
        f"As amended, the check of {few(list(ids))} no longer tests its feature. If the point of {diff.id} "
        "is that this behaviour is gone, leave the check as it is and end your turn: the user is then "
        "asked to retire the feature. Otherwise mend or restore the check."
    )


def question(diff: SubmissionDiff, ids: Sequence[str]) -> str:
    base = diff.base
    names = few([f"{id} ({base.features[id].name})" for id in ids])
    reasons = dict.fromkeys(
        why for path, why in diff.submission.amendments.items() if base.owners.get(path) in ids
    )
    return (
        f"{diff.id} withdraws {names}, so they can't both pass. Retire {few(list(ids))}? If so, type "
        f"`{drop_command(ids)}`, and the next run builds {diff.id}. If not, say what to do instead: "
        f'`overnight answer {diff.id} "..."`.\nThe agent\'s reason: {" ".join(reasons)}'
    )
