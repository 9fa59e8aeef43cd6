"""A sandbox that stands for a fresh clone."""

import pytest

from tests.sandbox.project import fails, out

pytestmark = pytest.mark.slow


async def test_code_that_names_the_path_of_the_agent_fails_there(confined):
    head = confined.head
    async with confined.sandboxes() as pool, pool.open(head, landed=head, keep="session") as agents:
        command = f"cat {agents.root}/app.txt"
        assert await out(agents, command) == "one"
        async with pool.open(head) as clone:
            assert await fails(clone, command)
            assert await out(clone, "git status --short; git rev-parse --show-toplevel") == clone.root
            assert (await out(clone, "echo $PATH")).startswith(f"{clone.root}/.venv/bin:")
        async with pool.open(head, landed=head) as warm:
            assert warm.root == agents.root


async def test_selinux_denies_a_container_no_mount_and_nothing_is_relabelled(on_docker):
    async with on_docker.open() as sandbox:
        containers = on_docker.sh("docker ps -q --filter label=overnight.slot").split()
        await out(sandbox, "true")
        shape = "{{.Config.Labels}} {{.HostConfig.SecurityOpt}} {{.HostConfig.Binds}}"
        rows = on_docker.sh(f"docker inspect -f '{shape}' {' '.join(containers)} || true").splitlines()
    [own] = [row for row in rows if str(on_docker.root.parent) in row]
    assert own.endswith("label=disable] []")
