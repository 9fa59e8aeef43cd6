"""Keeping the machine awake. No logind runs here, so a script stands in for `systemd-inhibit`."""

import os
import subprocess

import pytest

from overnight import awake


@pytest.mark.slow
@pytest.mark.parametrize("denied", [False, True])
def test_a_refusal_is_told_with_the_command_that_lifts_it(tmp_path, monkeypatch, denied):
    refuse = '[ "$3" = --what=sleep ] && echo "Failed to inhibit: Access denied" >&2 && exit 1'
    held = tmp_path / "held"
    program = tmp_path / "systemd-inhibit"
    program.write_text(f'#!/bin/sh\n{refuse if denied else ""}\necho "$3" > {held}; "$4"; rm {held}\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.defpath}")
    monkeypatch.setattr(awake, "has_systemd", lambda: True)
    told = []
    with awake.awake(told.append):
        assert held.read_text() == ("--what=idle\n" if denied else "--what=sleep\n")
    assert len(told) == denied
    if denied:
        assert "Access denied" in told[0]
        echo = told[0].partition("run: ")[2].partition(" | sudo tee /etc/polkit-1/rules.d/")[0]
        assert subprocess.check_output(["sh", "-c", echo], text=True).startswith("polkit.addRule(")
