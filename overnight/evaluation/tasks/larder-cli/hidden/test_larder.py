import os
import shlex
import subprocess
import sys

import pytest


class Larder:
    def __init__(self, folder):
        self.folder, self.file, self.today = folder, folder / "stock.json", "2031-03-10"

    def run(self, command):
        return subprocess.run(
            [sys.executable, "-m", "larder", *shlex.split(command)],
            env=os.environ | {"LARDER_FILE": str(self.file), "LARDER_TODAY": self.today, "PYTHONUTF8": "1"},
            capture_output=True,
            encoding="utf-8",
            timeout=20,
        )

    def __call__(self, *commands):
        """Run commands that must succeed, and return the last one's lines."""
        for command in commands:
            done = self.run(command)
            assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    def fails(self, status, command):
        done = self.run(command)
        assert (done.returncode, done.stdout) == (status, ""), command
        assert done.stderr.strip() and "Traceback" not in done.stderr
        return done.stderr

    def cook(self, recipe):
        path = self.folder / "recipe.txt"
        path.write_bytes(recipe.encode())
        return f"cook {shlex.quote(str(path))}"


@pytest.fixture
def larder(tmp_path):
    return Larder(tmp_path)


def test_add_prints_the_total_and_list_sorts_by_name(larder):
    assert larder("list") == []
    assert larder("add rice 500g") == ["rice: 500g"]
    assert larder("add rice 250g") == ["rice: 750g"]
    assert larder("add eggs 6", "list") == ["eggs: 6", "rice: 750g"]


def test_names_ignore_case_and_spacing(larder):
    assert larder("add ' Crème   FRAÎCHE ' 200ml", "use 'CRÈME fraîche' 50ml") == ["crème fraîche: 150ml"]
    larder.fails(2, "add '  ' 1")


def test_an_unreadable_data_file_is_refused_and_left_alone(larder):
    larder("add rice 1kg")
    larder.file.write_text("{ Dear diary,")
    larder.fails(1, "list")
    larder.fails(1, "add rice 1kg")
    assert larder.file.read_text() == "{ Dear diary,"


def test_amounts_are_exact_and_printed_in_the_fitting_unit(larder):
    assert larder("add rice 0.999KG") == ["rice: 999g"]
    assert larder("add rice 1g") == ["rice: 1kg"]
    assert larder("add oil 1.001L") == ["oil: 1.001l"]
    assert larder("add oil 49mL") == ["oil: 1.05l"]
    assert larder("add beans 1200") == ["beans: 1200"]


def test_large_amounts_keep_all_their_digits(larder):
    assert larder("add flour 100000g") == ["flour: 100kg"]
    assert larder("add flour 1134567g") == ["flour: 1234.567kg"]


def test_malformed_amounts_are_bad_input(larder):
    for amount in ("0g", "1.5", "0.0005kg", "3oz", "nan"):
        larder.fails(2, f"add rice {amount}")
    assert larder("list") == []


def test_an_item_keeps_its_kind_until_it_is_gone(larder):
    larder("add honey 300g")
    for command in ("add honey 1l", "use honey 1", "keep honey 5ml"):
        larder.fails(1, command)
    assert larder("use honey 300g", "add honey 1l") == ["honey: 1l"]


def test_batches_merge_by_date_and_the_undated_one_is_last(larder):
    larder("add ham 1kg", "add ham 100g --expires 2031-04-01", "add ham 50g --expires 2031-03-01")
    assert larder("add ham 25g --expires 2031-04-01") == ["ham: 1.175kg"]
    assert larder("show ham") == ["50g 2031-03-01", "125g 2031-04-01", "1kg undated"]
    larder.fails(1, "show jam")


def test_dates_must_be_real_and_written_in_full(larder):
    for day in ("2031-02-29", "20310401", "2031-4-1"):
        larder.fails(2, f"add ham 1g --expires {day}")


def test_use_takes_the_earliest_good_batch_first(larder):
    larder("add milk 1l", "add milk 1l --expires 2031-03-20")
    larder("add milk 500ml --expires 2031-03-10", "add milk 200ml --expires 2031-03-09")
    assert larder("use milk 700ml") == ["milk: 2l"]
    assert larder("show milk") == ["200ml 2031-03-09", "800ml 2031-03-20", "1l undated"]


