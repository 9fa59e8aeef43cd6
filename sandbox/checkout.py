"""A worktree that the user's repository doesn't know of, and that only shares its objects.

The host's git works on it from a private git folder, with no user config and with every attribute that
converts content turned off. It is told which files to look at, so it never meets a nested repository.
"""

import hashlib
import marshal
import os
import re
import shutil
import stat
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from sandbox import files
from sandbox.errors import MachineFault
from sandbox.git import Git, decode

LITTER = ("__pycache__", ".pytest_cache", ".venv", "node_modules")
"""Left out of snapshots unless tracked, whether or not the project ignores them."""
GIT_OWN = re.compile(r"(?i)(^|[/\\])(\.git|git~1)[. ]*([:\\].*)?$")
"""Names that git refuses to store."""
SUBMODULE, DELETED = "160000", "000000"


def make_git_folder(folder: Path, commit: str) -> None:
    for name in ("info", "refs", "objects/info"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    (folder / "HEAD").write_text(commit + "\n")
    (folder / "info/attributes").write_text("* -text -filter -ident -working-tree-encoding\n")
    (folder / "info/exclude").write_text("\n".join(LITTER) + "\n")
    (folder / "config").write_text(
        "[core]\nrepositoryformatversion = 1\nexcludesFile = /dev/null\nattributesFile = /dev/null\n"
        f"[extensions]\nobjectformat = {_hash_name(commit)}\n"
    )


class Checkout:
    """Blocking. Nothing else may change the files while a method runs."""

    def __init__(self, repository: Git, root: Path, private: Path) -> None:
        self.root, self.index = str(root), private / "index"
        self._private, self._record = private, private / "marks"
        self._git = Git(root, private)
        self._env = {
            "GIT_DIR": str(private),
            "GIT_WORK_TREE": self.root,
            "GIT_OBJECT_DIRECTORY": str(repository.common / "objects"),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_CONFIG_COUNT": "0",
            "GIT_CONFIG_PARAMETERS": "",
            **{f"GIT_{kind}_PATHSPECS": "0" for kind in ("LITERAL", "GLOB", "NOGLOB", "ICASE")},
        }
        self.commit = ""
        self.base = ""
        """What was last checked out, and what the index holds: a commit or a tree."""
        self.marks: files.Marks = {}
        """The files of `base` as they were checked out, and their folders."""
        self.submodules: set[str] = set()

    def reset(self, commit: str, spare: Container[str] = ()) -> None:
        """Leave exactly this commit's files, and the untracked paths in `spare`."""
        try:
            if self._load():
                return self._reset(commit, spare)
        except MachineFault:
            pass  # Git may have collected the commit that was here before.
        files.empty(self.root)
        self._begin(commit)
        return self._reset(commit, spare)

    def resume(self, commit: str) -> None:
        """Take the files as they are."""
        if not self._load() or self.base != commit:
            self._begin(commit)
            self._run("read-tree", commit)
            self._adopt(commit, self._differences(commit))
        self.commit = commit

    def snapshot(self) -> str:
        survey = self._survey()
        return self._store(survey, self._new_files(survey))

    def restore(self, tree: str) -> None:
        survey = self._survey()
        self._new_files(survey)  # For the special files that it clears out of git's way.
        for path in self._check_out(tree, survey):
            # Python takes a .pyc for current if its source has the same size and second.
            if path.endswith(".py"):
                files.remove(Path(self.root, path).with_name("__pycache__"))
        # Removing a .gitignore can bring more files to light.
        while new := self._new_files(self._survey()):
            for path in new:
                files.remove(f"{self.root}/{path}")
            for folder in sorted(files.parents(new) - self.marks.keys(), reverse=True):
                with suppress(OSError):
                    os.rmdir(f"{self.root}/{folder}")
            if not any(path.endswith(".gitignore") for path in new):
                break

    def changed(self) -> list[str]:
        survey = self._survey()
        if self.base == self.commit and not survey.changed and not survey.missing:
            return []
        tree = self._store(survey, [] if self.base == self.commit else self._new_files(survey))
        return self._list("diff-tree", "-r", "-z", "--name-only", "--diff-filter=a", self.commit, tree)

    def _reset(self, commit: str, spare: Container[str]) -> None:
        self.commit = commit
        survey = files.survey(self.root, self.marks, spare, reset=True)
        for path in survey.unknown:
            files.remove(f"{self.root}/{path}")
        self._check_out(commit, survey)

    def _check_out(self, tree: str, survey: files.Survey) -> list[str]:
        """Put the files of `tree` in place, and return those that had to be written."""
        differences = self._differences(tree)
        stale = survey.changed + survey.missing
        if tree == self.base and not stale:
            return []
        self._record.unlink(missing_ok=True)
        for path in survey.changed:
            files.remove(f"{self.root}/{path}")
        self._run("read-tree", "--reset", "-u", tree)
        self._adopt(tree, differences)
        written = [path for path in {*stale, *differences} if self.marks.get(path)]
        self.marks |= files.marks(self.root, written)
        self._record.write_bytes(marshal.dumps((self.base, self.marks, self.submodules)))
        return written

    def _adopt(self, tree: str, differences: Mapping[str, str]) -> None:
        """Make `tree` the base. The files in which it differs count as changed until they are marked."""
        self.base = tree
        self.submodules -= differences.keys()
        self.submodules |= {path for path, mode in differences.items() if mode == SUBMODULE}
        if differences:
            marks = {path: mark for path, mark in self.marks.items() if mark and path not in differences}
            marks |= {path: -1 for path, mode in differences.items() if mode not in (DELETED, SUBMODULE)}
            folders = files.parents([*marks, *self.submodules]) | self.submodules
            self.marks = marks | dict.fromkeys(folders, files.FOLDER)

    def _differences(self, tree: str) -> dict[str, str]:
        """The mode that `tree` has at each path where it differs from the base."""
        if tree == self.base:
            return {}
        fields = self._list("diff-tree", "-r", "-z", "--no-renames", self.base, tree)
        return {path: about[8:14] for about, path in zip(fields[::2], fields[1::2], strict=True)}

    def _survey(self) -> files.Survey:
        """Submodules are not checked out, so nothing that happens to their folders counts."""
        survey = files.survey(self.root, self.marks, {".git"})
        inside = tuple(path + "/" for path in self.submodules)
        return survey._replace(unknown=[path for path in survey.unknown if not path.startswith(inside)])

    def _new_files(self, survey: files.Survey) -> list[str]:
        """The untracked files that are not ignored, found one level of folders at a time."""
        found = []
        swapped = [path for path in survey.changed if not self.marks[path] or self._is_folder(path)]
        level = [path for path in survey.unknown + swapped if path not in self.submodules]
        for path in survey.changed:
            self._is_file(path)
        while level := [
            path
            for path in level
            if path.rpartition("/")[2] not in LITTER
            and not GIT_OWN.search(path)
            and (self._is_folder(path) or self._is_file(path))
        ]:
            ignored = self._ignored(level)
            wanted, level = [path for path in level if path not in ignored], []
            for path in wanted:
                if self._is_folder(path):
                    level += [f"{path}/{name}" for name in files.children(f"{self.root}/{path}")]
                else:
                    found.append(path)
        return found

    def _ignored(self, paths: Iterable[str]) -> set[str]:
        # "./" keeps a leading colon from being read as pathspec magic.
        request = _joined(f"./{path}" for path in paths)
        done = self._git.attempt("check-ignore", "--no-index", "-z", "--stdin", input=request, env=self._env)
        if done.returncode > 1:
            raise MachineFault(f"git check-ignore failed: {decode(done.stderr).strip()}")
        return {path[2:] for path in os.fsdecode(done.stdout).split("\0")}

    def _is_folder(self, path: str) -> bool:
        return files.is_folder(f"{self.root}/{path}")

    def _is_file(self, path: str) -> bool:
        """Whether git can store it. It is made readable; a pipe that git would wait on is removed."""
        full = f"{self.root}/{path}"
        mode = os.lstat(full).st_mode
        if stat.S_ISREG(mode) and not mode & stat.S_IRUSR:
            os.chmod(full, mode | stat.S_IRUSR)
        if stat.S_ISFIFO(mode) and path.lower().endswith((".gitignore", ".gitattributes")):
            os.unlink(full)
        return stat.S_ISREG(mode) or (stat.S_ISLNK(mode) and not path.lower().endswith(".gitmodules"))

    def _store(self, survey: files.Survey, new: list[str]) -> str:
        stale = [path for path in survey.changed + survey.missing if self.marks[path]]
        if not stale and not new:
            return self._run("rev-parse", self.base + "^{tree}").decode().strip()
        edited = [path for path in survey.changed if self.marks[path]]
        present = [path for path in edited if os.path.lexists(f"{self.root}/{path}") and self._is_file(path)]
        draft = {"GIT_INDEX_FILE": f"{self.index}.draft"}
        shutil.copyfile(self.index, draft["GIT_INDEX_FILE"])
        # Taking changed files out first makes git read them, whatever their size and times say.
        if stale:
            self._run("update-index", "--force-remove", "-z", "--stdin", input=_joined(stale), env=draft)
        if present or new:
            request = _joined(present + new)
            self._run("update-index", "--add", "--replace", "-z", "--stdin", input=request, env=draft)
        return self._run("write-tree", env=draft).decode().strip()

    def _load(self) -> bool:
        for lock in self._private.glob("*.lock"):
            lock.unlink(missing_ok=True)
        try:
            self.base, self.marks, self.submodules = marshal.loads(self._record.read_bytes())
        except (OSError, EOFError, ValueError, TypeError):
            return False
        return True

    def _begin(self, commit: str) -> None:
        files.empty(self._private)
        make_git_folder(self._private, commit)
        self.base = hashlib.new(_hash_name(commit), b"tree 0\0").hexdigest()
        self.marks, self.submodules = {}, set()

    def _run(self, *args: str, input: bytes = b"", env: Mapping[str, str] = {}) -> bytes:
        return self._git.output(*args, input=input, env={**self._env, **env})

    def _list(self, *args: str) -> list[str]:
        return os.fsdecode(self._run(*args)).split("\0")[:-1]


def _hash_name(commit: str) -> str:
    return "sha256" if len(commit) == 64 else "sha1"


def _joined(paths: Iterable[str]) -> bytes:
    return os.fsencode("".join(path + "\0" for path in paths))
