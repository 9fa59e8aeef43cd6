"""Streams as compatible servers really send them."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.harness.providers.talk import Talk

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("clock")]


@pytest.fixture
def serve(models):
    """Ask a server that always sends this content."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.wfile.write(self.server.response)

    async def serve(content, kind="text/event-stream", model="chat:small"):
        http.response = f"HTTP/1.0 200 OK\r\ncontent-type: {kind}\r\n\r\n{content}".encode()
        return await Talk(models(model, base_url=f"http://127.0.0.1:{http.server_port}").get()).say()

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        yield serve
        http.shutdown()


def stream(*deltas, finish="stop"):
    choices = [*({"delta": delta} for delta in deltas), {"finish_reason": finish}]
    return ": keep-alive\n\n" + "".join(f"data: {json.dumps({'choices': [each]})}\n\n" for each in choices)


def piece(arguments, name=None, **fields):
    return {"tool_calls": [{"function": {"name": name, "arguments": arguments}, **fields}]}


A, B = '{"n": 1}', '{"n": 2}'
TWO_CALLS = {
    "no index": [piece(A, "f", id="a"), piece(B, "f", id="b")],
    "no index or id": [piece(A[:3], "f"), piece(A[3:]), piece(B, "f")],
    "one index for all": [piece(A, "f", id="a", index=0), piece(B, "f", id="b", index=0)],
    "interleaved": [piece("", "f", index=0), piece(B, "f", index=1), piece(A, index=0)],
    "id and name on each piece": [
        piece(A[:3], "f", id="a", index=0),
        piece(A[3:], "f", id="a", index=0),
        piece(B, "f", id="b", index=1),
    ],
}


@pytest.mark.parametrize("quirk", TWO_CALLS)
async def test_calls_are_told_apart_even_when_the_finish_reason_is_stop(serve, quirk):
    reply = await serve(stream(*TWO_CALLS[quirk]))
    assert reply.stop == "tools"
    assert [(call.name, call.arguments) for call in reply.calls] == [("f", {"n": 1}), ("f", {"n": 2})]
    assert len({call.id for call in reply.calls}) == 2


async def test_reasoning_is_kept_under_the_servers_own_names(serve):
    details = [{"type": "reasoning.encrypted", "data": "x"}]
    deltas = (
        {"reasoning": "H", "content": None},
        {"reasoning": "m", "reasoning_details": details},
        {"content": "Hi"},
    )
    reply = await serve(stream(*deltas))
    assert reply.thought == "Hm"
    assert reply.raw == [
        {"role": "assistant", "reasoning": "Hm", "reasoning_details": details, "content": "Hi"}
    ]


@pytest.mark.parametrize(
    ("content", "kind", "message"),
    [
        ("<h1>Welcome</h1>", "text/html", "Check the address"),
        ("data: {broken\n\n", "text/event-stream", "not JSON"),
        ('data: {"choices": 7}\n\n', "text/event-stream", "not in this protocol's form"),
        (stream(piece(A, "f"), finish="error"), "text/event-stream", "broke the reply off"),
    ],
)
async def test_what_is_no_reply_ends_soon_and_says_why(serve, clock, content, kind, message):
    failure = await serve(content, kind)
    assert failure.kind == "unavailable" and message in failure.message
    assert clock.ahead < 20


async def test_a_call_that_anthropic_marks_as_incomplete_is_neither_run_nor_sent_back(serve):
    def block(index, arguments, **turn_result):
        call = {"type": "tool_use", "id": f"call{index}", "name": "f", "input": {}}
        delta = {"type": "input_json_delta", "partial_json": arguments}
        yield {"type": "content_block_start", "index": index, "content_block": call}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index, **turn_result}

    events = [
        {"type": "message_start", "message": {}},
        *block(0, A),
        {"type": "an_event_of_a_later_version"},
        *block(1, B, incomplete=True),
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
        {"type": "message_stop"},
    ]
    content = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
    reply = await serve(content, model="claude-opus-5-6")
    assert reply.raw == [{"type": "tool_use", "id": "call0", "name": "f", "input": {"n": 1}}]
    assert [call.id for call in reply.calls] == ["call0"]
