"""`overnight doctor` prints the commands that mend a machine on which nothing can confine."""

import pytest

from sandbox.backends import bubblewrap
from tests.running import program


def test_apparmor_and_a_stopped_docker_each_get_their_commands(world):
    program(world, "bwrap", "echo 'bwrap: setting up uid map: Permission denied' >&2; exit 1")
    env = {"OVERNIGHT_SANDBOX": "auto", "DOCKER_HOST": f"unix://{world.home}/none"}
    rows = [row.strip() for row in world.overnight("doctor", status=3, env=env).out.splitlines()]
    assert "sudo apparmor_parser -r /etc/apparmor.d/bwrap-userns-restrict" in rows
    assert any("`sudo systemctl start docker`" in row for row in rows)


@pytest.mark.slow
def test_user_namespaces_that_are_turned_off_get_their_command(tmp_path, monkeypatch):
    (tmp_path / "user").mkdir()
    (tmp_path / "user/max_user_namespaces").write_text("0\n")
    (tmp_path / "bwrap").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(bubblewrap, "SYSCTL", tmp_path)
    assert "echo user.max_user_namespaces=15000 | sudo tee" in bubblewrap.obstacle()
