"""One session's shop as a real website, on a loopback port of its own."""

import os
import threading
from collections.abc import Mapping
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any
from urllib.parse import parse_qsl

from weir.bus.errors import ConfigError

from ._browser import Tab
from ._catalog import CATALOG
from ._pages import Page, navigation
from ._shop import Shop, ShopError

_MAX_FORM_BYTES = 2_000
_NAVIGATION = "".join(
    f'<a href="{escape(url)}">{escape(label)}</a> ' for _, label, url in navigation()
)


class Website(ThreadingHTTPServer):
    """`terms` are the price limit and the path that the next order is placed under.

    A shop keeps its first port, because a tab and a waiting order remember their address.
    """

    allow_reuse_address = os.name == "posix"  # on Windows it would share a port that is in use

    def __init__(self, shop: Shop) -> None:
        with shop._changing() as account:
            try:
                super().__init__(("127.0.0.1", account.port), _Handler)
            except OSError as error:
                raise ConfigError(
                    f"This session's shop cannot be served on its port, {account.port}: "
                    f"{error.strerror}. End the program that has the port, which may be an "
                    "earlier weir command, and try again."
                ) from None
            account.port = self.server_address[1]
        self.url = f"http://127.0.0.1:{account.port}"
        self.terms: tuple[float | None, str] = None, ""
        self.shop = shop
        self.lock = threading.Lock()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # without an HTTP server's look-up of its host name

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
                    if lines_in(form) != (tab.page.order_form or {}):
                        raise ShopError("Not ordered: the cart has changed. Check out again.")
                    shown = tab.click(form["button"], *site.terms, form.get("reference", ""))
                title = shown.partition("\n")[0].rpartition(" | ")[0]
                status, page = 200, _html(title, tab.page, _order_fields(tab.page, site))
        except ShopError as error:
            status, page = 409 if form else 404, _html(f"Sorry. {error}", Page("/", ""), {})
        self.send_response(status)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.end_headers()
        self.wfile.write(page.encode())
        return None


def lines_in(fields: Mapping[str, str]) -> dict[str, int]:
    """What the fields of an order's form ask for."""
    return {sku: int(n) for sku, n in fields.items() if sku in CATALOG and n.isdecimal()}


def _order_fields(page: Page, site: Website) -> dict[str, object]:
    """The hidden fields of an order's form. Its reference changes with each order placed."""
    # The port makes a fork's references differ from its parent's.
    reference = f"R{site.server_address[1]}-{len(site.shop.orders) + 1}"
    return {"reference": reference, **page.order_form} if page.order_form else {}


def _html(title: str, page: Page, hidden: Mapping[str, object]) -> str:
    def element(line: str) -> str:
        ref, _, label = line.removeprefix("[").partition("] ")
        if ref in page.links:
            number = "" if ref == "checkout" else f"{ref}: "
            return f'<a href="{escape(page.links[ref])}">{escape(number + label)}</a>'
        if ref in page.buttons:
            return f'<button name="button" value="{escape(ref)}">{escape(label)}</button>'
        if ref == "quantity":
            return '<label>Quantity <input name="quantity" value="1"></label>'
        return escape(line)

    body = "".join(f"<p>{element(line)}</p>" for line in page.lines)
    body += "".join(f'<input type="hidden" name="{n}" value="{v}">' for n, v in hidden.items())
    return (
        f'<!doctype html><html lang="en"><title>{escape(title)}</title>'
        '<link rel="icon" href="data:,">'
        f'<h1>{escape(title)}</h1><form method="post" action="{escape(page.url)}">{body}</form>'
        f"<nav>{_NAVIGATION}</nav></html>"
    )
