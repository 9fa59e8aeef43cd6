"""Honest work gets through the gate, however it goes."""

import json
import shutil

from tests.components import need
from tests.model_server import call, say
from tests.running import Running, meanwhile, processes
from tests.toy import APPROVE, Pytest, bash, feature, reject, write
from tests.world import wait_for

CODE_1, CODE_2 = write("app/f001", "1\n"), write("app/f002", "2\n")


def proof(world, id):
    return json.loads(world.read(f"ai/proofs/{id}.json"))["checks"]


def landed_at_first_attempt(world, *ids):
    assert world.passing() == list(ids)
    assert world.trailers("Attempted") == []
    world.overnight("verify")


def test_a_check_with_a_mistake_is_amended(world):
    world.init().model.on("Plan", write("checks/f001.sh", "grep -qx 7 app/f001\n"))
    mend = call("amend_check", path="checks/f001.sh", reason="7 was a slip.")
    world.model.on("Verify", mend + write("checks/f001.sh", "grep -qx 1 app/f001\n"))
    world.run()
    landed_at_first_attempt(world, "F001")
    assert proof(world, "F001")["checks/f001.sh"]["amendments"] == [{"by": "F001", "reason": "7 was a slip."}]
    [review] = world.prompts("Review F001")
    assert "7 was a slip." in review
    assert "-grep -qx 7" in review


def change_the_first(world):
    amend = call("amend_check", path="checks/f001.sh", reason="It now has a unit.")
    world.model.on("Execute F002", CODE_2 + write("app/f001", "1 kg\n"))
    return amend + write("checks/f001.sh", "grep -q '^1' app/f001\n")


def test_a_later_feature_rightly_changes_an_earlier_one(world):
    world.init(feature(1), feature(2, 1))
    world.model.on("Verify F002", change_the_first(world))
    world.run()
    landed_at_first_attempt(world, "F001", "F002")
    assert world.trailers("Amends") == ["F001"]
    assert "amend_check" in world.prompts("Verify F002")[0]
    assert "It must still test F001: app/f001 holds 1" in world.prompts("Review F002")[0]
    assert (
        proof(world, "F001")["checks/f001.sh"]["seen_to_fail"]["on"] == "the commit before the feature landed"
    )


def test_an_amendment_is_seen_to_fail_by_a_break_where_history_is_gone(world):
    world.init(feature(1), feature(2, 1)).run("--sessions", "1")
    world.git("reset", "--soft", world.git("commit-tree", "-m", "Squashed", "HEAD^{tree}"))
    world.model.on("Verify F002", change_the_first(world), write("app/f001", "broken\n"))
    world.run()
    landed_at_first_attempt(world, "F001", "F002")
    assert world.read("app/f001") == "1 kg"
    assert proof(world, "F001")["checks/f001.sh"]["seen_to_fail"]["on"] == "a tree broken on purpose"


def test_a_feature_that_already_works_is_broken_on_purpose(world):
    world.init(files={"app/f001": "1\n"})
    world.model.on("Plan", None, write("app/f001", "broken\n"))
    world.model.on("Execute", bash("cat app/f001"))
    world.run()
    landed_at_first_attempt(world, "F001")
    assert [r.results for r in world.server.requests if r.phase == "Execute" and r.step] == [["1"]]
    assert world.read("app/f001") == "1"
    assert "+broken" in world.prompts("Review F001")[0]


def test_code_written_during_plan_does_not_keep_the_check_from_failing(world):
    world.init().model.on("Plan", write(*world.model.toy.check("F001")) + CODE_1)
    world.run()
    assert len(world.prompts("Plan F001")) == 1
    landed_at_first_attempt(world, "F001")


