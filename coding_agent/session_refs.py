"""Refs that keep `git gc` from deleting the objects that a session's checkpoint names."""

from collections.abc import Callable, Collection

from repository.git import Git

SESSIONS = "refs/overnight/sessions"


def protect(git: Git, session: str, objects: Collection[str]) -> None:
    """Give each object a ref, which lasts until `release`."""
    _update(git, [f"update {SESSIONS}/{session}/{id} {id}" for id in objects])


def release(git: Git, is_over: Callable[[str], bool]) -> None:
    """Delete the refs of each session whose name passes this test."""
    refs = git("for-each-ref", "--format=%(refname)", SESSIONS).splitlines()
    _update(git, [f"delete {ref}" for ref in refs if is_over(ref.split("/")[3])])


def files_ref(session: str) -> str:
    """Names the tree of a session's files, from the moment that it pauses until it is resumed."""
    return f"{SESSIONS}/{session}/files"


def all_exist(git: Git, base: str, objects: Collection[str]) -> bool:
    """Whether the repository has `base`, and these objects with everything that they add to it."""
    return git.ask("rev-list", "--objects", "--quiet", *objects, f"^{base}", "--") is not None


def _update(git: Git, commands: list[str]) -> None:
    if commands:
        git("update-ref", "--stdin", input="".join(f"{command}\n" for command in commands).encode())
