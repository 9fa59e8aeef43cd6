"""The list while it is replanned. Code, not the model, decides which features may be touched."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic import Field

from harness.tools.tool import Arguments, Tool, ToolError
from initializer.draft import AddFeatures, Draft
from repository.features import Feature, FeatureList, without
from repository.spec import OPENING, Spec, key
from repository.text import few


class SettleFeatures(Arguments):
    keep: list[str] = Field(default=[], description="Ids whose test case is still right as it stands.")
    retire: list[str] = Field(default=[], description="Ids that the spec no longer asks for.")


class Revision(Draft):
    def __init__(self, listed: FeatureList, spec: Spec, used: Sequence[str]) -> None:
        """`used` holds every id that the project has ever had."""
        before = {key(title): gist for title, gist in listed.planned_sections.items()}
        titles = {key(title): title for title in spec.gists}
        now = {key(title): gist for title, gist in spec.gists.items()}
        # A section that has only been renamed or renumbered has not changed.
        arrived = {gist: name for name, gist in now.items() if name not in before}
        moved = {
            name: arrived.pop(before[name]) for name in before if name not in now and before[name] in arrived
        }
        before = {moved.get(name, name): gist for name, gist in before.items()}
        features = [
            feature.but(spec=titles[moved[key(feature.spec)]])
            if feature.spec and key(feature.spec) in moved
            else feature
            for feature in listed.features
        ]
        super().__init__(spec, features)
        self.used = {id.lower() for id in used}
        self.changed = {name for name in before | now if before.get(name) != now.get(name)}
        """The keys of the sections that are new, edited or gone."""
        missing = self.changed - now.keys()
        self.gone = [title for title in listed.planned_sections if key(title) in missing]
        self.settled = now.keys() - self.changed
        covered = {key(feature.spec) for feature in features if feature.spec}
        # What no feature comes from, such as the opening or a section of conventions, bears on all of them.
        self.everything = OPENING in self.changed or bool(
            (self.changed & before.keys() & now.keys()) - covered
        )
        self.undecided = {f.id for f in features if before and f.spec and key(f.spec) in self.changed}
        self.retired: set[str] = set()

    def touchable(self, feature: Feature) -> bool:
        return self.everything or not feature.spec or key(feature.spec) in self.changed

    @property
    def result(self) -> list[Feature]:
        return without(self.features.values(), self.retired)

    def problems(self) -> Iterator[str]:
        if self.undecided:
            yield (
                f"The section of {few([id for id in self.given if id in self.undecided], 100)} has changed. "
                "Rewrite each with add_features, or keep or retire it with settle_features."
            )
        yield from super().problems()

    def taken(self) -> Iterable[str]:
        return [*self.features, *self.used]

    def admit(self, feature: Feature) -> Feature:
        old = self.given.get(feature.id)
        if old is None and feature.id.lower() in self.used:
            raise ToolError(
                f"Nothing was added: {feature.id} was once another feature's id. Leave the id out."
            )
        if not self.touchable(old or feature):
            raise ToolError(f"Nothing was added: {_untouchable(old or feature)}")
        if old is None:
            return feature
        new = old.but(
            name=feature.name,
            test_case=feature.test_case,
            depends_on=feature.depends_on or old.depends_on,
            spec=feature.spec or self._home(old),
            notes=old.notes if feature.notes in old.notes else f"{old.notes}\n{feature.notes}".strip(),
        )
        return new if new.fingerprint == old.fingerprint else new.reopened()

    def store(self, batch: dict[str, Feature]) -> None:
        super().store(batch)
        self.undecided -= batch.keys()
        self.retired -= batch.keys()

    async def settle_features(self, given: SettleFeatures) -> str:
        if unknown := [id for id in (*given.keep, *given.retire) if id not in self.features]:
            raise ToolError(f"Nothing was done: the list has no {few(unknown)}.")
        if both := [id for id in given.keep if id in given.retire]:
            raise ToolError(f"Nothing was done: {few(both)} can't be both kept and retired.")
        for id in given.retire:
            if not self.touchable(feature := self.given.get(id, self.features[id])):
                raise ToolError(f"Nothing was done: {_untouchable(feature)}")
        kept = [self.given[id] for id in given.keep if id in self.given and self.touchable(self.given[id])]
        self.store({feature.id: feature.but(spec=self._home(feature)) for feature in kept})
        self.retired |= set(given.retire)
        self.undecided -= self.retired
        return self._left()

    async def add_features(self, given: AddFeatures) -> str:
        return f"{await super().add_features(given)} {self._left()}"

    def _left(self) -> str:
        if not self.undecided:
            return "Nothing is left to decide."
        return f"Not decided by the calls up to this one: {few(sorted(self.undecided), 100)}."

    def _home(self, feature: Feature) -> str | None:
        """Its section, unless that is gone."""
        return feature.spec if self.spec.under(feature.spec) else None

    @property
    def settle_tool(self) -> Tool:
        return Tool(
            "settle_features",
            "Keep features as they are, with their proofs, or take them off the list. Retiring one leaves "
            "its code in place. Returns the ids that still need a decision.",
            SettleFeatures,
            self.settle_features,
        )


def _untouchable(feature: Feature) -> str:
    return f"{feature.id} belongs to the section {feature.spec!r}, which has not changed. Leave that alone."
