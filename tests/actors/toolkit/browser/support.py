"""A small site whose pages a test writes, and moves that act on what a model was shown."""

import re
import shutil
import threading
import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support import TEXTS, ask
from weir.actors import AgentLimits, Text, llm
from weir.actors.testing import Call, ScriptedModel
from weir.bus import Message, Secret

IN_CHROMIUM = [
    pytest.mark.external,
    pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH"),
]


class Login(Message):
    password: Secret


class Handler(BaseHTTPRequestHandler):
    """A page is text, or a function of the handler. `?wait=` delays it, and `?to=` redirects."""

    def do_GET(self):
        self.server.requests.append(self.path)
        path, query = urlsplit(self.path).path, dict(parse_qsl(urlsplit(self.path).query))
        time.sleep(float(query.get("wait", 0)))
        self.status, self.answers = 200, {"Content-Type": "text/html; charset=utf-8"}
        page = self.server.pages.get(path, f"Cookie: {self.headers['Cookie']}")
        page = page(self) if callable(page) else page
        if "to" in query:
            self.status, self.answers["Location"] = int(query.get("by", 302)), query["to"]
        self.send_response(self.status)
        for name, value in self.answers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(page if type(page) is bytes else f"<title>{path}</title>{page}".encode())

    def do_POST(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.posts.append((urlsplit(self.path).path, self.body))
        self.do_GET()

    def log_message(self, *args):
        pass


class Site(ThreadingHTTPServer):
    def __init__(self, pages):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.pages = f"http://127.0.0.1:{self.server_port}", dict(pages)
        self.requests, self.posts = [], []

    @property
    def forms(self):
        return [dict(parse_qsl(body.decode())) for _, body in self.posts]

    @property
    def posted(self):
        return [path for path, _ in self.posts]

    def handle_error(self, request, client_address):
        """A browser hangs up whenever it likes."""


@contextmanager
def website(pages=()):
    with Site(pages) as site:
        threading.Thread(target=site.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()


def go(url):
    return Call("open_url", {"url": url})


def call(tool, **arguments):
    return Call(tool, arguments)


def first_seen(model):
    """Each result as the model first saw it, since a later page cuts it short."""
    results = []
    for prompt in model.prompts:
        results += prompt.results[len(results) :]
    return results


def ref_of(name, prompt):
    """In the latest result that shows an element of this name."""
    pattern = re.compile(rf'["(]{re.escape(name)}[")] \[ref=(\w+)\]')
    return next(found[1] for text in reversed(prompt.results) if (found := pattern.search(text)))


def on(name, tool="click", **arguments):
    return lambda prompt: Call(tool, {"ref": ref_of(name, prompt), **arguments})


def form(**values):
    def move(prompt):
        fields = [{"ref": ref_of(name, prompt), "value": value} for name, value in values.items()]
        return Call("fill_form", {"fields": fields})

    return move


def together(*moves):
    return lambda prompt: [move(prompt) if callable(move) else move for move in moves]


def player(*moves):
    """It goes by the prompt alone, so it also carries on a turn that another process began."""

    def play(prompt):
        made = sum(message["role"] == "assistant" for message in prompt.messages)
        move = moves[made] if made < len(moves) else "done"
        return move(prompt) if callable(move) else move

    return ScriptedModel(then=play)


def agent_with(*tools, boundary=TEXTS):
    return llm("a", boundary, "", tools=list(tools), limits=AgentLimits(max_turns=100))


async def browse(browser, *moves, request=None, boundary=TEXTS):
    """The result of each call."""
    model = player(*moves)
    await ask(agent_with(browser, boundary=boundary), request or Text("go"), model)
    return first_seen(model)
