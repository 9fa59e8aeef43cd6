"""A project as one commit has it."""

import hashlib
from collections.abc import Mapping
from functools import cached_property, lru_cache
from weakref import WeakValueDictionary

from pydantic import ValidationError

from repository.errors import BadInput
from repository.features import Feature, FeatureList
from repository.git import Git, TreeEntry
from repository.layout import OTHER_NAMES, PROOFS, SETTINGS, Layout
from repository.proofs import Proof, proof_path
from repository.spec import Spec
from repository.threads import in_thread

_proofs: dict[str, Proof | None] = {}
"""By blob id, so that a long night parses each proof once."""
_held: "WeakValueDictionary[tuple[Git, str], Snapshot]" = WeakValueDictionary()


class Snapshot:
    def __init__(self, git: Git, commit: str) -> None:
        self.git = git
        self.commit = commit
        self._texts: dict[str, str] = {}

    @staticmethod
    @lru_cache(maxsize=2)
    def at(git: Git, commit: str) -> "Snapshot":
        """The same one for as long as somebody holds it, with all that it has read."""
        return _held.setdefault((git, commit), Snapshot(git, commit))

    def preload(self) -> "Snapshot":
        """Read all that needs a git process, so that its properties can then be used on the event loop."""
        _ = self.files, self.content
        if self.initialised:
            _ = self.settings, self.passing, self.owners
        return self

    @staticmethod
    async def load(git: Git, commit: str) -> "Snapshot":
        """`at`, preloaded in a thread."""
        return await in_thread(Snapshot.at(git, commit).preload)

    @cached_property
    def files(self) -> Mapping[str, TreeEntry]:
        return self.git.files(self.commit)

    def text(self, path: str) -> str:
        if path not in self._texts:
            self._texts[path] = self.git.text(self.commit, path) or ""
        return self._texts[path]

    @cached_property
    def records(self) -> Mapping[str, TreeEntry]:
        """Overnight's own files that say what the project is. Far cheaper than `files`."""
        return self.git.listing(self.commit, PROOFS, SETTINGS, Layout.features, *OTHER_NAMES)

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.records)

    @property
    def initialised(self) -> bool:
        return SETTINGS in self.records and self.layout.features in self.records

    @cached_property
    def listed(self) -> FeatureList:
        return FeatureList.parse(self._content(self.layout.features), self.layout.features)

    @cached_property
    def features(self) -> dict[str, Feature]:
        return {feature.id: feature for feature in self.listed.features}

    def feature(self, id: str) -> Feature:
        """The feature that a person names, in any letter case."""
        for feature in self.features.values():
            if feature.id.lower() == id.strip().lower():
                return feature
        raise BadInput(f"There is no feature {id} in {self.layout.features}.")

    @cached_property
    def settings(self) -> bytes:
        """The content of `overnight.toml`."""
        return self._content(SETTINGS)

    @cached_property
    def spec(self) -> Spec:
        return Spec(self.text(self.layout.spec))

    @cached_property
    def stored_proofs(self) -> dict[str, Proof]:
        """Each feature's proof, also where its test case has changed since."""
        blobs = {id: entry.id for id in self.features if (entry := self.records.get(proof_path(id)))}
        unread = [blob for blob in blobs.values() if blob not in _proofs]
        for blob, content in zip(unread, self.git.blobs(unread), strict=True):
            try:
                _proofs[blob] = Proof.model_validate_json(content or b"")
            except ValidationError:
                _proofs[blob] = None
        return {id: proof for id, blob in blobs.items() if (proof := _proofs[blob])}

    @cached_property
    def proofs(self) -> dict[str, Proof]:
        """The proofs that are about their features as those now read. Their checks are frozen."""
        return {id: proof for id, proof in self.stored_proofs.items() if proof.proves(self.features[id])}

    @cached_property
    def passing(self) -> dict[str, Proof]:
        """A flag without a proof counts as false."""
        return {id: proof for id, proof in self.proofs.items() if self.features[id].passes}

    @cached_property
    def owners(self) -> dict[str, str]:
        """The feature of each frozen check."""
        files = self.files
        return {path: id for id, proof in self.proofs.items() for path in proof.checks if path in files}

    def edited(self, id: str) -> list[str]:
        """This feature's checks that are not as its proof has them, line endings apart."""
        checks, files = self.proofs[id].checks, self.files
        differing = (path for path in checks if path not in files or files[path].id != checks[path].blob)
        return [
            path
            for path in differing
            if path not in files or blob_id(self.text(path), len(checks[path].blob)) != checks[path].blob
        ]

    def before(self, id: str) -> str | None:
        """The commit before this feature, as it now reads, landed, unless history was cut off there."""
        added = self.git(
            "log",
            "-1",
            "--format=%P",
            f"-S{self.features[id].fingerprint}",
            self.commit,
            "--",
            proof_path(id),
        )
        return added.split()[0] if added else None

    def last_landing(self, id: str | None = None) -> "Snapshot | None":
        """The newest commit with which this feature landed or, with no id, that the gate or `init` tested."""
        wanted = [f"--grep=^Feature: {id}$"] if id else ["--grep=^Feature: ", "--grep=^Initialize .* with "]
        commit = self.git("log", "-1", "--format=%H", *wanted, self.commit)
        return landed if commit and (landed := Snapshot(self.git, commit)).initialised else None

    @cached_property
    def content(self) -> str:
        """A hash of all that the gate tests: the tree without Overnight's records."""
        rows = self.git("ls-tree", "--full-tree", self.commit, ".", "ai/").split("\n")
        paths = {row.partition("\t")[2]: row for row in rows}
        layout = Layout.of(paths)
        tested = [row for path, row in paths.items() if not layout.is_record(path)]
        return hashlib.sha256("\n".join(tested).encode()).hexdigest()

    def _content(self, path: str) -> bytes:
        [content] = self.git.blobs([f"{self.commit}:{path}"])
        if content is None:
            raise BadInput(f"There is no {path} in this repository. Start with `overnight init SPEC`.")
        return content


def blob_id(text: str, digits: int) -> str:
    content = text.encode()
    return hashlib.new(
        "sha1" if digits == 40 else "sha256", b"blob %d\0%b" % (len(content), content)
    ).hexdigest()
