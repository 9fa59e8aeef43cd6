"""Starts the server and talks to it."""

import http.client
import json
import os
import re
import select
import subprocess
import sys
from contextlib import closing
from datetime import date, timedelta
from itertools import count


def day(number):
    return str(date(2032, 2, 25) + timedelta(number))


def has(record, **fields):
    return {name: record[name] for name in fields} == fields


class Shed:
    def __init__(self, db):
        self.db, self.process, self.serial = db, None, count()

    def start(self, on_day=0):
        self.stop()
        self.process = subprocess.Popen(
            [sys.executable, "-u", "-m", "toolshed", "--db", self.db, "--port", "0"],
            env=os.environ | {"TOOLSHED_TODAY": day(on_day)},
            stdout=subprocess.PIPE,
            text=True,
        )
        assert select.select([self.process.stdout], [], [], 20)[0], "the server printed nothing"
        ready = re.fullmatch(r"Listening on http://127\.0\.0\.1:(\d+)\n", self.process.stdout.readline())
        assert ready, "the server didn't start"
        self.port = int(ready[1])

    def stop(self):
        if self.process:
            with self.process:
                self.process.kill()

    def send(self, line, body=None, headers=None):
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body, ensure_ascii=False).encode()
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)) as connection:
            connection.request(*line.split(), body, {"Content-Type": "application/json"} | (headers or {}))
            response = connection.getresponse()
            data, self.headers = response.read(), response.headers
        assert not data or response.headers.get_content_type() == "application/json"
        return response.status, json.loads(data) if data else None

    def ok(self, line, body=None, status=200, headers=None):
        answer = self.send(line, body, headers)
        assert answer[0] == status, answer
        return answer[1]

    def error(self, line, body=None, status=409, headers=None):
        error = self.ok(line, body, status, headers)["error"]
        assert error["message"]
        return error["code"]

    def invalid(self, line, body=None):
        error = self.ok(line, body, 422)["error"]
        assert error["code"] == "invalid"
        return sorted(error["fields"])

    def member(self):
        return self.ok("POST /members", {"name": "Ada", "email": f"m{next(self.serial)}@example.com"}, 201)[
            "id"
        ]

    def tool(self, name="Drill", category="power", **more):
        return self.ok("POST /tools", {"name": name, "category": category, **more}, 201)["id"]

    def borrow(self, member, tool):
        return self.ok("POST /loans", {"member_id": member, "tool_id": tool}, 201)["id"]

    def refusal(self, member, tool):
        return self.error("POST /loans", {"member_id": member, "tool_id": tool})

    def join(self, member, tool):
        return self.ok(f"POST /tools/{tool}/queue", {"member_id": member}, 201)

    def status(self, tool):
        return self.ok(f"GET /tools/{tool}")["status"]

    def items(self, path, *fields):
        rows = [tuple(item[field] for field in fields) for item in self.ok(f"GET {path}")["items"]]
        return rows if len(fields) > 1 else [value for (value,) in rows]
