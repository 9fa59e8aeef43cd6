"""The only place that sets `passes`, and the proofs that go with it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from gate.submission import Submission
from repository.features import Feature
from repository.proofs import Amendment, Check, Proof, proof_path
from repository.snapshot import Snapshot


@dataclass(frozen=True)
class Proved:
    """What a feature's commit has to record."""

    feature: Feature
    """The feature with `passes` set."""
    proofs: dict[str, str]
    """By path, the text of its proof and of the earlier proofs that it amended."""
    own_checks: dict[str, Check]
    amends: list[str]
    """The ids of the features, and the paths of the person's tests, that it amended."""


def passing(feature: Feature) -> Feature:
    """The feature with `passes` set. Call it only when the gate has just seen the feature's checks pass."""
    return feature.but(passes=True, blocked=None, awaiting=[], approved=[])


def prove(
    tip: Snapshot, submission: Submission, checks: Mapping[str, Check], changed: Collection[str]
) -> Proved:
    """Record a green result. `checks` is what the gate saw of the submission's checks."""
    feature = passing(tip.features[submission.feature.id])
    checks = {**checks, **_with_amended_data(tip, submission, checks)}
    earlier = tip.stored_proofs.get(feature.id)
    amended = {
        path: reason
        for path, reason in submission.amendments.items()
        if path in changed and path not in checks and path not in submission.affected
    }
    own = Proof(feature=feature.id, test_case=feature.fingerprint, checks={})
    own.amended = (earlier.amended if earlier else {}) | amended
    proofs = {feature.id: own}
    for path, check in checks.items():
        owner = tip.owners.get(path, feature.id)
        if owner not in proofs:
            proofs[owner] = tip.proofs[owner].model_copy(deep=True)
        proofs[owner].checks[path] = check
    return Proved(
        feature,
        proofs={proof_path(id): proof.text() for id, proof in proofs.items()},
        own_checks=own.checks,
        amends=[*(id for id in proofs if id != feature.id), *amended],
    )


def _with_amended_data(
    tip: Snapshot, submission: Submission, checks: Mapping[str, Check]
) -> dict[str, Check]:
    """The earlier checks whose snapshots or fixtures were amended, each with that amendment."""
    found: dict[str, Check] = {}
    for file, paths in submission.affected.items():
        amendment = Amendment(by=submission.feature.id, reason=submission.amendments[file], file=file)
        for path in paths:
            if path in tip.owners:
                check = found.get(path) or checks.get(path) or tip.proofs[tip.owners[path]].checks[path]
                found[path] = check.model_copy(update={"amendments": [*check.amendments, amendment]})
    return found
