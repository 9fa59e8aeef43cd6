"""The stat cache, hidden folders and the copying of an environment. No process is started."""

import os

from sandbox import files
from sandbox.backends.base import HiddenFolders
from sandbox.environments import CachedEnvironment


def make(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("one")
    return str(root)


def test_a_scan_finds_edits_that_keep_size_and_time_and_follows_no_link(tmp_path):
    root = make(tmp_path / "root", "same", "edited", "gone", "lib/a")
    known = files.fingerprints(root, files.walk(root))
    before = os.stat(f"{root}/edited")
    (tmp_path / "root/edited").write_text("two")
    os.utime(f"{root}/edited", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.unlink(f"{root}/gone")
    os.rename(f"{root}/lib", tmp_path / "outside")
    os.symlink(tmp_path / "outside", f"{root}/lib")
    make(tmp_path / "root", "new/deep/file", "skipped")

    scan = files.scan(root, known, skip={"skipped"})

    assert sorted(scan.changed) == ["edited", "lib"]
    assert (scan.missing, scan.unknown) == (["gone", "lib/a"], ["new"])


def test_removing_a_locked_folder_leaves_what_its_links_point_at(tmp_path):
    make(tmp_path, "root/locked/file", "outside/file")
    (tmp_path / "root/link").symlink_to(tmp_path / "outside")
    (tmp_path / "root/locked").chmod(0)
    files.remove(tmp_path / "root")
    assert files.walk(str(tmp_path)) == ["outside", "outside/file"]


def test_a_hidden_folder_is_covered_and_mounts_from_it_are_dropped(tmp_path):
    make(tmp_path, "data/answers/deep/file")
    mounts = {"/data": f"{tmp_path}/data", "/deep": f"{tmp_path}/data/answers/deep"}
    masked = HiddenFolders([f"{tmp_path}/data/answers"]).mask(mounts, tmp_path / "empty")
    assert masked == {"/data": f"{tmp_path}/data", "/data/answers": f"{tmp_path}/empty"}


def test_copying_an_environment_undoes_changes_and_skips_a_folder_without_a_parent(tmp_path):
    make(tmp_path / "cache", "home/tool", "repo/web/node_modules/package")
    (workdir := tmp_path / "workdir").mkdir()
    folders = {"home": ["tool"], "repo/web/node_modules": ["package"]}
    environment = CachedEnvironment(tmp_path / "cache", "id", folders)
    environment.copy_to(workdir, {})
    (workdir / "home/tool").write_text("two")
    make(workdir, "home/extra")

    environment.copy_to(workdir, {})

    assert {path.name: path.read_text() for path in (workdir / "home").iterdir()} == {"tool": "one"}
    assert not (workdir / "repo").exists()
