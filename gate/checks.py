"""The `[checks]` table: how a project's tests are run, and which files belong to them."""

import posixpath
import re
from functools import cached_property, lru_cache
from typing import Self

from pydantic import Field, field_validator, model_validator

from gate.runners.preset import Preset
from gate.runners.registry import PRESETS, find_preset
from repository.documents import parse_toml, validate
from repository.layout import SETTINGS
from repository.snapshot import Snapshot
from sandbox.options import Options, Service

FIELDS = ("files", "test", "canary_path", "canary_source")
TEST_FOLDER = re.compile(r"^(?:[^*?\[{/]+/)*?(?:checks?|tests?|specs?|e2e|acceptance)/")
# The usual test folders, and the settings of a runner that has no preset. The presets know their own.
SUPPORT = re.compile(r"^tests?/|(^|/)playwright\.(config|setup)\.\w+$")
QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""")


class Runner(Options):
    """A preset with overrides, or all four other fields."""

    preset: str | None = Field(
        default=None, description=f"One of {', '.join(PRESETS)}. It fills in the fields that are left out."
    )
    files: str | None = Field(default=None, description="A glob of the test files, such as `checks/**/*.py`.")
    test: str | None = Field(
        default=None,
        description="A command that runs `{files}` or `{dirs}` and writes JUnit XML to `{report}`.",
    )
    canary_path: str | None = Field(
        default=None, description="Where the canary is written. It matches `files`, and may hold `{token}`."
    )
    canary_source: str | None = Field(
        default=None,
        description="A test file with one test, which always fails and has `{token}` in its name.",
    )

    @property
    def pattern(self) -> str:
        return posixpath.normpath(self.files or self._preset.files)

    @property
    def command(self) -> str:
        return self.test or self._preset.test

    @property
    def advice(self) -> str:
        """What an agent has to know when it writes checks for this runner."""
        return self._preset.advice

    def matches(self, path: str) -> bool:
        return _regex(self.files or self._preset.files).match(path) is not None

    def canary(self, token: str) -> tuple[str, str]:
        """The canary's path and source."""
        path = self.canary_path or self._preset.canary_path
        if not self.canary_path and not self.matches(path.replace("{token}", token)):
            path = _example_path(self.pattern, own_folder="{token}/" in path)
        source = self.canary_source or self._preset.canary_source
        return posixpath.normpath(path).replace("{token}", token), source.replace("{token}", token)

    @property
    def _preset(self) -> Preset:
        return find_preset(self.preset or "") or Preset()

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if self.preset is not None and not find_preset(self.preset):
            raise ValueError(
                f"there is no preset {self.preset!r}: choose one of {', '.join(PRESETS)}, "
                f"or leave it out and give {', '.join(FIELDS)}"
            )
        for name in FIELDS:
            value = getattr(self, name)
            if value is not None and not value.strip():
                raise ValueError(f"`{name}` is empty: fill it in, or leave it to a preset")
        if not self.preset and (missing := [name for name in FIELDS if getattr(self, name) is None]):
            raise ValueError(
                f"a runner needs a `preset` ({', '.join(PRESETS)}), or else {', '.join(missing)}"
            )
        self._check_command()
        if self.files or self.canary_path or self.canary_source:
            self._check_canary()
        return self

    def _check_command(self) -> None:
        if "{report}" not in self.command:
            raise ValueError("`test` needs {report}, the path to which it writes JUnit XML")
        if not re.search("{files}|{dirs}", self.command):
            raise ValueError("`test` needs {files}, the test files to run, or {dirs}, their folders")
        if any(re.search("{files}|{dirs}", text) for text in QUOTED.findall(self.command)):
            raise ValueError("in `test`, write {files} and {dirs} outside quotes: each name comes quoted")

    def _check_canary(self) -> None:
        if self.canary_source and "{token}" not in self.canary_source:
            raise ValueError("`canary_source` needs {token} in the name of its failing test")
        path, _ = self.canary("token")
        for name, value in (("files", self.pattern), ("canary_path", path)):
            if value.split("/")[0] in ("", "..", ".git"):
                raise ValueError(f"`{name}` must be relative to the repository's root, and stay inside it")
        if not self.canary_path and "token" not in path:
            raise ValueError(f"`files` must be a glob of test files, such as {self._preset.files}")
        if not self.matches(path):
            raise ValueError(
                f"the canary {path} must match `files` ({self.pattern}), as every check does: "
                "set `canary_path` to a path that does"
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
        if isinstance(given, str):
            return [given] if given.strip() else []
        return given or []

    @cached_property
    def by_pattern(self) -> dict[str, Runner]:
        """The runners by their globs. Of two with the same glob, only the first ever runs."""
        return {runner.pattern: runner for runner in reversed(self.runners)}

    def runner_for(self, path: str) -> Runner | None:
        for runner in self.runners:
            if runner.matches(path):
                return runner
        return None

    def is_test_side(self, path: str) -> bool:
        """Whether this is a test, a fixture or a runner's settings, as opposed to the product."""
        if path.startswith(self._folders) or SUPPORT.search(path) or self.runner_for(path):
            return True
        return any(preset.support_paths.search(path) for preset in PRESETS.values() if preset.support_paths)

    @cached_property
    def _folders(self) -> tuple[str, ...]:
        return tuple(found[0] for runner in self.runners if (found := TEST_FOLDER.match(runner.pattern)))


def checks_of(snapshot: Snapshot) -> Checks:
    """The `[checks]` table as this commit has it."""
    return _parse(snapshot.settings)


@lru_cache(maxsize=8)
def _parse(settings: bytes) -> Checks:
    return validate(Checks, parse_toml(settings, SETTINGS).get("checks", {}), f"{SETTINGS}, [checks]")


@lru_cache
def _regex(pattern: str) -> re.Pattern[str]:
    from wcmatch import glob

    flags = glob.GLOBSTAR | glob.BRACE | glob.DOTGLOB | glob.FORCEUNIX
    try:
        choices, _ = glob.translate(posixpath.normpath(pattern), flags=flags)
    except Exception as error:  # wcmatch exports no class for "too many patterns"
        raise ValueError(f"`files` is not a usable glob: {error}") from error
    return re.compile("|".join(choices))


def _example_path(pattern: str, own_folder: bool) -> str:
    """A path that the glob matches, with `{token}` for its stars."""
    first_choices = re.sub(r"\{([^,{}]*)[^{}]*\}", r"\1", pattern)
    path = re.sub(r"\[(\w)[^]]*\]", r"\1", first_choices).replace("?", "0")
    return re.sub(r"\*+", "{token}", path if own_folder else path.replace("**/", ""))
