"""The HTTP side: one thread for each connection."""

import json
import socket
import struct
import threading
import time
import traceback
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from tests.model_server import anthropic_wire, chat_wire, responses_wire, rules
from tests.model_server.answers import Answer, error
from tests.model_server.cache import Cache
from tests.model_server.request import Request

WIRES = {"messages": anthropic_wire, "responses": responses_wire, "completions": chat_wire}
KEYS = {"ANTHROPIC_API_KEY": "dummy-anthropic-key", "OPENAI_API_KEY": "dummy-openai-key"}


class ModelServer:
    """`script(request)` gives each answer, and is called from many threads.

    With `strict=False` no rule is checked, and replies hold no reasoning but the script's own.
    """

    def __init__(self, script, *, strict=True, delay=0.0):
        self.script = script
        self.strict = strict
        self.delay = delay
        """Seconds between a reply's start and the rest."""
        self.requests = []
        self.violations = []
        self.cache = Cache()
        self.closed = threading.Event()
        self.connections = set()
        self._lock = threading.Lock()
        self._valid = set()
        self._http = Listener(("127.0.0.1", 0), Handler)
        self._http.owner = self
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        self.env = KEYS | {"ANTHROPIC_BASE_URL": self.url, "OPENAI_BASE_URL": f"{self.url}/v1"}

    def __enter__(self):
        threading.Thread(target=self._http.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closed.set()
        self._http.shutdown()
        self._http.server_close()
        for connection in list(self.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def answer(self, wire, content, headers, received):
        request = None
        try:
            request = Request(wire, json.loads(content), headers, received)
            with self._lock:
                entries = self.cache.visit(wire, request)
                self.requests.append(request)
                wrong = list(self._check(wire, request)) if self.strict else []
            if not wrong:
                answer = self.script(request)
                if not isinstance(answer, Answer):
                    raise TypeError(f"The script answered {answer!r}.")
                if answer.breaks or not answer.errors:
                    self.cache.keep(entries)
                return request, answer
        except BaseException:  # pytest's own outcomes are no Exception
            wrong = [traceback.format_exc()]
        self.violations += [f"{request}: {why}" for why in wrong]
        return request, error(400, "; ".join(wrong))

    def _check(self, wire, request):
        if not wire.key(request.headers):
            yield "there is no key"
        yield from rules.types(wire, request.body, self._valid)
        yield from rules.history(request)
        yield from wire.check(request)


class Reply:
    """An answer with its ids and signature, and its output counted into the request's usage."""

    def __init__(self, request, answer, reasons):
        self.id = uuid.uuid4().hex[:12]
        self.text, self.stop = answer.text, answer.stop
        self.thought = answer.thought or ("Hm." if reasons else "")
        self.signature = rules.signature(request, -1, self.thought)
        self.signature += ".paused" if self.stop.startswith("pause") else ""
        prefix = rules.REASONED if self.thought else "call_"
        self.calls = [(f"{prefix}{self.id}_{n}", *call) for n, call in enumerate(answer.calls)]
        size = len(self.text + self.thought) + sum(len(name + text) for name, text in answer.calls)
        request.usage = request.usage.model_copy(update={"output": size // 4 + 1} | answer.tokens)

    @staticmethod
    def halves(text):
        return text[: len(text) // 2], text[len(text) // 2 :]


class Listener(ThreadingHTTPServer):
    request_queue_size = 128


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.owner.connections.add(self.connection)
        with suppress(OSError):  # tests kill their clients
            super().handle()
        self.server.owner.connections.discard(self.connection)

    def do_HEAD(self):
        self.start(200, {"content-length": "0"})

    def do_GET(self):
        self.send_json(404, {"error": {"type": "not_found_error", "message": "Not found"}})

    def do_POST(self):
        size = int(self.headers.get("content-length", 0))
        content = self.rfile.read(size)
        received = time.time()
        if len(content) < size:
            raise ConnectionResetError
        last = urlsplit(self.path).path.rpartition("/")[2]
        if last not in WIRES:
            return (
                self.send_json(200, {"input_tokens": size // 4}) if last == "count_tokens" else self.do_GET()
            )
        wire, owner = WIRES[last], self.server.owner
        headers = {name.lower(): value for name, value in self.headers.items()}
        request, answer = owner.answer(wire, content, headers, received)
        if request:
            request.answered = time.time()
        if answer.errors and not answer.breaks:
            failure = answer.error(wire.NAME)
            return self.send_json(failure.status, wire.error_body(failure), answer.headers)
        if answer.breaks == "drop" and not (answer.text or answer.calls):
            return self.reset()
        reply = Reply(request, answer, owner.strict and wire.thinks(request.body))
        if not request.body.get("stream"):
            return self.send_json(200, wire.unstreamed(request, reply))
        return self.stream(wire, request, answer, list(wire.events(request, reply)))

    def stream(self, wire, request, answer, events):
        request.answered = None
        if answer.breaks:
            halves = [at for at, event in enumerate(events) if event is None]
            events = events[: halves[-2] if halves else 1]
        if answer.breaks == "event":
            events.append(wire.error_event(answer.error(wire.NAME)))
        frames = [_frame(event) for event in events if event]
        self.start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        self.wfile.write(b"".join(frames[:2]))
        self.server.owner.closed.wait(self.server.owner.delay)
        request.answered = time.time()
        self.wfile.write(b"".join(frames[2:]) + (b"" if answer.breaks == "drop" else b"0\r\n\r\n"))
        if answer.breaks == "drop":
            self.reset()

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def send_json(self, status, body, headers=None):
        content = json.dumps(body).encode()
        ours = {"content-type": "application/json", "content-length": str(len(content))}
        self.start(status, ours | (headers or {}))
        self.wfile.write(content)

    def reset(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True


def _frame(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    data = f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(data), data)
