"""What a confined sandbox can't see or change."""

import asyncio
import os
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from repository.errors import BadInput, InfrastructureError
from sandbox.options import Service
from tests.components import need
from tests.sandbox.project import alive, eventually, fails, out, sleeper

pytestmark = pytest.mark.slow


def put(path, text="secret"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)
    return path


async def test_no_home_checkout_variable_or_git_config_shows(confined, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "secret")
    confined.git("remote", "add", "origin", "https://me:secret@example.invalid/x")
    hidden = [put(Path.home() / ".ssh/id"), put(confined.root / ".env"), confined.git.common / "config"]
    async with confined.open() as sandbox:
        assert "secret" not in await out(sandbox, "env; git config -l; cat /proc/[0-9]*/environ 2>&1; true")
        for path in hidden:
            assert await fails(sandbox, f"ln -sf '{path}' link; cat link")
            with pytest.raises(FileNotFoundError):
                await sandbox.read("link")
        assert await out(sandbox, "grep -c -e 'CapEff:.0*$' -e 'NoNewPrivs:.1' /proc/self/status") == "2"


async def test_nothing_outside_can_be_written(confined, tmp_path):
    shared = put(tmp_path / "shared/data", "as it was")
    confined.settings["mounts"] = [str(shared.parent)]
    async with confined.open() as sandbox:
        assert await out(sandbox, f"ln -s '{shared}' link; cat link") == "as it was"
        for path in ("link", "/usr/new", "/etc/new", "/new", "/sandbox/objects/new", "/sandbox/guest/new"):
            assert await fails(sandbox, f"echo x >{path}")
            with pytest.raises(OSError):
                await sandbox.write(path, b"x")
        assert await fails(sandbox, "git -c user.name=a -c user.email=a@b commit --allow-empty -m x")
    assert shared.read_text() == "as it was"


async def test_the_user_can_pass_variables(confined, monkeypatch):
    monkeypatch.setenv("DATABASE", "mine")
    confined.settings["pass_env"] = ["DATABASE", "NOT_SET"]
    async with confined.open() as sandbox:
        assert await out(sandbox, "echo $DATABASE") == "mine"


async def test_two_sandboxes_serve_on_port_3000_and_see_only_their_own(confined):
    web = Service(name="web", command="python3 -m http.server 3000", ready=": </dev/tcp/127.0.0.1/3000")
    get = "exec 3<>/dev/tcp/127.0.0.1/3000; printf 'GET /name HTTP/1.0\\r\\n\\r\\n' >&3; tail -1 <&3"
    job = sleeper()
    async with confined.sandboxes() as pool, pool.open(confined.head) as one, pool.open(confined.head) as two:
        assert all(result.ok for result in await asyncio.gather(one.serve([web]), two.serve([web])))
        await out(one, f"echo one >name; {job} &")
        await eventually(lambda: alive(job))
        await out(two, "echo two >name")
        assert [await out(one, get), await out(two, get)] == ["one", "two"]
        with socket.create_server(("127.0.0.1", 0)) as host:
            assert await fails(one, f": </dev/tcp/127.0.0.1/{host.getsockname()[1]}")
        assert job not in await out(two, "ps -eo args") and alive(job)
        assert (
            await out(one, "kill -INT 1; kill -9 1; echo x 2>&- >/proc/1/fd/1; echo still here")
            == "still here"
        )


async def test_toolchains_in_the_home_folder_work_without_their_credentials(on_bubblewrap, monkeypatch):
    home = Path.home()
    node, tool = home / ".nvm/versions/node/v22", home / ".local/share/tools/fmt/bin/fmt"
    put(node / "lib/node_modules/npm/cli", "#!/bin/sh\necho npm")
    put(node / "bin/node", "#!/bin/sh\necho node")
    (node / "bin/npm").symlink_to("../lib/node_modules/npm/cli")
    put(home / ".pyenv/versions/9/bin/snake", "#!/bin/sh\necho snake")
    put(home / ".pyenv/shims/snake", f"#!/bin/sh\n{home}/.pyenv/versions/9/bin/snake")
    put(home / ".rustup/toolchains/cargo", "echo cargo")
    put(home / ".cargo/bin/cargo", '#!/bin/sh\n. "$RUSTUP_HOME/toolchains/cargo"')
    put(home / ".local/bin/other")
    (home / ".local/bin/myfmt").symlink_to(put(tool, "#!/bin/sh\necho fmt"))
    names = (".cargo/credentials.toml", ".local/share/keyrings/key", "code/lib/private", ".netrc")
    secrets = [put(home / name) for name in names] + [
        put(node / "etc/npmrc"),
        put(on_bubblewrap.root / "bin/own"),
    ]
    put(home / "code/bin/script")
    folders = (".pyenv/shims", ".cargo/bin", ".local/bin", "code/bin", "")
    path = [
        Path(sys.executable).parent,
        node / "bin",
        *(home / name for name in folders),
        on_bubblewrap.root / "bin",
    ]
    monkeypatch.setenv("PATH", os.pathsep.join([*map(str, path), ".", os.environ["PATH"]]))
    monkeypatch.delenv("RUSTUP_HOME", raising=False)
    async with on_bubblewrap.open() as sandbox:
        assert (await out(sandbox, "node; npm; snake; cargo; myfmt")).split() == [
            "node",
            "npm",
            "snake",
            "cargo",
            "fmt",
        ]
        assert (await out(sandbox, "python -m pytest --version")).startswith("pytest")
        assert await fails(sandbox, f"touch {node}/bin/new")
        for secret in secrets:
            assert await fails(sandbox, f"test -e '{secret}'"), secret


