"""A useless model, on a server that nobody here wrote."""

from tests.llama import llama  # noqa: F401


def test_a_tiny_model_ends_in_a_clear_message_with_nothing_landed(world, llama):  # noqa: F811
    world.init()
    local = ["--model", "chat:smol", "--base-url", f"{llama}/v1"]
    done = world.run(*local, status=3, env={"OVERNIGHT_BUDGET__ATTEMPTS": "1"})
    assert "All that remains is blocked" in done.out
    assert world.passing() == world.trailers("Feature") == []
    assert world.server.requests == []