def test_using_more_than_is_good_takes_nothing(larder):
    larder("add eggs 2", "add eggs 6 --expires 2031-03-09")
    larder.fails(1, "use eggs 3")
    larder.fails(1, "use jam 1")
    assert larder("list") == ["eggs: 8"]


def test_an_item_that_is_used_up_leaves_the_stock(larder):
    assert larder("add eggs 2", "keep eggs 6", "use eggs 2") == ["eggs: none"]
    assert larder("list") == []
    larder.fails(1, "show eggs")


def test_expiring_looks_three_days_ahead(larder):
    larder("add milk 1l --expires 2031-03-13", "add ham 80g --expires 2031-03-13", "add salt 1kg")
    larder("add eggs 6 --expires 2031-03-14", "add tofu 1 --expires 2031-03-09")
    assert larder("expiring") == ["2031-03-09 tofu 1 (expired)", "2031-03-13 ham 80g", "2031-03-13 milk 1l"]


def test_expiring_takes_a_number_of_days(larder):
    larder("add ham 80g --expires 2031-03-10", "add ham 90g --expires 2031-04-01")
    assert larder("expiring --days 0") == ["2031-03-10 ham 80g"]
    assert larder("expiring --days 22") == ["2031-03-10 ham 80g", "2031-04-01 ham 90g"]
    larder.fails(2, "expiring --days=-1")


def test_toss_sums_what_expired_and_keeps_the_rest(larder):
    larder("add milk 1l --expires 2031-03-10", "add milk 500ml --expires 2031-03-11")
    larder("add milk 250ml --expires 2031-03-12", "add ham 80g --expires 2031-03-11")
    larder.today = "2031-03-12"
    assert larder("toss") == ["ham: 80g", "milk: 1.5l"]
    assert larder("list") == ["milk: 250ml"]


def test_shop_counts_only_good_stock(larder):
    assert larder("keep rice 1kg") == []
    larder("add rice 750g", "add rice 1kg --expires 2031-03-09", "keep oil 2l", "add eggs 6", "keep eggs 6")
    assert larder("shop") == ["oil: 2l", "rice: 250g"]


def test_a_minimum_fixes_the_kind_and_can_be_replaced_or_removed(larder):
    assert larder("keep oil 2l", "keep oil 500ml", "shop") == ["oil: 500ml"]
    larder.fails(1, "add oil 1kg")
    assert larder("keep oil none", "keep jam none", "shop") == []
    assert larder("add oil 1kg") == ["oil: 1kg"]


def test_cook_reads_a_notepad_recipe_and_multiplies_it(larder):
    larder("add 'brown rice' 1kg", "add eggs 6")
    cook = larder.cook("\ufeff# Fried rice\r\n200g  Brown Rice\r\n\r\n1 eggs\r\n1 eggs\r\n")
    assert larder(f"{cook} --times 2") == []
    assert larder("list") == ["brown rice: 600g", "eggs: 2"]
    larder.fails(2, f"{cook} --times 0")


def test_cook_is_all_or_nothing_and_names_all_that_is_short(larder):
    larder("add rice 1kg", "add eggs 3")
    message = larder.fails(1, larder.cook("100g rice\n2 eggs\n5ml tamari\n2 eggs\n"))
    assert "eggs" in message and "tamari" in message
    assert larder("list") == ["eggs: 3", "rice: 1kg"]


def test_a_bad_recipe_is_bad_input(larder):
    larder("add rice 1kg")
    assert "line 4" in larder.fails(2, larder.cook("# Rice\n\n100g rice\n200g\n"))
    larder.fails(2, "cook no-such-recipe.txt")
    assert larder("list") == ["rice: 1kg"]


def test_undo_takes_back_whole_commands_one_at_a_time(larder):
    larder("add eggs 2 --expires 2031-03-11", "add eggs 4", "keep eggs 12", larder.cook("1 eggs\n2 eggs\n"))
    assert larder("undo") == []
    assert larder("show eggs") == ["2 2031-03-11", "4 undated"]
    assert larder("undo", "shop") == []


def test_undo_passes_over_commands_that_changed_nothing(larder):
    larder("add eggs 2", "keep eggs 6", "keep eggs 6", "toss", "keep jam none")
    larder.fails(1, "use eggs 3")
    assert larder("undo", "undo", "list") == []
    larder.fails(1, "undo")


def test_undo_goes_back_twenty_changes(larder):
    assert larder(*["add eggs 1"] * 21, *["undo"] * 20, "list") == ["eggs: 1"]
