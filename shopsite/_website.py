"""One session's shop as a real website, on a loopback port of its own."""

import threading
from collections.abc import Callable
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from ._browser import Tab
from ._pages import Page, navigation
from ._shop import Shop, ShopError

_MAX_FORM_BYTES = 2_000
_NAVIGATION = "".join(
    f'<a href="{escape(url)}">{escape(label)}</a> ' for _, label, url in navigation()
)


class Website(ThreadingHTTPServer):
    """`terms` gives the price limit and the path that an order is placed under."""

    def __init__(self, shop: Shop) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.terms: Callable[[], tuple[float | None, str]] = lambda: (None, "")
        self.shop = shop
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_bind(self) -> None:
        self.socket.bind(self.server_address)  # without the base class's look-up of a host name
        self.server_address = self.socket.getsockname()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    server: Website
    timeout = 10

    def do_GET(self) -> None:
        self._answer({})

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if length.isdecimal() and int(length) <= _MAX_FORM_BYTES:
            self._answer(dict(parse_qsl(self.rfile.read(int(length)).decode(errors="replace"))))
        else:
            self.send_error(413)

    def log_message(self, *args: Any) -> None:
        pass

    def _answer(self, form: dict[str, str]) -> None:
        site, tab = self.server, Tab(self.server.shop)
        if (
            self.headers.get("Origin", site.url) != site.url
            or f"http://{self.headers['Host']}" != site.url
        ):
            return self.send_error(403)
        try:
            with site.lock:
                shown = tab.open(self.path)
                if "quantity" in form:
                    tab.fill("quantity", form["quantity"])
                if "button" in form:
                    shown = tab.click(form["button"], *site.terms())
            status, page = 200, _html(shown.partition("\n")[0].rpartition(" | ")[0], tab.page)
        except ShopError as error:
            status, page = 409 if form else 404, _html(f"Sorry. {error}", Page("/", ""))
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(page.encode())
        return None


def _html(title: str, page: Page) -> str:
    def element(line: str) -> str:
        ref, _, label = line.removeprefix("[").partition("] ")
        if ref in page.links:
            return f'<a href="{escape(page.links[ref])}">{escape(label)}</a>'
        if ref in page.buttons:
            return f'<button name="button" value="{escape(ref)}">{escape(label)}</button>'
        if ref == "quantity":
            return '<label>Quantity <input name="quantity" value="1"></label>'
        return escape(line)

    body = "".join(f"<p>{element(line)}</p>" for line in page.lines)
    return (
        f'<!doctype html><html lang="en"><title>{escape(title)}</title>'
        '<link rel="icon" href="data:,">'
        f'<h1>{escape(title)}</h1><form method="post" action="{escape(page.url)}">{body}</form>'
        f"<nav>{_NAVIGATION}</nav></html>"
    )