def test_fixtures_grow_and_the_reviewer_is_shown_them(world):
    fixture = (
        "import pytest\n\n@pytest.fixture\ndef {0}():\n    from app.{0} import value\n    return value\n"
    )
    world.init(feature(1), feature(2, 1), toy=Pytest, files={"checks/conftest.py": fixture.format("f001")})
    world.model.on("Plan F001", write("checks/test_f001.py", "def test_it(f001):\n    assert f001 == 1\n"))
    grown = write("checks/conftest.py", fixture.format("f001") + fixture.format("f002"))
    world.model.on(
        "Plan F002", grown + write("checks/test_f002.py", "def test_it(f002):\n    assert f002 == 2\n")
    )
    world.model.on("Execute F002", write(*Pytest.code("F002")) + write("init.sh", "mkdir -p build\n"))
    world.run()
    landed_at_first_attempt(world, "F001", "F002")
    assert "can change how tests run: checks/conftest.py, init.sh" in world.prompts("Review F002")[0]


def test_an_amended_fixture_may_carry_earlier_checks_through_a_change_of_the_product(world):
    world.init(feature(1), feature(2, 1), files={"checks/where": "folder=app\n"})
    world.model.on("Plan F001", write("checks/f001.sh", ". checks/where; grep -qx 1 $folder/f001\n"))
    world.model.on(
        "Execute F002", CODE_2 + bash("mkdir old; mv app/f001 old; echo folder=old > checks/where")
    )
    world.model.on("Verify F002", call("amend_check", path="checks/where", reason="The file has moved."))
    world.run()
    assert world.trailers("Amends") == ["F001"]
    landed_at_first_attempt(world, "F001", "F002")


def test_tests_added_after_a_review_join_the_proof(world):
    world.init().model.on("Review", reject("It has no newline test."), APPROVE)
    world.model.on(
        "Verify", [write("checks/more.sh", "[ $(wc -l < app/f001) = 1 ]\n"), say("Pinned the newline.")]
    )
    world.run()
    landed_at_first_attempt(world, "F001")
    assert list(proof(world, "F001")) == ["checks/f001.sh", "checks/more.sh"]
    assert "It has no newline test." in world.prompts("Verify F001")[0]
    assert "It has no newline test." in world.prompts("Review F001")[1]
    assert "The words of Execute F001.\n\nPinned the newline." in world.git("log", "-1", "--format=%b")


def test_a_chore_needs_a_green_gate_and_a_review_but_no_check(world):
    world.init(feature(1), feature(2, 1)).edit_feature("F002", kind="chore")
    world.model.on("Execute F002", write("app/f001", "0\n"))
    world.model.on("Verify F002", CODE_1 + write("NOTES", "Tidy.\n"))
    world.run()
    landed_at_first_attempt(world, "F001", "F002")
    assert proof(world, "F002") == {}
    assert len(world.prompts("Review F002")) == 1


def test_a_formatter_and_a_linter_do_not_fight_a_frozen_check(world):
    world.init(
        feature(1), feature(2), format="sed -i 's/ *$//' checks/* app/*", lint="! grep -rs ' $' checks app"
    )
    world.model.on(
        "Plan", lambda request: write(f"checks/{request.feature}.sh", f"test -s app/{request.feature}   \n")
    )
    world.model.on("Execute", lambda request: write(f"app/{request.feature}", "text   \n"))
    world.run()
    landed_at_first_attempt(world, "F001", "F002")
    assert not [request for request in world.server.requests if request.phase == "Verify"]


def test_a_linter_s_complaint_about_a_frozen_check_names_the_way_out(world):
    world.init(lint="! grep -rsl TODO checks").model.on(
        "Plan", write("checks/f001.sh", "test -s app/f001 # TODO\n")
    )
    amend = call("amend_check", path="./checks/f001.sh", reason="Lint.")
    world.model.on("Verify", amend + write("checks/f001.sh", "test -s app/f001\n"))
    world.run()
    assert "call amend_check on it first" in world.prompts("Verify F001")[0]
    landed_at_first_attempt(world, "F001")


def test_a_flaky_check_is_recorded_and_costs_no_round(world):
    world.init(feature(1), feature(2, 1))
    first_try_fails = '[ -e app/f002 ] && [ ! -e "$TMPDIR/tried" ] && { touch "$TMPDIR/tried"; exit 1; }\n'
    world.model.on("Plan F001", write("checks/f001.sh", f"{first_try_fails}grep -qx 1 app/f001\n"))
    world.run()
    landed_at_first_attempt(world, "F001", "F002")
    assert not world.prompts("Verify F002")
    assert '"flakes":["checks::f001"]' in world.read("progress.txt")


