from types import SimpleNamespace

from gate.checks import Checks
from gate.testfiles import SourceIndex, collected_files
from repository.layout import Layout

SAVE = "def test_save(): pass\n"


def test_a_result_is_matched_to_its_own_file_among_others_with_the_same_names():
    go = "func TestSave(t *testing.T) {}\n"
    files = {
        "own/user.sh": ("", "checks::user"),
        "own/user_admin.sh": ("", "checks::user_admin"),
        "tests/test_user.py": (SAVE, "tests.test_user::test_save"),
        "tests/api/test_user.py": (SAVE, "tests.api.test_user::test_save[a.b/c]"),
        "user/save_test.go": (go, "shop/user::TestSave/empty"),
        "cart/save_test.go": (go, "shop/cart::TestSave"),
        "test/a.test.js": ('it("saves", f)', "user > saves"),
        "test/b.test.js": ('it("never saves", f)', "admin never saves"),
        "test/c.test.js": ('it("ok", f)', "ok"),
        "web/test/d.test.ts": ("it.each(rows)(title, f)", "test/d.test.ts::row 1"),
        "src/user.rs": ("#[test] fn saves_it() {}", "shop::user::tests::saves_it"),
        "src/cart.rs": ("#[test] fn saves_it() {}", "shop::cart::tests::saves_it"),
    }
    index = SourceIndex((path, source) for path, (source, _) in files.items())
    for path, (_, test) in files.items():
        assert (index.file_of(test), index.sources(test)) == (path, {path})
    assert index.file_of("elsewhere::unknown") == ""


def test_an_inherited_test_is_a_result_of_the_file_that_runs_it():
    index = SourceIndex(
        {"tests/test_base.py": SAVE, "tests/test_cart.py": "class TestCart(Base): ..."}.items()
    )
    test = "tests.test_cart.TestCart::test_save"
    assert index.file_of(test) == "tests/test_cart.py"
    assert index.sources(test) == {"tests/test_base.py", "tests/test_cart.py"}


def test_ten_thousand_results_in_a_thousand_files_with_the_same_names_are_told_apart():
    source = "".join(f"def test_{number}(): pass\n" for number in range(10))
    index = SourceIndex((f"p{file}/test_it.py", source) for file in range(1000))
    for file in range(1000):
        for number in range(10):
            assert index.file_of(f"p{file}.test_it::test_{number}") == f"p{file}/test_it.py"


def test_no_result_is_expected_from_a_helper():
    tests = ["own/a.sh", "src/a.test.ts", "tests/test_a.py", "x/a_test.go"]
    others = ["tests/conftest.py", "tests/factories.js", "x/test_utils.go", "vendor/a_test.go", "src/a.ts"]
    snapshot = SimpleNamespace(files=tests + others, layout=Layout())
    assert collected_files(snapshot, Checks(suite="run {report} own/*.sh tests/*.py")) == tests
