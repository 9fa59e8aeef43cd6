"""The feature list while it is replanned. The model may change only the features of changed sections."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic import Field

from harness.tools.tool import Arguments, Tool, ToolError
from initializer.draft import AddFeaturesArguments, Draft
from repository.features import Feature, FeatureList, without
from repository.spec import OPENING, Spec, key
from repository.text import few


class SettleFeaturesArguments(Arguments):
    keep: list[str] = Field(default=[], description="Ids whose test case is still right as it stands.")
    retire: list[str] = Field(default=[], description="Ids that the spec no longer asks for.")


class Revision(Draft):
    def __init__(self, listed: FeatureList, spec: Spec, used: Sequence[str]) -> None:
        """`used` holds every id that the project has ever had."""
        # These map a section's key to the fingerprint of its text.
        before = {key(title): gist for title, gist in listed.planned_sections.items()}
        now = {key(title): gist for title, gist in spec.section_hashes.items()}

        # A section that has only been renamed or renumbered has not changed, so its features follow it.
        renamed = _renamed_sections(before, now)
        before = {renamed.get(name, name): gist for name, gist in before.items()}
        titles = {key(title): title for title in spec.section_hashes}
        features = []
        for feature in listed.features:
            if feature.spec and key(feature.spec) in renamed:
                feature = feature.but(spec=titles[renamed[key(feature.spec)]])
            features.append(feature)
        super().__init__(spec, features)

        self.used = {id.lower() for id in used}
        self.changed = {name for name in before | now if before.get(name) != now.get(name)}
        """The keys of the sections that are new, edited or removed."""
        removed = self.changed - now.keys()
        self.removed_sections = [title for title in listed.planned_sections if key(title) in removed]
        self.finished_sections = now.keys() - self.changed

        edited = self.changed & before.keys() & now.keys()
        with_features = {key(feature.spec) for feature in features if feature.spec}
        self.affects_all = OPENING in self.changed or not edited <= with_features
        """Whether text that no feature comes from has changed, such as a section of conventions."""
        self.undecided: set[str] = set()
        """The ids of the features that the model has yet to rewrite, keep or retire."""
        if before:
            self.undecided = {each.id for each in features if each.spec and key(each.spec) in self.changed}
        self.retired: set[str] = set()

    def touchable(self, feature: Feature) -> bool:
        """Whether the model may rewrite or retire this feature."""
        return self.affects_all or not feature.spec or key(feature.spec) in self.changed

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

    def reserved_ids(self) -> Iterable[str]:
        return [*self.features, *self.used]

    def admit(self, feature: Feature) -> Feature:
        old = self.given.get(feature.id)
        if old is None and feature.id.lower() in self.used:
            raise ToolError(
                f"Nothing was added: {feature.id} was once another feature's id. Leave the id out."
            )
        if not self.touchable(old or feature):
            raise ToolError(f"Nothing was added: {_unchanged_section_message(old or feature)}")
        if old is None:
            return feature
        new = old.but(
            name=feature.name,
            test_case=feature.test_case,
            depends_on=feature.depends_on or old.depends_on,
            spec=feature.spec or self._current_section(old),
            notes=old.notes if feature.notes in old.notes else f"{old.notes}\n{feature.notes}".strip(),
        )
        return new if new.fingerprint == old.fingerprint else new.reopened()

    def store(self, batch: dict[str, Feature]) -> None:
        super().store(batch)
        self.undecided -= batch.keys()
        self.retired -= batch.keys()

    async def settle_features(self, arguments: SettleFeaturesArguments) -> str:
        if unknown := [id for id in (*arguments.keep, *arguments.retire) if id not in self.features]:
            raise ToolError(f"Nothing was done: the list has no {few(unknown)}.")
        if both := [id for id in arguments.keep if id in arguments.retire]:
            raise ToolError(f"Nothing was done: {few(both)} can't be both kept and retired.")
        for id in arguments.retire:
            feature = self.given.get(id, self.features[id])
            if not self.touchable(feature):
                raise ToolError(f"Nothing was done: {_unchanged_section_message(feature)}")
        kept = [
            self.given[id] for id in arguments.keep if id in self.given and self.touchable(self.given[id])
        ]
        self.store({feature.id: feature.but(spec=self._current_section(feature)) for feature in kept})
        self.retired |= set(arguments.retire)
        self.undecided -= self.retired
        return self._undecided_note()

    async def add_features(self, arguments: AddFeaturesArguments) -> str:
        return f"{await super().add_features(arguments)} {self._undecided_note()}"

    def _undecided_note(self) -> str:
        if not self.undecided:
            return "Nothing is left to decide."
        return f"Not decided by the calls up to this one: {few(sorted(self.undecided), 100)}."

    def _current_section(self, feature: Feature) -> str | None:
        """The title of its section, or None if the spec no longer has that section."""
        return feature.spec if self.spec.under(feature.spec) else None

    @property
    def settle_tool(self) -> Tool:
        return Tool(
            "settle_features",
            "Keep features as they are, with their proofs, or take them off the list. Retiring one leaves "
            "its code in place. Returns the ids that still need a decision.",
            SettleFeaturesArguments,
            self.settle_features,
        )


def _renamed_sections(before: dict[str, str], now: dict[str, str]) -> dict[str, str]:
    """The new key for each old key whose text is now found, unchanged, under a new title."""
    new_keys = {gist: name for name, gist in now.items() if name not in before}
    renamed = {}
    for name, gist in before.items():
        if name not in now and gist in new_keys:
            renamed[name] = new_keys.pop(gist)
    return renamed


def _unchanged_section_message(feature: Feature) -> str:
    return f"{feature.id} belongs to the section {feature.spec!r}, which has not changed. Leave that alone."
