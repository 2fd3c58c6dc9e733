"""Chromium on a real `weir console`, and an app that asks every kind of question."""

import struct
import zlib
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urljoin, urlsplit

import httpx
import msgspec
from msgspec import Meta
from playwright.sync_api import expect, sync_playwright

from tests.servers import program
from weir.actors import GiveUp, Text
from weir.bus import Actor, Approval, Boundary, Message, Secret

OFFICE = ("--app", "tests.service.console.browsing:office")
MARKUP = "</script><img src=x onerror=alert(1)><b>bold</b> $style"
LARGE = 2**53 + 1  # JavaScript's numbers round it


class Address(Message):
    street: str
    floor: int | None = None


class Parcel(Message):
    contents: str
    kilos: Annotated[float, Meta(gt=0)]


class Courier(Message, tag=True):
    phone: str


class Locker(Message, tag=True):
    number: int


class Delivery(Message):
    speed: Literal["standard", "express"]
    insured: bool
    postcode: Annotated[str, Meta(pattern="^[0-9]{5}$", description="Five digits")]
    to: Address
    parcels: list[Parcel]
    by: Courier | Locker
    bill_to: Address | None = None
    remark: str = ""


class Login(Message):
    code: Secret


async def serve(request, ctx):
    async def pay(ctx):
        with Path("payments").open("a") as payments:  # noqa: ASYNC230
            print(ctx.session_id, file=payments)
        if request.text == "lose":
            raise TimeoutError
        return "paid"

    match request.text:
        case "ship":
            delivery = await ctx.question("How should it be sent?", Delivery)
            return Text(msgspec.json.encode(delivery).decode())
        case "log in":
            return Text(f"{len((await ctx.question('Which code?', Login)).code)} characters")
        case "pay":
            return Text(await ctx.step("pay", pay, effect="irreversible", approval=Approval()))
        case "lose":
            return Text(await ctx.step("pay", pay, effect="irreversible"))
        case "give up":
            return GiveUp("There is no way.")
        case text if text.startswith("<"):
            return Text(await ctx.question(text, str, about={text: text, "account": LARGE}))
    return Text(f"You said: {request.text}")


office = Actor("office", Boundary(Text, Text | GiveUp), serve)


def png(width=120, height=80):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    pixels = zlib.compress((b"\0" + b"\x80" * width) * height)
    chunks = chunk(b"IHDR", header), chunk(b"IDAT", pixels), chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunks)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


class Console:
    """One server and one tab. `troubles` has page errors and requests to other origins."""

    def __init__(self, processes, page):
        self.processes, self.page, self.troubles = processes, page, []
        page.set_default_timeout(20_000)
        expect.set_options(timeout=20_000)
        page.on("pageerror", lambda error: self.troubles.append(error.stack))
        page.on("dialog", lambda dialog: (self.troubles.append(dialog.message), dialog.dismiss()))
        page.on("console", self._note_message)
        page.on("request", self._note_request)

    def _note_message(self, message):
        # Chromium logs each refused request, and the tests cause those on purpose.
        if not message.text.startswith("Failed to load resource"):
            self.troubles.append(message.text)

    def _note_request(self, request):
        if not request.url.removeprefix("blob:").startswith(urljoin(self.url, "/")):
            self.troubles.append(request.url)

    def start(self, *options, port=0):
        self._options = options
        command = ["console", "--port", port, "--no-open", "--journal", "weir.db", *options]
        self.server = self.processes.weir(*command)
        self.url = urljoin(self.server.url, "/console/")

    def kill(self):
        self.server.kill()
        self.server.wait()

    def restart(self):
        self.start(*self._options, port=urlsplit(self.url).port)

    def open(self, route=""):
        self.page.goto(f"{self.url}#/{route}")
        return self.page

    def begin(self, *requests, token=None):
        """Sessions as a customer's client begins them, each run until it ends or waits."""
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        url = urljoin(self.url, "/sessions?wait=30")
        with httpx.Client(headers=headers, trust_env=False, timeout=40) as client:
            bodies = [{"request": {"text": text}} for text in requests]
            return [client.post(url, json=b).raise_for_status().json()["session"] for b in bodies]

    def say(self, text):
        box = self.page.get_by_role("textbox", name="Message")
        box.fill(text)
        box.press("Enter")

    def sign_in(self, token):
        self.page.get_by_label("Token").fill(token)
        self.page.get_by_role("button", name="Sign in").click()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def go_to(self, place):
        self.page.get_by_role("navigation").get_by_role("link", name=place).click()

    @property
    def conversation(self):
        return self.page.get_by_role("region", name="Conversation")

    @property
    def replies(self):
        return self.page.locator(".from-app")
