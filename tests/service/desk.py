"""An app with a little of everything, for servers in this process and in others."""

import os
from pathlib import Path
from typing import Annotated

import anyio
from msgspec import Meta

from weir.bus import Actor, Approval, Boundary, Message, Pinned, Secret, Stateful


class Line(Message):
    count: Annotated[int, Meta(ge=1)]


class Job(Message):
    do: str
    lines: tuple[Line, ...] = ()
    password: Secret = ""
    limit: Pinned[int | None] = None
    tenant: Pinned[str | None] = None


class Receipt(Message):
    text: str


class Clerk:
    def __init__(self):
        self.jobs = 0

    def save_state(self):
        return self.jobs

    def restore_state(self, saved):
        self.jobs = saved

    async def __call__(self, job, ctx):
        async def pay(ctx):
            with Path("payments").open("a") as payments:  # noqa: ASYNC230
                print(ctx.session_id, file=payments)
            if job.do == "lose":
                raise TimeoutError

        async def wait_for_the_file(ctx):
            await anyio.Path("waiting").write_text(str(os.getpid()))
            while not await anyio.Path("go").exists():
                await anyio.sleep(0.01)

        self.jobs += 1
        match job.do:
            case "ask":
                return Receipt(str(await ctx.question("How many?", int)))
            case "pay" | "hurry":
                approval = Approval(expires=0.5 if job.do == "hurry" else None)
                await ctx.step("pay", pay, effect="irreversible", approval=approval)
            case "lose":
                await ctx.step("pay", pay, effect="irreversible")
            case "hold":
                await ctx.step("hold", wait_for_the_file, effect="read_only")
                await ctx.step("pay", pay, effect="irreversible")
            case "spend":
                ctx.reserve(coins=5).__exit__()
        return Receipt(f"{self.jobs}: {job.do} {job.limit} {job.tenant} {job.password}".strip())


app = Actor(
    "desk",
    Boundary(Job, Receipt, max_request_bytes=500),
    Stateful(Clerk, restart=None),
    meters=["coins"],
)
