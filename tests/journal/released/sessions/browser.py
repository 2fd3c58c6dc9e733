"""An app that browses and then waits for an approval.

Run with a release's code and a new file's name, it stores that release's journal of the turn.
"""

import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import anyio

from weir.actors import Models, Text, llm, tool
from weir.actors.testing import Call, ScriptedModel
from weir.actors.toolkit import WebBrowser
from weir.bus import Approval, Boundary, Bus, Message, Secret
from weir.bus.errors import Waiting
from weir.journal import Journal

PAGE = """<form method=post><label>Name <input name=name></label>
    <label>Size <select><option>Small</select></label><button>Send</button></form>"""


class Login(Message):
    password: Secret


@tool(effect="irreversible", approval=Approval())
async def file_claim() -> str:
    return "Filed."


def play(prompt):
    def on(name, tool, **arguments):
        ref = re.search(rf'"{name}"[^\n]*?\[ref=(\w+)\]', prompt.results[-1])[1]
        return Call(tool, {"ref": ref, **arguments})

    match len(prompt.results):
        case 0:
            return [Call("open_url", {"url": "/"}), Call("look")]
        case 2:
            return [
                on("Name", "fill", text="Ada"),
                on("Name", "fill_secret", secret="<secret:password>"),
                on("Name", "press", key="End"),
                on("Size", "select", option="Huge"),
                on("Send", "click"),
            ]
        case 7:
            return Call("file_claim")
        case 8:
            return Call("open_url", {"url": "/after"})
    return prompt.results[-1]


def bus_for(url, file):
    browser = WebBrowser([url], irreversible="send", timeout=5)
    clerk = llm("clerk", Boundary(Login, Text), "", tools=[browser, file_claim])
    bus = Bus(clerk).provide(Models(ScriptedModel(then=play)))
    return bus.with_journal(Journal(file, key="k" * 32))


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(PAGE.encode())

    do_POST = do_GET


async def store(file):
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    async with bus_for(f"http://127.0.0.1:{server.server_port}", file) as bus:
        try:
            await bus.session("s").ask(bus.actors[0], Login("correct horse"))
        except Waiting as waiting:
            print(waiting)


if __name__ == "__main__":
    anyio.run(store, sys.argv[1])
