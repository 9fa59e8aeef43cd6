"""The list and the checks that the Initializer builds up, and its tools for that."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel, Field

from gate.checks import Checks
from gate.presets import PRESETS
from harness.tools.tool import Arguments, Tool, ToolError
from repository.features import MOST_FEATURES, Feature, FeatureId, Words, flaw, next_id
from repository.spec import Spec, key
from repository.text import few


class Proposed(BaseModel):
    """Whatever else the model sends, such as `passes`, is ignored."""

    id: FeatureId | None = Field(default=None, description="F001, F002, ...")
    name: Words = Field(description="A few words, for the commit's subject.")
    test_case: Words = Field(description="Concrete inputs, and the results that a user observes.")
    depends_on: list[str] = Field(default=[], description="Only the ids that it can't be built without.")
    spec: str | None = Field(
        default=None,
        description="Its section, as the briefing lists them. Leave it out if it comes from none.",
    )
    notes: str = ""


class AddFeatures(Arguments):
    features: list[Proposed]
    context_sections: list[str] = Field(
        default=[], description="Headings of sections that ask for no new behaviour, and so get no feature."
    )


class Draft:
    def __init__(self, spec: Spec, given: Sequence[Feature] = (), chosen: Checks | None = None) -> None:
        self.spec = spec
        self.given = {feature.id: feature for feature in given}
        self.features = dict(self.given)
        self.checks = chosen or Checks()
        self.chosen = {name: getattr(self.checks, name) for name in sorted(self.checks.model_fields_set)}
        """What the user has set under `[checks]`. It stays as it is."""
        self.told_of_services = False
        """Whether the Initializer has heard that the user's services don't start."""
        self.inspections = 0
        self.baselines_shown: list[tuple[int, int, int]] = []
        """The figures of the project's own tests that the Initializer has been asked to improve."""
        self.settled = {key(section.title) for section in spec.sections if given}
        """The sections that need no further feature."""

    def problems(self) -> Iterator[str]:
        if not self.features:
            yield "The list is empty. Call add_features."
        elif problem := flaw(list(self.features.values())):
            yield f"In the list, {problem} Send the corrected features again, under their ids."
        covered = self.settled | {key(feature.spec or "") for feature in self.features.values()}
        if self.features and (bare := [s.title for s in self.spec.sections if key(s.title) not in covered]):
            yield (
                f"No feature names these sections in its `spec`: {few(bare, 40)}. Add their features or, if "
                "they ask for no new behaviour, name them in context_sections."
            )

    async def add_features(self, given: AddFeatures) -> str:
        batch: dict[str, Feature] = {}
        # Ids that differ only in letter case are one id.
        known = {id.lower(): id for id in self.features}
        fresh = next_id([*self.taken(), *(proposed.id or "" for proposed in given.features)])
        for proposed in given.features:
            if not (id := proposed.id):
                id, fresh = fresh, next_id([fresh])
            if (id := known.setdefault(id.lower(), id)) in batch:
                raise ToolError(f"Nothing was added: the id {id} is a duplicate within this batch.")
            fields = proposed.model_dump() | {"id": id, "spec": self.section(proposed.spec)}
            batch[id] = self.admit(Feature(**fields))
        context = [self.spec.find(name) for name in given.context_sections]
        if len(self.features | batch) > MOST_FEATURES:
            raise ToolError(f"Nothing was added: a list holds at most {MOST_FEATURES:,} features.")
        replaced = [id for id in batch if id in self.features]
        self.store(batch)
        self.settled |= {key(section.title) for section in context if section}
        also = f" These replaced earlier ones with their ids: {few(replaced)}." if replaced else ""
        return f"Stored {few(list(batch), 30) or 'no feature'}. The list has {len(self.features)}.{also}"

    def taken(self) -> Iterable[str]:
        """The ids that no new feature is given."""
        return self.features

    def admit(self, feature: Feature) -> Feature:
        """A proposed feature as it is stored."""
        if feature.id in self.given:
            raise ToolError(f"Nothing was added: {feature.id} is the user's, and stays as it is.")
        return feature

    def store(self, batch: dict[str, Feature]) -> None:
        self.features |= batch

    async def set_checks(self, given: Checks) -> str:
        checks = Checks(**dict(given) | self.chosen)
        if not checks.runners:
            raise ToolError('Give at least one runner, such as {"preset": "pytest"}.')
        self.checks = checks
        rows = [f"Checks in {runner.pattern} will be run by: {runner.command}" for runner in checks.runners]
        kept = [f"The user has set {few(list(self.chosen))}, so those stay theirs."] if self.chosen else []
        return "\n".join([*rows, *kept])

    def section(self, name: str | None) -> str | None:
        if not name or not self.spec.sections:
            return None
        if section := self.spec.find(name):
            return section.title
        if self.spec.opens_with(name):
            return None
        titles = few([section.title for section in self.spec.sections], 60)
        raise ToolError(f"Nothing was added: the spec has no section {name!r}. Its sections are: {titles}.")

    @property
    def add_tool(self) -> Tool:
        return Tool(
            "add_features",
            "Append a batch of up to about 40 features to the list, in the order in which to build them. "
            "An id that is on the list already replaces that feature. Returns the list's size.",
            AddFeatures,
            self.add_features,
        )

    @property
    def checks_tool(self) -> Tool:
        presets = "; ".join(f"{name} {preset.files}" for name, preset in PRESETS.items())
        return Tool(
            "set_checks",
            "Say how the project is tested, replacing any earlier call. All commands run at the root with no "
            "network, with .venv/bin and node_modules/.bin on PATH. Returns each runner's glob and command. "
            f"The presets, with their default `files`: {presets}. pytest's runs `python -m pytest`.",
            Checks,
            self.set_checks,
        )