@pytest.mark.parametrize("bwrap", [None, "#!/bin/sh\necho no namespaces >&2; exit 1"])
def test_with_nothing_to_confine_it_refuses_and_says_what_to_install(project, tmp_path, monkeypatch, bwrap):
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    if bwrap:
        put(tmp_path / "bin/bwrap", bwrap)
    why = "no namespaces" if bwrap else "apt install bubblewrap"
    with pytest.raises(BadInput, match=f"(?s){why}.*apt install docker"):
        project.sandboxes()


def test_a_mount_that_does_not_exist_is_refused(on_bubblewrap):
    on_bubblewrap.settings["mounts"] = ["~/nowhere"]
    with pytest.raises(BadInput, match="nowhere"):
        on_bubblewrap.sandboxes()


async def test_the_number_of_processes_is_limited(confined):
    confined.settings["processes"] = 32
    async with confined.open() as sandbox:
        if confined.settings["sandbox"] == "bubblewrap" and os.getuid() == 0:
            # Linux exempts root from the limit. The unprivileged run sees it bite.
            assert await out(sandbox, "ulimit -u") == "32"
            return
        many = "import subprocess; [subprocess.Popen(['sleep', '1']) for _ in range(64)]"
        assert "BlockingIOError" in (await sandbox.run(f'python3 -c "{many}"', 60)).output


async def test_a_container_runs_as_the_user_with_limited_memory(on_docker):
    on_docker.settings["memory_gb"] = 0.1
    async with on_docker.open() as sandbox:
        assert (await sandbox.run("python3 -c 'b\"x\" * 300_000_000'", 60)).status == 137
        assert await out(sandbox, "id -u") == str(os.getuid())


async def test_a_later_run_removes_the_containers_of_a_dead_one(on_docker):
    slot = Path.home() / ".cache/overnight/sandboxes/other/slot-0"
    left = on_docker.sh(f"docker create --label 'overnight.slot={slot}' $TEST_IMAGE true").strip()
    async with on_docker.sandboxes():
        assert left not in on_docker.sh("docker ps -aq --no-trunc")


async def test_an_image_is_built_from_a_dockerfile_that_gets_no_files(on_docker):
    base = on_docker.settings.pop("image")
    on_docker.settings = {"dockerfile": "Dockerfile"}
    on_docker.commit({"Dockerfile": f"FROM {base}\nENV MADE=here\n"})
    async with on_docker.open() as sandbox:
        assert await out(sandbox, "echo $MADE") == "here"
    on_docker.commit({"Dockerfile": f"FROM {base}\nCOPY app.txt /\n"})
    with pytest.raises(BadInput, match="COPY"):
        await on_docker.sandboxes().__aenter__()
    on_docker.commit({"Dockerfile": f"FROM {base}\nRUN rm /usr/bin/python3\n"})
    with pytest.raises(InfrastructureError, match="python3"):
        async with on_docker.open():
            pass


def test_all_of_it_holds_for_an_unprivileged_user(on_bubblewrap):
    if os.getuid():
        pytest.skip("this run is unprivileged already")
    need(shutil.which("setpriv"), "setpriv")
    here = Path(__file__).parent
    # A private view of the machine, in which that user can reach this Python and these tests.
    needed = [Path(path).resolve() for path in (sys.base_prefix, sys.prefix, here.parent.parent)]
    closed = {folder for path in needed for folder in path.parents if not folder.stat().st_mode & 0o001}
    view = ["bwrap", "--dev-bind", "/", "/", "--die-with-parent"]
    view += [word for folder in sorted(closed) for word in ("--tmpfs", folder)]
    for path in needed:
        view += ["--dir", path, "--ro-bind", path, path]
    user = [
        "--perms",
        "1777",
        "--tmpfs",
        "/var/tmp",
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
    ]
    tests = [here / f"test_{name}.py" for name in ("conformance", "confinement", "checkout", "limits")]
    chosen = (
        "not docker and not worktree and not container and not 500 and not disk and not random and not image"
    )
    command = [*view, *user, sys.executable, "-m", "pytest", "-q", "-pno:cacheprovider", "-k", chosen, *tests]
    env = {"PATH": os.defpath, "HOME": "/var/tmp", "TMPDIR": "/var/tmp", "CI": "true"}
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr


async def test_a_hidden_folder_shows_through_no_mount(confined, tmp_path):
    shown, link = tmp_path / "shown", tmp_path / "link"
    (shown / "secret/deep").mkdir(parents=True)
    (shown / "secret/deep/answers").write_text("42")
    (shown / "open").write_text("open")
    link.symlink_to(shown)
    confined.settings["mounts"] = [str(shown), str(link), str(shown / "secret/deep")]
    confined.settings["hide"] = [str(link / "secret"), str(confined.root), str(tmp_path / "absent")]
    async with confined.open() as sandbox:
        assert await out(sandbox, f"cat {shown}/open {link}/open; git show HEAD:app.txt") == "openopenone"
        assert await out(sandbox, f"find {shown}/secret {link}/secret -mindepth 1") == ""
        assert await fails(sandbox, f"touch {shown}/secret/new")


async def test_a_hidden_folder_of_the_system_is_empty(on_bubblewrap):
    on_bubblewrap.settings["hide"] = ["/usr/share"]
    async with on_bubblewrap.open() as sandbox:
        assert await out(sandbox, "ls -A /usr/share") == ""
