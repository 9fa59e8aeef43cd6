"""Git's attributes, which say how a file is converted on its way into a commit and out of one."""

import os
import tempfile
from collections.abc import Collection, Mapping

from repository.git import Git, TreeEntry
from repository.private_git import nul_terminated

CHECK = ("check-attr", "-z", "--stdin")


def is_attributes_file(path: str) -> bool:
    return path == ".gitattributes" or path.endswith("/.gitattributes")


def values(answer: bytes, name: str) -> dict[str, str]:
    """Parse the output of `CHECK`. Return the value of this attribute for each path that has one."""
    fields = os.fsdecode(answer).split("\0")
    rows = zip(fields[::3], fields[1::3], fields[2::3], strict=False)
    return {
        path: value
        for path, key, value in rows
        if key == name and value not in ("unspecified", "unset", "set", "")
    }


def filters(git: Git, files: Mapping[str, TreeEntry], paths: Collection[str]) -> dict[str, str]:
    """Return the filter of each of these paths that has one, in a tree with these files. No filter is run."""
    if not paths:
        return {}
    rules = [f"{entry.mode} {entry.id}\t{path}" for path, entry in files.items() if is_attributes_file(path)]
    # Before 2.40, git reads attributes from an index or a checkout, but not from a tree.
    with tempfile.TemporaryDirectory() as folder:
        env = {"GIT_INDEX_FILE": f"{folder}/index"}
        if rules:
            git.output("update-index", "-z", "--index-info", input=nul_terminated(rules), env=env)
        return values(
            git.output(*CHECK, "--cached", "filter", input=nul_terminated(paths), env=env), "filter"
        )
