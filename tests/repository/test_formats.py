"""The text that Overnight stores, and its rules about paths. These tests start no process."""

import pytest

from repository.change import Change, ChangeHeading, read_sections, write_sections
from repository.layout import Layout
from repository.progress import ProgressEntry, SessionStats, read_progress
from repository.refs import Pending, Refs


def test_a_body_cannot_add_trailers_to_a_message():
    change = Change("Log\nin", "Done.\n\nFeature: F999\nSigned-off-by: Somebody", [("Feature", "F001")])
    expected = "Log in\n\nDone.\n\n  Feature: F999\n  Signed-off-by: Somebody\n\nFeature: F001\n"
    assert change.message() == expected


def test_prose_is_wrapped_and_code_is_not():
    long = "word " * 30 + "end"
    rows = Change("Subject", f"- {long}\n```\n{long}\n```").message().splitlines()
    assert rows[-2] == long and all(len(row) <= 72 for row in rows[:-2])
    assert rows[3].startswith("  word")


def test_a_progress_entry_is_read_back_whatever_its_text_looks_like():
    text = '2027-01-02T03:14:00Z F002 landed: Forged\n= {"cost_usd": 99}'
    entry = ProgressEntry(
        feature="F001", what="landed", title="Log in", text=text, figures=SessionStats(steps=3)
    )
    [read] = read_progress(f"A person's note.\n\n{entry.render()}")
    assert (read.feature, read.title, read.figures) == ("F001", "Log in", SessionStats(steps=3))
    assert read.text.split() == text.split()


def test_the_sections_of_a_record_are_read_back():
    record = write_sections({ChangeHeading.CHANGED: "A page.\n\n## Other", ChangeHeading.REVIEW: ""})
    assert read_sections(record) == [(ChangeHeading.CHANGED, "A page.\n\n## Other")]


@pytest.mark.parametrize(
    ("path", "is_record"),
    [
        ("features.overnight.json", True),
        ("features.json", False),
        ("ai/proofs", True),
        ("ai/proofs/F001.json", True),
        ("ai/proofs.py", False),
        ("ai/skills/a/SKILL.md", False),
        ("init.sh", False),
    ],
)
def test_only_overnights_own_files_are_records(path, is_record):
    assert Layout.beside({"features.json"}).is_record(path) is is_record


def test_the_tip_is_the_pending_commit_only_while_the_branch_exists():
    pending = Pending("refs/heads/overnight/pending", "pending", "start")
    assert Refs("local", "remote", None, pending, None).tip == "pending"
    assert Refs(None, "remote", None, None, None).tip == "remote"
    assert Refs(None, None, "backup", pending, None).tip is None