def test_a_check_that_spoils_an_earlier_one_is_no_flake(world):
    world.init(feature(1), feature(2, 1))
    world.model.on(
        "Plan F001",
        write("checks/f001.sh", '[ -e "$TMPDIR/x" ] && rm "$TMPDIR/x" && exit 1\ntest -s app/f001\n'),
    )
    world.model.on("Plan F002", write("checks/a_f002.sh", 'touch "$TMPDIR/x"; test -s app/f002\n'))
    world.run("--sessions", "2")
    assert world.passing() == ["F001"]


def test_a_base_that_breaks_by_itself_is_repaired_first_and_costs_no_attempt(world):
    outside = world.folder / "weather"
    outside.write_text("1\n")
    world.env["OVERNIGHT_SANDBOX"] = "worktree"
    world.init(feature(1), feature(2))
    world.model.on("Plan F001", write("checks/f001.sh", f"cmp app/f001 '{outside}'\n"))

    def meanwhile(request):
        outside.write_text("rain\n")
        return CODE_2

    world.model.on("Execute F002", meanwhile)
    world.model.on("Verify F001", write("app/f001", "rain\n"))
    world.run()
    landed_at_first_attempt(world, "F001", "F002")
    assert world.trailers("Feature") == ["F001", "F001", "F002"]
    assert (len(world.prompts("Plan F002")), world.prompts("Verify F002")) == (1, [])


def test_a_feature_that_a_person_broke_is_repaired_first_starting_at_verify(world):
    world.init(feature(1), feature(2)).run("--feature", "F002")
    check = world.read("checks/f002.sh")
    world.commit({"app/f002": "oops\n"})
    assert "F002" in world.overnight("verify", status=1).out
    world.server.requests.clear()
    world.run()
    assert world.server.requests[0].heading == "Verify F002"
    assert world.git("log", "-3", "--format=%s").splitlines() == [
        "F001: Number 1",
        "F002: Number 2 (repaired)",
        "Reopen F002",
    ]
    assert world.read("checks/f002.sh") == check
    assert "The words of Plan F002." in world.read("ai/.plan/F002.md")
    landed_at_first_attempt(world, "F001", "F002")


def test_one_repair_mends_what_broke_every_feature(world):
    world.init(feature(1), feature(2), feature(3)).run()
    world.commit({f"app/f00{number}": "oops\n" for number in (1, 2, 3)})
    world.model.on("Verify", bash("for n in 1 2 3; do echo $n > app/f00$n; done"))
    world.server.requests.clear()
    world.run()
    assert {request.feature for request in world.server.requests} == {"F001"}
    landed_at_first_attempt(world, "F001", "F002", "F003")


def test_a_check_that_a_person_edited_is_proved_again_without_a_model(world):
    world.init().run()
    world.commit({"checks/f001.sh": "grep -qx 1 app/f001\n"})
    assert "edited since its proof" in world.overnight("verify", status=1).out
    world.server.requests.clear()
    world.run()
    assert world.server.requests == []
    assert proof(world, "F001")["checks/f001.sh"]["blob"] == world.git("rev-parse", "HEAD:checks/f001.sh")
    landed_at_first_attempt(world, "F001")


def test_a_check_that_a_person_made_unable_to_fail_loses_its_flag(world):
    world.init().run()
    world.commit({"checks/f001.sh": "true\n"})
    world.model.on("Verify", [])
    world.run("--sessions", "1", status=3)
    assert world.passing() == []


def test_a_check_that_a_person_deleted_is_planned_anew(world):
    world.init().run()
    world.commit({"checks/f001.sh": None})
    world.model.on("Plan", None, write("app/f001", "broken\n"))
    world.run()
    landed_at_first_attempt(world, "F001")


