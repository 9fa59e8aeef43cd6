"""The repository as one commit has it: its files, features, spec and proofs."""

import hashlib
import threading
from collections import deque
from collections.abc import Mapping
from functools import cached_property
from weakref import WeakValueDictionary

from pydantic import ValidationError

from repository.errors import BadInput
from repository.features import Feature, FeatureList
from repository.git import Git, TreeEntry
from repository.layout import OTHER_NAMES, PROOFS, SETTINGS, Layout
from repository.proofs import Proof, proof_path
from repository.spec import Spec
from repository.threads import in_thread


class SnapshotCache:
    """What the snapshots of one repository share, so that a long run reads and parses each thing once."""

    def __init__(self) -> None:
        self.proofs: dict[str, Proof | None] = {}
        """The parsed proofs by blob id. None marks a file that is no valid proof."""
        self._in_use: WeakValueDictionary[str, Snapshot] = WeakValueDictionary()
        self._recent: deque[Snapshot] = deque(maxlen=2)
        """This keeps the newest snapshots in `_in_use` while nobody else holds them."""
        self._lock = threading.Lock()

    def snapshot(self, git: Git, commit: str) -> "Snapshot":
        with self._lock:
            snapshot = self._in_use.setdefault(commit, Snapshot(git, commit))
            if snapshot in self._recent:
                self._recent.remove(snapshot)
            self._recent.append(snapshot)
            return snapshot


class Snapshot:
    """A commit never changes, so each property is read from git once, when it is first used."""

    def __init__(self, git: Git, commit: str) -> None:
        self.git = git
        self.commit = commit
        self._texts: dict[str, str] = {}

    @staticmethod
    def at(git: Git, commit: str) -> "Snapshot":
        """Return the snapshot of this commit. One that is still in use is shared, with all it has read."""
        return git.snapshot_cache.snapshot(git, commit)

    def preload(self) -> "Snapshot":
        """Read all that needs a git process, so that its properties can then be used on the event loop."""
        _ = self.files, self.content
        if self.initialised:
            _ = self.settings, self.passing, self.owners
        return self

    @staticmethod
    async def load(git: Git, commit: str) -> "Snapshot":
        """Like `at`, but it preloads the snapshot in a thread."""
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
        """The proofs, the settings and the feature list. Listing only these is much quicker than `files`."""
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
        """Return the feature that a person names, in any letter case."""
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
        parsed = self.git.snapshot_cache.proofs
        unread = [blob for blob in blobs.values() if blob not in parsed]
        for blob, content in zip(unread, self.git.blobs(unread), strict=True):
            try:
                parsed[blob] = Proof.model_validate_json(content or b"")
            except ValidationError:
                parsed[blob] = None
        return {id: proof for id, blob in blobs.items() if (proof := parsed[blob])}

    @cached_property
    def proofs(self) -> dict[str, Proof]:
        """The proofs that match their features' current test cases. Their checks are frozen."""
        return {id: proof for id, proof in self.stored_proofs.items() if proof.proves(self.features[id])}

    @cached_property
    def passing(self) -> dict[str, Proof]:
        """The proofs of the features that pass. A feature whose `passes` has no proof does not pass."""
        return {id: proof for id, proof in self.proofs.items() if self.features[id].passes}

    @cached_property
    def owners(self) -> dict[str, str]:
        """The id of the feature that owns each frozen check, by the check's path."""
        files = self.files
        return {path: id for id, proof in self.proofs.items() for path in proof.checks if path in files}

    def edited(self, id: str) -> list[str]:
        """Return this feature's checks that differ from its proof in more than their line endings."""
        return [path for path, check in self.proofs[id].checks.items() if not self._holds(path, check.blob)]

    def before(self, id: str) -> str | None:
        """Return the commit before this feature landed with its current test case, if the clone has it."""
        found = self.git.log("-1", f"-S{self.features[id].fingerprint}", self.commit, paths=[proof_path(id)])
        return found[0].parents[0] if found and found[0].parents else None

    def last_landing(self, id: str | None = None) -> "Snapshot | None":
        """Return the newest commit that landed this feature. With no id, any feature or `init` counts."""
        # The whole message is searched, as a squash merge leaves the trailers in the middle of it.
        wanted = [f"--grep=^Feature: {id}$"] if id else ["--grep=^Feature: ", "--grep=^Initialize .* with "]
        found = self.git.log("-1", *wanted, self.commit)
        if not found:
            return None
        landed = Snapshot(self.git, found[0].id)
        return landed if landed.initialised else None

    @cached_property
    def content(self) -> str:
        """A hash of all that the gate tests: the tree without Overnight's records."""
        rows = self.git("ls-tree", "--full-tree", self.commit, ".", "ai/").split("\n")
        paths = {row.partition("\t")[2]: row for row in rows}
        layout = Layout.of(paths)
        tested = [row for path, row in paths.items() if not layout.is_record(path)]
        return hashlib.sha256("\n".join(tested).encode()).hexdigest()

    def _holds(self, path: str, blob: str) -> bool:
        if path not in self.files:
            return False
        return self.files[path].id == blob or blob_id(self.text(path), len(blob)) == blob

    def _content(self, path: str) -> bytes:
        content = self.git.blob(f"{self.commit}:{path}")
        if content is None:
            raise BadInput(f"There is no {path} in this repository. Start with `overnight init SPEC`.")
        return content


def blob_id(text: str, digits: int) -> str:
    """Return the id that git gives this text. `digits` is 40 in a SHA-1 repository, and 64 with SHA-256."""
    content = text.encode()
    algorithm = "sha1" if digits == 40 else "sha256"
    return hashlib.new(algorithm, b"blob %d\0%b" % (len(content), content)).hexdigest()
