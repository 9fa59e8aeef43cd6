"""The feature list and the check settings that the Initializer builds up, and the tools that change them."""

from collections.abc import Iterable, Iterator, Sequence

from pydantic import BaseModel, Field

from gate.checks import Checks
from gate.runners.registry import PRESETS
from harness.tools.tool import Arguments, Tool, ToolError
from repository.features import MOST_FEATURES, Feature, FeatureId, Words, find_list_problem, next_id
from repository.spec import Spec, key
from repository.text import few


class ProposedFeature(BaseModel):
    """A feature as the model sends it. Any other field, such as `passes`, is ignored."""

    id: FeatureId | None = Field(default=None, description="F001, F002, ...")
    name: Words = Field(description="A few words, for the commit's subject.")
    test_case: Words = Field(description="Concrete inputs, and the results that a user observes.")
    depends_on: list[str] = Field(default=[], description="Only the ids that it can't be built without.")
    spec: str | None = Field(
        default=None,
        description="Its section, as the briefing lists them. Leave it out if it comes from none.",
    )
    notes: str = ""


class AddFeaturesArguments(Arguments):
    features: list[ProposedFeature]
    context_sections: list[str] = Field(
        default=[], description="Headings of sections that ask for no new behaviour, and so get no feature."
    )


class Draft:
    def __init__(self, spec: Spec, given: Sequence[Feature] = (), checks: Checks | None = None) -> None:
        self.spec = spec
        self.given = {feature.id: feature for feature in given}
        """The features that were on the list before the session began."""
        self.features = dict(self.given)
        self.checks = checks or Checks()
        self.user_checks = {name: getattr(self.checks, name) for name in sorted(self.checks.model_fields_set)}
        """What the user has set under `[checks]`. It stays as it is."""
        self.finished_sections = {key(section.title) for section in spec.sections} if given else set()
        """The keys of the sections that need no further feature."""

    def problems(self) -> Iterator[str]:
        if not self.features:
            yield "The list is empty. Call add_features."
        elif problem := find_list_problem(list(self.features.values())):
            yield f"In the list, {problem} Send the corrected features again, under their ids."
        covered = self.finished_sections | {key(feature.spec or "") for feature in self.features.values()}
        uncovered = [section.title for section in self.spec.sections if key(section.title) not in covered]
        if self.features and uncovered:
            yield (
                f"No feature names these sections in its `spec`: {few(uncovered, 40)}. Add their features "
                "or, if they ask for no new behaviour, name them in context_sections."
            )

    async def add_features(self, arguments: AddFeaturesArguments) -> str:
        batch: dict[str, Feature] = {}
        # Ids that differ only in letter case are one id.
        known = {id.lower(): id for id in self.features}
        free_id = next_id([*self.reserved_ids(), *(proposed.id or "" for proposed in arguments.features)])
        for proposed in arguments.features:
            id = proposed.id
            if not id:
                id, free_id = free_id, next_id([free_id])
            id = known.setdefault(id.lower(), id)
            if id in batch:
                raise ToolError(f"Nothing was added: the id {id} is a duplicate within this batch.")
            fields = proposed.model_dump() | {"id": id, "spec": self._section_title(proposed.spec)}
            batch[id] = self.admit(Feature(**fields))
        context = [self.spec.find(name) for name in arguments.context_sections]
        if len(self.features | batch) > MOST_FEATURES:
            raise ToolError(f"Nothing was added: a list holds at most {MOST_FEATURES:,} features.")
        replaced = [id for id in batch if id in self.features]
        self.store(batch)
        self.finished_sections |= {key(section.title) for section in context if section}
        also = f" These replaced earlier ones with their ids: {few(replaced)}." if replaced else ""
        return f"Stored {few(list(batch), 30) or 'no feature'}. The list has {len(self.features)}.{also}"

    def reserved_ids(self) -> Iterable[str]:
        """The ids that no new feature is given."""
        return self.features

    def admit(self, feature: Feature) -> Feature:
        """The feature to store for this proposal. Raises ToolError if the model may not propose it."""
        if feature.id in self.given:
            raise ToolError(f"Nothing was added: {feature.id} is the user's, and stays as it is.")
        return feature

    def store(self, batch: dict[str, Feature]) -> None:
        self.features |= batch

    async def set_checks(self, arguments: Checks) -> str:
        checks = Checks(**dict(arguments) | self.user_checks)
        if not checks.runners:
            raise ToolError('Give at least one runner, such as {"preset": "pytest"}.')
        self.checks = checks
        rows = [f"Checks in {runner.pattern} will be run by: {runner.command}" for runner in checks.runners]
        if self.user_checks:
            rows.append(f"The user has set {few(list(self.user_checks))}, so those stay theirs.")
        return "\n".join(rows)

    def _section_title(self, name: str | None) -> str | None:
        """The exact title of the section that the model means, or None if it means none."""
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
            AddFeaturesArguments,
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