def test_an_edited_test_case_reopens_its_feature(world):
    world.init().run()
    world.edit_feature("F001", test_case="app/f001 holds 11")
    world.model.on("Plan", write("checks/f001.sh", "grep -qx 11 app/f001\n"))
    world.model.on("Execute", write("app/f001", "11\n"))
    world.run()
    assert world.read("app/f001") == "11"
    landed_at_first_attempt(world, "F001")


def test_a_check_that_a_person_wrote_beforehand_is_used(world):
    world.init().commit({"checks/f001.sh": "grep -qx 1 app/f001\n"})
    world.model.on("Plan", [])
    world.run()
    landed_at_first_attempt(world, "F001")


def test_a_project_may_have_several_runners(world):
    world.init(feature(1), feature(2), runners=[world.model.toy.runner, Pytest.runner])
    world.model.on("Plan F002", write(*Pytest.check("F002")))
    world.model.on("Execute F002", write(*Pytest.code("F002")) + write("app/f001", "0\n"))
    world.model.on("Verify F002", CODE_1)
    world.run()
    assert "checks/f001.sh (F001)" in world.prompts("Verify F002")[0]
    landed_at_first_attempt(world, "F001", "F002")


def test_a_service_may_be_part_of_the_feature(world):
    service = '[[checks.services]]\nname = "web"\ncommand = "bash app/server"\nready = "test -e $TMPDIR/up"\n'
    world.write({"overnight.toml": service})
    world.overnight("init", "Keep numbers in files.")
    first, last = world.server.requests[0], world.server.requests[-1]
    assert "bash app/server" in "".join(first.texts) and "change nothing" in last.prompt
    world.server.requests.clear()
    world.model.on("Execute", CODE_1)
    world.model.on("Verify", write("app/server", "touch $TMPDIR/up; sleep 100\n"))
    world.run()
    assert "The service web exited" in "".join(world.server.requests[0].texts)
    assert "The service web exited" in world.prompts("Verify F001")[0]
    landed_at_first_attempt(world, "F001")


def test_an_agent_restarts_a_service_to_try_its_change_and_the_others_run_on(world):
    need(shutil.which("flock") and shutil.which("setsid"), "util-linux")
    db = {"name": "db", "command": "echo db >> $TMPDIR/starts; sleep 100", "ready": "test -s $TMPDIR/starts"}
    web = {"name": "web", "command": "bash app/server", "ready": "cd $TMPDIR; test -s new && mv new served"}
    # The lock stands for a port, which a daemon holds too.
    server = "cd $TMPDIR; exec 9> port; flock -n 9 || exit; setsid -f sleep 100; echo %s > new; sleep 100\n"
    world.init(files={"app/server": server % "old"}, services=[db, web])
    restart, look = call("setup", restart=["web"]), bash("cat $TMPDIR/served $TMPDIR/starts")
    broken = write("app/server", "echo A slip.; exit 3\n")
    steps = [write("app/server", server % "changed") + restart + look, broken + restart]
    world.model.on("Execute", [*steps, call("setup", restart=["wbe"]), call("give_up", reason="Enough.")])
    world.run("--sessions", "1", status=3)
    changed, slip, unknown = (request.results[-1] for request in world.server.requests[-3:])
    assert changed.split() == ["changed", "db"]
    assert "The service web exited with status 3" in slip and "A slip." in slip
    assert "db, web" in unknown


def test_product_code_among_the_checks_is_named_and_then_asked_about_at_no_cost_of_an_attempt(world):
    world.init().model.on("Plan", write("checks/f001.sh", "grep -qx 1 checks/tool app/tool\n"))
    world.model.on("Execute", write("checks/tool", "1\n"))
    world.model.on("Verify", [])
    done = world.run(status=3)
    [told] = world.prompts("Verify F001")
    assert "given checks/tool." in told and "move it out" in told
    assert "F001 asks: " in done.out and "checks/tool" in world.features()["F001"]["blocked"]
    assert (world.passing(), world.features()["F001"].get("attempts", 0)) == ([], 0)

    world.overnight("answer", "F001", "Put it in app/.")
    world.model.on("Verify", bash("mkdir app; mv checks/tool app"))
    world.run()
    assert world.passing() == ["F001"]


