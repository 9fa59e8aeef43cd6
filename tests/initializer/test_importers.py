import json
import random
import sqlite3
from contextlib import closing

import pytest

from initializer.importers import CLAIMED, import_features
from repository.errors import BadInput
from repository.features import FeatureList

QUICKSTART = [
    {"category": "functional", "description": "登录 works", "steps": ["Open /", "Log in"], "passes": True},
    {"category": "style", "description": "The café is blue", "steps": [], "passes": False},
]
OURS = {"id": "login", "name": "Log in", "test_case": "It works"}


@pytest.fixture
def load(tmp_path):
    def load(data):
        file = tmp_path / "list"
        file.write_bytes(data if isinstance(data, bytes) else json.dumps(data).encode())
        return import_features(file)

    return load


def autoforge(path, rows):
    """A database as a running AutoForge leaves it, with its rows still in the -wal file."""
    database = sqlite3.connect(path)
    database.executescript(
        "PRAGMA journal_mode=WAL; CREATE TABLE features (id INTEGER PRIMARY KEY, priority INTEGER,"
        " name VARCHAR(255), description TEXT, steps JSON, passes BOOLEAN, dependencies JSON)"
    )
    database.executemany("INSERT INTO features VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    database.commit()
    return closing(database)


def test_the_quickstarts_steps_become_the_test_case_and_its_passes_a_note(load):
    first, second = load(QUICKSTART)
    assert (first.id, first.name, first.test_case) == ("F001", "登录 works", "登录 works\n- Open /\n- Log in")
    assert (first.passes, first.notes) == (False, CLAIMED)
    assert (second.id, second.test_case, second.notes) == ("F002", "The café is blue", "")


def test_a_bom_and_crlf_change_nothing(load):
    saved = json.dumps(QUICKSTART, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode("utf-8-sig")
    assert load(saved) == load(QUICKSTART)


def test_ralphs_stories_come_in_the_order_of_their_priority(load):
    stories = [
        {
            "id": "US-001",
            "title": "Later",
            "description": "As a user",
            "priority": 10,
            "notes": "Mind the cache",
        },
        {"id": "US-002", "title": "Sooner", "acceptanceCriteria": ["It shows"], "priority": 2},
    ]
    first, second = load({"project": "shop", "branchName": "ralph/shop", "userStories": stories})
    assert (first.id, first.name, first.test_case) == ("F001", "Sooner", "Sooner\n- It shows")
    assert (second.name, second.test_case, second.notes) == ("Later", "As a user", "Mind the cache")


def test_autoforges_database_is_read_with_its_wal_and_left_as_it_was(tmp_path):
    rows = [(1, 5, "Pay", "Pay by card", '["Click"]', None, "[7]"), (7, 1, "Cart", "Add", "[]", 1, None)]
    path = tmp_path / "features #1?.db"
    with autoforge(path, rows):
        before = {file: file.read_bytes() for file in tmp_path.iterdir()}
        cart, pay = import_features(path)
        assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
        assert len(before) == 3
    assert (cart.id, cart.name, cart.passes, cart.notes) == ("F001", "Cart", False, CLAIMED)
    assert (pay.test_case, pay.depends_on, pay.notes) == ("Pay by card\n- Click", ["F001"], "")


def test_our_own_list_keeps_its_ids_and_unknown_fields(load):
    listed = [
        OURS | {"passes": True, "attempts": 3, "owner": "x"},
        OURS | {"id": "F9", "depends_on": ["login"]},
    ]
    first, second = load({"version": 1, "features": listed})
    assert first.model_dump() == OURS | {"depends_on": [], "passes": False, "notes": CLAIMED, "owner": "x"}
    assert (second.id, second.depends_on) == ("F9", ["login"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'[\r\n{"description": "a"}\r\n{}]', "list, line 3, column 1: Expecting ','"),
        (b"", "line 1"),
        ("[]".encode("utf-16"), "Save the file as UTF-8"),
        (b"SQLite format 3\0 and no more", "AutoForge's database"),
        ([], "holds no features"),
        ({"tasks": []}, "no feature list that Overnight knows"),
        (7, "no feature list that Overnight knows"),
        (["Log in"], r"\[0\].*must be an object"),
        ([{"name": "a"}, {"steps": ["x"]}], r"\[1\].*needs a name or a description"),
        ({"userStories": [{"title": "a", "priority": "high"}]}, r"userStories\[0\].priority"),
        ({"userStories": [{"id": "US-1", "title": "a"}] * 2}, "US-1 is a duplicate"),
        ([{"id": 4, "name": "a", "dependencies": [9]}], "4 depends on 9, which is unknown"),
        ([{"id": n, "name": "a", "dependencies": [9 - n]} for n in (4, 5)], "cycle: 4 -> 5 -> 4"),
        ({"version": 2, "features": [OURS]}, "newer Overnight"),
        ({"features": [OURS, OURS]}, "login is a duplicate"),
        ([{"name": "a"}] * 20_001, "limit of 20,000 features"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named(load, data, message):
    with pytest.raises(BadInput, match=message):
        load(data)


def test_a_file_that_is_missing_a_folder_or_too_large_is_refused(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(60_000_000)
    for name, message in [("missing", "No such file"), (".", "directory"), ("large", "limit of 50 MB")]:
        with pytest.raises(BadInput, match=message):
            import_features(tmp_path / name)


def test_a_broken_cell_names_its_feature(tmp_path):
    with (
        autoforge(tmp_path / "features.db", [(3, 1, "a", "b", "[oops", 0, None)]),
        pytest.raises(BadInput, match="`steps` of feature 3"),
    ):
        import_features(tmp_path / "features.db")


@pytest.mark.parametrize("seed", range(10))
def test_any_graph_keeps_its_order_and_edges(load, seed):
    chance = random.Random(seed)
    rows = [
        {
            "id": n,
            "name": str(n),
            "priority": chance.randrange(5),
            "dependencies": chance.sample(range(n), n // 9),
        }
        for n in range(40)
    ]
    chance.shuffle(rows)
    features = load(rows)
    numbers = {feature.id: int(feature.name) for feature in features}
    assert [(numbers[f.id], [numbers[id] for id in f.depends_on]) for f in features] == [
        (row["id"], row["dependencies"]) for row in sorted(rows, key=lambda row: row["priority"])
    ]
    assert FeatureList.parse(FeatureList(features=features).text().encode(), "ours").features == features
