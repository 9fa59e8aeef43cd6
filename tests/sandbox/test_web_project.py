"""A full-stack project: a dependency from the package index, PostgreSQL as a service, and a real browser."""

import base64
import glob
import io
import os
import shutil
import subprocess
import sys

from PIL import Image

from sandbox.backends import bubblewrap
from sandbox.indexes import PackageIndexes
from tests.components import need
from tests.model_server import call
from tests.toy import APPROVE, Pytest, bash, feature, write

SETUP = """set -e
if ! cmp -s requirements.txt .deps/installed; then
  "$(realpath "$(command -v python3)")" -m pip install -q --no-compile --target .deps -r requirements.txt
  cp requirements.txt .deps/installed
fi
"""
APP = """from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs

from pg8000.native import Connection


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        with Connection("postgres", host="127.0.0.1") as db:
            db.run("create table if not exists guests (name text)")
            for name in parse_qs(self.path.partition("?")[2]).get("name", []):
                db.run("insert into guests values (:name)", name=name)
            [[count]] = db.run("select count(*) from guests")
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        form = "<form><input name=name><button>Sign</button></form>"
        self.wfile.write(f"<body bgcolor=#008000><h1>{count}</h1>{form}".encode())
"""
CHECK = """import os, shutil, threading
from http.server import ThreadingHTTPServer


def test_signing_counts_a_guest():
    from app.page import Page
    from playwright.sync_api import expect, sync_playwright

    server = ThreadingHTTPServer(("127.0.0.1", 3000), Page)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto("http://127.0.0.1:3000/")
        before = int(page.inner_text("h1"))
        page.fill("input", "Ada")
        page.click("button")
        expect(page.locator("h1")).to_have_text(str(before + 1))
        page.screenshot(path="build/page.png")
"""


def test_a_web_feature_lands_and_both_the_agent_and_the_reviewer_see_its_page(world):
    need(not bubblewrap.obstacle() and shutil.which("chromium"), "bubblewrap and Chromium")
    programs = need(glob.glob("/usr/lib/postgresql/*/bin"), "PostgreSQL")[0]
    need(not subprocess.run([os.path.realpath(sys.executable), "-c", "import pip"]).returncode, "pip")
    indexes = PackageIndexes([], os.environ["PATH"])
    world.env |= indexes.variables | indexes.certificates
    database = {
        "name": "postgres",
        "command": f"{programs}/initdb -N -A trust -U postgres $TMPDIR/db && "
        f"exec {programs}/postgres -F -D $TMPDIR/db -k $TMPDIR",
        "ready": f"{programs}/pg_isready -h 127.0.0.1",
    }
    files = {
        "init.sh": SETUP,
        "requirements.txt": "pg8000>=1.31\n",
        ".gitignore": ".deps/\nbuild/\n",
        "pytest.ini": "[pytest]\npythonpath = . .deps\n",
    }
    world.init(feature(1, test_case="Signing counts a guest"), toy=Pytest, files=files, services=[database])
    look = bash("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q checks") + call("read", path="build/page.png")
    world.model.on("Plan", write("checks/test_f001.py", CHECK))
    world.model.on("Execute", write("app/page.py", APP) + look)
    world.model.on("Review", [look, APPROVE])

    world.run()

    assert (world.passing(), world.prompts("Verify F001")) == (["F001"], [])
    seen = {each.phase: each.images for each in world.server.requests if each.images}
    assert list(seen) == ["Execute", "Review"]
    for [image] in seen.values():
        picture = Image.open(io.BytesIO(base64.b64decode(image))).convert("RGB")
        assert picture.getpixel((picture.width // 2, picture.height // 2)) == (0, 128, 0)