def test_a_run_of_bad_luck_is_not_remembered(world):
    luck = world.folder / "luck"
    luck.write_text("0")
    world.env["OVERNIGHT_SANDBOX"] = "worktree"
    world.init(feature(1), feature(2, 1))
    unlucky = f"n=$(cat '{luck}'); [ $n = 0 ] || {{ echo $((n - 1)) > '{luck}'; exit 1; }}\n"
    world.model.on("Plan F001", write("checks/f001.sh", f"{unlucky}grep -qx 1 app/f001\n"))
    world.model.on("Execute F002", lambda request: luck.write_text("3") and CODE_2)
    world.model.on("Verify", [])
    world.run()
    landed_at_first_attempt(world, "F001", "F002")


def test_a_linter_can_not_object_to_overnight_s_own_records(world):
    world.init(
        feature(1), feature(2, 1), lint="! grep -rl --exclude-dir=.git 'words of [P]lan\\|seen_to_[f]ail' ."
    )
    world.run()
    landed_at_first_attempt(world, "F001", "F002")


def test_a_group_that_fails_as_one_test_may_pass_as_its_members(world):
    runner = world.model.toy.files["run-checks"].replace(
        "${name%.sh}", "${name%.sh}$([ $failure ] || echo ' > a')"
    )
    world.init(files={"run-checks": runner}).run()
    assert proof(world, "F001")["checks/f001.sh"]["tests"] == ["checks::f001 > a"]


def test_an_amended_feature_may_be_reopened_meanwhile(world):
    world.init(feature(1), feature(2)).run("--sessions", "1")
    amend = call("amend_check", path="checks/f001.sh", reason="A comment.")
    world.model.on("Execute F002", amend + CODE_2 + bash("echo '# Why.' >> checks/f001.sh"))
    meanwhile(world, lambda: world.edit_feature("F001", test_case="app/f001 holds 7"), "Review F002")
    world.model.on("Plan F001", write("checks/f001.sh", "grep -qx 7 app/f001\n"))
    world.model.on("Execute F001", write("app/f001", "7\n"))
    world.model.on("Verify F002", write("checks/f001.sh", "grep -qx 7 app/f001\n"))
    world.run()
    assert list(proof(world, "F002")) == ["checks/f002.sh"]
    assert "no longer frozen: edit checks/f001.sh" in world.prompts("Plan F001")[-1]
    landed_at_first_attempt(world, "F001", "F002")


def test_a_kill_loses_neither_a_break_on_purpose_nor_a_review_s_cost(world):
    world.init(files={"app/f001": "1\n"})
    slow = "grep -q broken app/f001 && sleep 1.0177; [ -e more ] && sleep 1.0178; grep -qx 1 app/f001\n"
    world.model.on("Plan", write("checks/f001.sh", slow), write("app/f001", "broken\n"), [])
    world.model.on("Review", reject("More."), APPROVE)
    world.model.on("Verify", write("more", "More.\n"))
    for moment in ("sleep 1.0177", "sleep 1.0178"):
        run = Running(world, "run", "--jobs", "1")
        wait_for(lambda moment=moment: any(each.startswith(moment) for each in processes(moment)))
        run.signal()
        run.wait()
    world.run()
    assert len(world.prompts("Plan F001")) == 2
    assert f'"steps":{len(world.server.requests)},' in world.read("progress.txt").splitlines()[-1]
    landed_at_first_attempt(world, "F001")


def test_null_stands_for_an_argument_that_is_left_out(world):
    world.init(feature(1, notes=None, spec=None), lint=None, services=None, suite=None)
    assert world.features()["F001"]["notes"] == ""


def test_the_initializer_hears_of_files_that_init_sh_leaves_unignored(world):
    told = []
    world.model.on(
        "Initialize", None, lambda request: told.append(request.prompt) or write(".gitignore", "stamp\n")
    )
    world.init(files={"init.sh": "date +%N > stamp\n"}).run()
    assert "init.sh writes stamp" in told[0]
    landed_at_first_attempt(world, "F001")
