"""The HTTP server. It answers one request at a time, each in a transaction."""

import argparse
import json
import os
import re
import sqlite3
import threading
from datetime import date
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

from .request import ApiError, Request
from .shed import Shed

ROUTES = {
    "/health": {"GET": (200, Shed.health)},
    "/members": {"POST": (201, Shed.add_member)},
    "/members/ID": {"GET": (200, Shed.member)},
    "/members/ID/loans": {"GET": (200, Shed.member_loans)},
    "/members/ID/payments": {"POST": (201, Shed.pay)},
    "/tools": {"GET": (200, Shed.tools), "POST": (201, Shed.add_tool)},
    "/tools/ID": {"GET": (200, Shed.tool), "PATCH": (200, Shed.edit_tool), "DELETE": (204, Shed.retire)},
    "/tools/ID/queue": {"GET": (200, Shed.queue), "POST": (201, Shed.join)},
    "/tools/ID/queue/ID": {"DELETE": (204, Shed.leave)},
    "/loans": {"POST": (201, Shed.borrow)},
    "/loans/ID": {"GET": (200, Shed.loan)},
    "/loans/ID/return": {"POST": (200, Shed.give_back)},
    "/loans/ID/renew": {"POST": (200, Shed.renew)},
    "/reports/overdue": {"GET": (200, Shed.overdue)},
}
RECORDS = {"members": Shed.member, "tools": Shed.tool, "loans": Shed.loan}


def route(shed, path):
    for pattern, methods in ROUTES.items():
        if found := re.fullmatch(pattern.replace("ID", "([0-9]{1,18})"), path):
            if ids := [int(id) for id in found.groups()]:
                RECORDS[path.split("/")[1]](shed, ids[0])
            return methods, ids
    raise ApiError(404, "not_found")


class Handler(BaseHTTPRequestHandler):
    def answer(self):
        path, _, query = self.path.partition("?")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(body, dict(parse_qsl(query)), self.headers["Idempotency-Key"])
        today = date.fromisoformat(os.environ.get("TOOLSHED_TODAY", str(date.today())))
        shed = Shed(self.server.db, today, request)
        try:
            with self.server.lock, self.server.db:
                methods, ids = route(shed, path)
                if self.command not in methods:
                    raise ApiError(405, "method_not_allowed")
                status, action = methods[self.command]
                result = action(shed, *ids)
        except ApiError as error:
            status, result = error.status, error.body
        self.send_response(status)
        if status == 405:
            self.send_header("Allow", ", ".join(methods))
        if result:
            self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(result).encode() if result else b"")

    do_GET = do_POST = do_PATCH = do_DELETE = answer


class Server(ThreadingHTTPServer):
    def __init__(self, db, port):
        super().__init__(("127.0.0.1", port), Handler)
        self.lock, self.db = threading.Lock(), sqlite3.connect(db, check_same_thread=False)
        self.db.row_factory = sqlite3.Row
        self.db.executescript(f"BEGIN; {Path(__file__).with_name('schema.sql').read_text()} COMMIT;")


parser = argparse.ArgumentParser(prog="toolshed")
parser.add_argument("--db", required=True)
parser.add_argument("--port", type=int, required=True)
server = Server(**vars(parser.parse_args()))
print(f"Listening on http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
