"""A person's changes to the list. Each is one small commit, decided anew if a run moves the branch."""

import re
from collections.abc import Callable, Sequence

from gate.withdrawal import PREFIX, awaited
from overnight.scheduler.commits import used_ids
from repository.branch import Branch
from repository.change import Change, replacing
from repository.errors import BadInput
from repository.features import MOST_FEATURES, Feature, next_id, without
from repository.progress import ProgressEntry, read_progress
from repository.proofs import proof_path
from repository.snapshot import Snapshot
from repository.text import clip, few, line, plain

YES = re.compile(r"(?:(?:y|yes|yep|ok|okay|sure|approved?|lgtm|go ahead|please|thanks)\b[\s,.!]*)+", re.I)
NAME_WIDTH = 64


def record(branch: Branch, decide: Callable[[Snapshot], Change]) -> Change:
    """`Branch.record`, returning the change that was made."""
    made: list[Change] = []

    def noted(tip: Snapshot) -> Change:
        made.append(decide(tip))
        return made[-1]

    branch.record(noted)
    return made[-1]


def add(tip: Snapshot, sentence: str, *, chore: bool = False, after: Sequence[str] = ()) -> Change:
    sentence = _words(sentence, 'Say what to build, as in `overnight add "Totals show two decimals"`.')
    if len(tip.features) >= MOST_FEATURES:
        raise BadInput(f"{tip.layout.features} is at the limit of {MOST_FEATURES:,} features.")
    feature = Feature(
        id=next_id(used_ids(tip)),
        name=_name(sentence),
        test_case=sentence,
        depends_on=list(dict.fromkeys(tip.feature(id).id for id in after)),
        kind="chore" if chore else "feature",
    )
    for other in tip.features.values():
        # A chore, such as an upgrade, may rightly come round again.
        if other.fingerprint == feature.fingerprint and not (chore and other.id in tip.passing):
            raise BadInput(f"That is on the list already, as {other.id}.")
    return _change(tip, "Add", feature, f"A person added this {feature.kind}.")


def drop(tip: Snapshot, id: str) -> Change:
    """Its code and its checks stay, but the checks are no longer frozen or run."""
    feature = tip.feature(id)
    waiting = [other.id for other in tip.features.values() if feature.id in other.depends_on]
    words = ["A person dropped it."]
    if waiting:
        words.append(f"It is no longer a dependency of {few(waiting)}.")
    if proof := tip.stored_proofs.get(feature.id):
        words.append(f"Its code stays, and so does {few(list(proof.checks)) or 'all else'}, unfrozen.")
    change = _change(tip, "Drop", feature, " ".join(words))
    return _retiring(tip, change, [feature.id])


def _retiring(tip: Snapshot, change: Change, ids: Sequence[str]) -> Change:
    """The change, with these features off the list. One that waited only for that is no longer blocked."""
    change.features = [_freed(feature, ids) for feature in without(tip.features.values(), set(ids))]
    change.files = {proof_path(id): None for id in ids}
    return change


def _freed(feature: Feature, retired: Sequence[str]) -> Feature:
    if not set(awaited(feature)).intersection(retired):
        return feature
    awaiting = [f"{PREFIX}{id}" for id in awaited(feature) if id not in retired]
    return feature.but(awaiting=awaiting, blocked=feature.blocked if awaiting else None)


def retry(tip: Snapshot, id: str) -> Change:
    feature = _unfinished(tip, id)
    if not (feature.blocked or feature.attempts):
        raise BadInput(f"{feature.id} is not blocked, and has not failed. The next run takes it up as it is.")
    fresh = feature.but(blocked=None, attempts=0, awaiting=[])
    return _change(tip, "Retry", fresh, "A person gave it a fresh set of attempts.")


def answer(tip: Snapshot, id: str, text: str) -> Change:
    """A yes leaves the notes alone, and so the parked work goes on. Other words start the feature anew."""
    feature = _unfinished(tip, id)
    text = _words(text, f'Give an answer, as in `overnight answer {feature.id} "Round half up"`.')
    if (ids := awaited(feature)) and YES.fullmatch(text):
        return _retiring(tip, _change(tip, "Approve", feature, f"A person retired {few(ids)} for it."), ids)
    if feature.awaiting and YES.fullmatch(text):
        approved = list(dict.fromkeys([*feature.approved, *feature.awaiting]))
        allowed = feature.but(blocked=None, awaiting=[], approved=approved)
        return _change(tip, "Approve", allowed, f"A person approved: {few(feature.awaiting)}.")
    asked = f"{_label(tip, feature)}: {clip(feature.blocked, 800)}\n" if feature.blocked else ""
    said = f"The user's answer: {text}"
    notes = f"{feature.notes}\n\n{asked}{said}".strip()
    return _change(tip, "Answer", feature.reopened().but(notes=notes), said)


def _label(tip: Snapshot, feature: Feature) -> str:
    notes = read_progress(tip.text(tip.layout.progress), feature.id)
    ends = [note.what for note in notes if note.what in ("asked", "failed")]
    return "Question" if ends[-1:] == ["asked"] else "It was blocked"


def _change(tip: Snapshot, verb: str, feature: Feature, text: str) -> Change:
    note = ProgressEntry(feature=feature.id, what="steered", title=feature.name, text=text)
    return Change(
        f"{verb} {feature.id}: {feature.name}", text, notes=[note], features=replacing(tip, feature)
    )


def _unfinished(tip: Snapshot, id: str) -> Feature:
    feature = tip.feature(id)
    if feature.id in tip.passing:
        raise BadInput(
            f"{feature.id} passes already. To change it, edit its test case in {tip.layout.features}, "
            "or edit the spec and run `overnight replan`."
        )
    return feature


def _words(text: str, otherwise: str) -> str:
    if not (words := plain(text).strip()):
        raise BadInput(otherwise)
    return words


def _name(sentence: str) -> str:
    name = line(sentence.partition("\n")[0], NAME_WIDTH).rstrip(".") or line(sentence, NAME_WIDTH)
    return f"{name.rpartition(' ')[0]}…" if name.endswith("…") and " " in name[NAME_WIDTH // 2 :] else name
