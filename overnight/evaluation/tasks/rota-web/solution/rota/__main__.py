"""The HTTP server and the data file."""

import argparse
import json
import threading
from dataclasses import asdict
from http.cookies import SimpleCookie
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from .model import Event, Shift, Ticket, secret
from .pages import page
from .site import NotFound, Reply, Site


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        path, _, sent = self.path.partition("?")
        if self.command == "POST":
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode(errors="replace")
        cookies = SimpleCookie(self.headers.get("Cookie", ""))
        csrf = cookies["csrf"].value if "csrf" in cookies else secret()
        reply = self.server.reply(self.command, csrf, path, {k: v.strip() for k, v in parse_qsl(sent)})
        self.send_response(reply.status)
        self.send_header("Content-Type", f"{reply.type}; charset=utf-8")
        if "csrf" not in cookies:
            self.send_header("Set-Cookie", f"csrf={csrf}; Path=/; HttpOnly; SameSite=Lax")
        if reply.location:
            self.send_header("Location", reply.location)
        self.end_headers()
        self.wfile.write(reply.body.encode())

    do_GET = do_POST = answer


class Server(ThreadingHTTPServer):
    def __init__(self, data, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.lock, self.data = threading.Lock(), data
        self.events = json.loads(data.read_bytes(), object_hook=record) if data.exists() else []

    def reply(self, method, csrf, path, values):
        if method == "POST" and values.get("csrf") != csrf:
            return Reply(403, page("Please load the form again"))
        with self.lock:
            try:
                reply = Site(self.events, csrf, path, values).answer(method)
            except NotFound:
                return Reply(404, page("Not found"))
            if reply.status == 303:
                draft = self.data.with_name(self.data.name + ".new")
                draft.write_text(json.dumps(self.events, default=asdict))
                draft.replace(self.data)
        return reply


def record(fields):
    return (Event if "shifts" in fields else Shift if "tickets" in fields else Ticket)(**fields)


parser = argparse.ArgumentParser(prog="rota")
parser.add_argument("--data", type=Path, required=True)
parser.add_argument("--port", type=int, required=True)
server = Server(**vars(parser.parse_args()))
print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
