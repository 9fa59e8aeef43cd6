"""The `[checks]` table: how a project's tests are run, and which files are on their side."""

import re
from functools import cached_property, lru_cache

from pydantic import Field, field_validator

from gate.runner import Runner
from repository.documents import parse_toml, validate
from repository.layout import SETTINGS
from repository.snapshot import Snapshot
from sandbox.options import Options, Service

TEST_FOLDER = re.compile(r"^(?:[^*?\[{/]+/)*?(?:checks?|tests?|specs?|e2e|acceptance)/")
SUPPORT = re.compile(
    r"(?s)tests?/|(?:.*/)?(?:(?:__tests__|__mocks__|__snapshots__|testdata)/"
    r"|(?:conftest\.py|\.?pytest\.(?:ini|toml)|(?:vitest|jest|playwright)\.(?:config|setup)\.\w+)$)"
)


class Checks(Options):
    runners: list[Runner] = Field(
        default=[], description="The test runners. The first that matches a file runs it."
    )
    lint: list[str] = Field(default=[], description="Commands that must exit 0.")
    format: list[str] = Field(default=[], description="Commands that rewrite files in the project's style.")
    services: list[Service] = Field(
        default=[], description="Processes that the checks need, such as a database."
    )
    suite: str | None = Field(
        default=None, description="The project's own tests: a command that writes JUnit XML to `{report}`."
    )
    suite_nightly: bool = Field(
        default=False, description="Run a slow `suite` once, at the end of the run, and not in each gate."
    )

    @field_validator("lint", "format", mode="before")
    @classmethod
    def _one_or_many(cls, given: object) -> object:
        return [given] * bool(given.strip()) if isinstance(given, str) else given or []

    def runner_for(self, path: str) -> Runner | None:
        for runner in self.runners:
            if runner.matches(path):
                return runner
        return None

    def is_test_side(self, path: str) -> bool:
        """Whether this is a test, a fixture or a runner's settings, as opposed to the product."""
        return bool(path.startswith(self._folders) or SUPPORT.match(path) or self.runner_for(path))

    @cached_property
    def _folders(self) -> tuple[str, ...]:
        return tuple(found[0] for runner in self.runners if (found := TEST_FOLDER.match(runner.pattern)))


def checks_of(snapshot: Snapshot) -> Checks:
    """The `[checks]` table as this commit has it."""
    return _parse(snapshot.settings)


@lru_cache(maxsize=8)
def _parse(settings: bytes) -> Checks:
    return validate(Checks, parse_toml(settings, SETTINGS).get("checks", {}), f"{SETTINGS}, [checks]")
