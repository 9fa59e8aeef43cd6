"""Rules that the gate holds a codebase to: layers, file size and a short map."""

from tests.toy import Pytest, write

RULES = "docs/architecture/layers.md"
SCAFFOLD = {
    RULES: "web may import store, and not the other way. A file has at most 300 lines.\n",
    "app/__init__.py": "",
    ".importlinter": f"""\
[importlinter]
root_package = app

[importlinter:contract:layers]
name = Imports run downward
type = layers
layers =
    (app.web)
    (app.store)
broken_contract_guidance = Move what both need to the lower layer. See {RULES}.
""",
}
LINT = [
    "lint-imports --no-cache",
    f"""git grep -c --untracked '' -- '*.py' | awk -F: '$2 > 300 {{
        print $1 " has " $2 " lines. Split it. See {RULES}."; bad = 1 }} END {{ exit bad }}'""",
]


def test_the_real_linter_refuses_a_layer_violation_and_says_how_to_mend_it(world):
    initial = []
    world.model.on("Initialize", lambda request: initial.append(request.prompt))
    world.init(toy=Pytest, files=SCAFFOLD, lint=LINT)
    assert "docs/architecture/" in initial[0] and "broken_contract_guidance" in initial[0]
    code = write(*Pytest.code("F001"))
    world.model.on(
        "Execute", code + write("app/web.py", "\n" * 301) + write("app/store.py", "import app.web\n")
    )
    world.model.on("Verify", write("app/web.py", "import app.store\n") + write("app/store.py", ""))

    world.run()

    [told] = (" ".join(prompt.split()) for prompt in world.prompts("Verify F001"))
    assert "app.store -> app.web (l.1)" in told
    assert f"Move what both need to the lower layer. See {RULES}." in told
    assert f"app/web.py has 301 lines. Split it. See {RULES}." in told
    assert (world.passing(), world.read("app/store.py")) == (["F001"], "")


def test_the_map_is_held_to_a_hundred_lines_and_live_links(world):
    world.init()
    code = write(*world.model.toy.code("F001"))
    world.model.on("Execute", code + write("AGENTS.md", "[More](docs/gone.md)\n" * 101))
    world.model.on("Verify", write("AGENTS.md", "[The code](app/)\n"))
    world.run()
    [told] = world.prompts("Verify F001")
    assert "has 101 lines" in told and "does not exist: docs/gone.md" in told
    assert world.read("AGENTS.md") == "[The code](app/)"
