"""What the briefing shows beyond the list and the spec."""

from tests.toy import feature


def test_small_conventions_and_fixtures_are_shown_so_that_no_session_fetches_them(world):
    shown = {"ai/conventions/errors.md": "Errors go to stderr.", "checks/helpers.py": "def run(): ..."}
    hidden = {"ai/conventions/long.md": "Long. " * 1000, "checks/data/in.py": "A sample", "lib.py": "Product"}
    world.init(feature(1), feature(2), files=shown | hidden).run()
    first, second = (r.texts for r in world.server.requests if r.phase == "Plan" and not r.step)
    assert first[0] == second[0]
    assert all(f'<file path="{path}">\n{text}\n</file>' in first[0] for path, text in shown.items())
    assert not [path for path in hidden if path in first[0]]
    assert "\n- planned: " in first[1]
