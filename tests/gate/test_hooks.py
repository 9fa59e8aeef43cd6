"""The repository's formatter and pre-commit hook, which run in the sandbox."""

import json

from tests.existing import WORK, existing
from tests.toy import Shell, feature, write

STAGED = "$(git diff --cached --name-only)"
FIXER = f"""status=0
for file in {STAGED}; do
  if grep -q ' $' "$file"; then sed 's/ *$//' "$file" > "$file.new"; mv "$file.new" "$file"; status=1; fi
done
exit $status
"""


def install(world, script):
    hook = world.repo / ".git/hooks/pre-commit"
    hook.parent.mkdir(exist_ok=True)
    hook.write_text(f"#!/bin/sh\n{script}\n")
    hook.chmod(0o755)


def test_a_hook_that_fixes_files_stops_nothing_and_its_fixes_are_kept(world):
    existing(world, {".husky/pre-commit": FIXER}).init(feature(1), feature(2))
    path, check = Shell.check("F001")
    world.model.on("Plan F001", write(path, check.replace("\n", "  \n")))
    world.model.on("Execute F001", write("app/f001", "1  \n"))

    world.run()

    assert world.passing(WORK) == ["F001", "F002"]
    assert not world.prompts("Verify F001")
    assert [world.git("cat-file", "-s", f"{WORK}:{each}") for each in ("app/f001", path)] == [
        "2",
        str(len(check)),
    ]
    assert not json.loads(world.read("ai/proofs/F001.json", WORK))["checks"][path]["amendments"]


def test_what_a_hook_rejects_reaches_the_agent_and_is_never_called_landed(world):
    existing(world).init(feature(1), feature(2))
    install(
        world,
        f'for file in {STAGED}; do grep -q TODO "$file" && echo "TODO in $file" && exit 1; done; exit 0',
    )
    world.model.on(
        "Execute", lambda request: write(f"app/{request.feature.lower()}", f"{request.feature[-1]}\nTODO\n")
    )
    world.model.on("Verify F002", [])

    world.run(status=3, env={"OVERNIGHT_BUDGET__ATTEMPTS": "1"})

    assert "TODO in app/f001" in world.prompts("Verify F001")[0]
    assert world.passing(WORK) == world.trailers("Feature", WORK) == ["F001"]
    assert "hook pre-commit rejects" in world.features(WORK)["F002"]["blocked"]


def test_a_hook_that_can_t_run_in_a_sandbox_is_named_and_blocks_nothing(world):
    existing(world, {".husky/pre-commit": "a-tool-that-is-not-installed\n"}).init()
    assert "blocks nothing" in world.run().out
    assert world.passing(WORK) == ["F001"]


def test_the_formatter_s_changes_are_kept(world):
    world.init(format="[ ! -e app/f001 ] || echo 1 > app/f001")
    world.model.on("Execute", write("app/f001", "  1\n\n\n"))
    world.run()
    assert (world.repo / "app/f001").read_text() == "1\n"
