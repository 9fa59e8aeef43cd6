"""Starts the site, and reads and sends its forms as a browser without JavaScript would."""

import http.client
import re
import select
import subprocess
import sys
from contextlib import closing
from html.parser import HTMLParser
from http.cookies import SimpleCookie
from urllib.parse import urldefrag, urlencode, urljoin, urlsplit

VOID = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}


class Server:
    def __init__(self, data):
        self.data, self.process = data, None

    def start(self):
        self.stop()
        command = [sys.executable, "-u", "-m", "rota", "--data", self.data, "--port", "0"]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        assert select.select([self.process.stdout], [], [], 20)[0], "the server printed nothing"
        ready = re.fullmatch(r"Listening on http://127\.0\.0\.1:(\d+)\n", self.process.stdout.readline())
        assert ready, "the server didn't start"
        self.port = int(ready[1])

    def stop(self):
        if self.process:
            with self.process:
                self.process.kill()


class Element:
    def __init__(self, page, tag, attributes):
        self.page, self.tag, self.children = page, tag, []
        self.attrs = {name: value or "" for name, value in attributes}

    def walk(self):
        for child in self.children:
            yield child
            if isinstance(child, Element):
                yield from child.walk()

    @property
    def text(self):
        return " ".join("".join(node for node in self.walk() if isinstance(node, str)).split())

    def all(self, selector=""):
        """Descendants that match `tag`, `#id`, `.class`, `tag#id` or `tag.class`."""
        tag, id, kind = re.fullmatch(r"(\w*)(?:#(.+)|\.(.+))?", selector).groups()
        return [
            node
            for node in self.walk()
            if isinstance(node, Element)
            and tag in ("", node.tag)
            and id in (None, node.attrs.get("id"))
            and kind in (None, *node.attrs.get("class", "").split())
        ]

    def one(self, selector):
        found = self.all(selector)
        assert len(found) == 1, f"{len(found)} of {selector} at {self.page.url}"
        return found[0]

    def texts(self, selector):
        return [node.text for node in self.all(selector)]

    def fields(self):
        controls = [node for node in self.all() if node.tag in ("input", "select", "textarea", "button")]
        return {node.attrs["name"]: node for node in controls if "name" in node.attrs}

    @property
    def value(self):
        if self.tag == "select":
            options = self.all("option")
            return next((option for option in options if "selected" in option.attrs), options[0]).value
        return self.attrs.get("value", self.text if self.tag in ("option", "textarea") else "")

    def follow(self):
        return self.page.browser.get(urljoin(self.page.url, self.attrs["href"]))

    def submit(self, browser=None, **typed):
        """Send this form, and follow a 303. A value of None leaves its field out."""
        browser, fields = browser or self.page.browser, self.fields()
        assert typed.keys() <= fields.keys()
        values = {name: field.value for name, field in fields.items()} | typed
        data = urlencode({name: value for name, value in values.items() if value is not None})
        url = urljoin(self.page.url, self.attrs.get("action", ""))
        if self.attrs.get("method", "get").lower() == "get":
            return browser.get(f"{urlsplit(url).path}?{data}")
        page = browser.request("POST", url, data)
        assert page.status == 303 or page.status >= 400
        return browser.get(urljoin(url, page.headers["Location"])) if page.status == 303 else page


class Page(Element):
    def __init__(self, browser, url, response):
        super().__init__(self, "", [])
        self.browser, self.url, self.status, self.headers = browser, url, response.status, response.headers
        self.source = response.read().decode("utf-8-sig")
        Builder(self).feed(self.source)

    def reload(self):
        return self.browser.get(self.url)


class Builder(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.open = [page]

    def handle_starttag(self, tag, attrs):
        element = Element(self.open[0], tag, attrs)
        self.open[-1].children.append(element)
        if tag not in VOID:
            self.open.append(element)

    def handle_endtag(self, tag):
        while any(element.tag == tag for element in self.open) and self.open.pop().tag != tag:
            pass

    def handle_data(self, data):
        self.open[-1].children.append(data)


class Browser:
    def __init__(self, server):
        self.server, self.cookies = server, SimpleCookie()

    def get(self, url, status=200):
        page = self.request("GET", url)
        assert page.status == status, url
        return page

    def request(self, method, url, data=None):
        url = re.sub("^https?://[^/]*", "", urldefrag(url).url)
        headers = {"Content-Type": "application/x-www-form-urlencoded"} if method == "POST" else {}
        if self.cookies:
            headers["Cookie"] = "; ".join(f"{name}={c.coded_value}" for name, c in self.cookies.items())
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.port, timeout=20)) as connection:
            connection.request(method, url, data, headers)
            page = Page(self, url, connection.getresponse())
        for cookie in page.headers.get_all("Set-Cookie", []):
            self.cookies.load(cookie.partition(";")[0])
        return page
