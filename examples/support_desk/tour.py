"""One customer's day at the desk, over its HTTP API, with a simulated model.

Run it from the checkout with `python -m examples.support_desk.tour`.
"""

import json
import os
import re
import secrets
from base64 import b64encode
from typing import Any

import anyio
import httpx

from weir.actors import budget
from weir.actors.testing import Call, Prompt, ScriptedModel

from .api import create_app
from .desk import BackOffice

ADA = {"X-Tenant": "acme", "X-Customer": "ada"}
PHOTO = {"name": "kettle.png", "data": b64encode(b"\x89PNG\r\n\x1a\nno real picture").decode()}


def simulate(prompt: Prompt) -> Call | str:
    """It stands in for the router and the refunds agent, and goes only by what it is sent."""
    if "refund" not in prompt.tools:
        return "refunds"
    if prompt.results:
        return re.split(r" \(|\n", prompt.results[-1])[0]
    words = json.loads(prompt.texts[0].splitlines()[0])["text"]
    if amount := re.search(r"\$(\d+)", words):
        if not prompt.files:
            return "Please send a photo of the damage."
        return Call("refund", {"order": "A-1042", "dollars": int(amount[1])})
    return "Not yet: it waits for approval." if "waits for a person" in prompt else "Nothing waits."


async def say(http: httpx.AsyncClient, path: str, text: str, *files: object) -> dict[str, Any]:
    body = {"request": {"text": text}, "attachments": files}
    state: dict[str, Any] = (await http.post(path, json=body, headers=ADA)).json()
    print(f"Ada: {text}\n  {outcome(state)}")
    return state


def outcome(state: dict[str, Any]) -> str:
    said = state["reply"]["text"] if state["reply"] else (state["error"] or {}).get("type", "")
    return f"[{state['status']}] {said}".strip()


async def tour(http: httpx.AsyncClient, staff: dict[str, str]) -> None:
    state = await say(http, "/sessions", "A-1042 came broken. Refund $45.", PHOTO)
    chat = f"/sessions/{state['session']}"
    await say(http, f"{chat}/messages", "Has it gone through?")
    await say(http, f"{chat}/messages", "Sorry, only the lid is broken. Make it $30.", PHOTO)

    [question] = (await http.get("/questions", headers=staff)).json()["questions"]
    print(f"\nStaff have one question, and approve it: {question['subject']} {question['input']}")
    decision = {"decision": "approve"}
    await http.post(f"{chat}/questions/{question['id']}", json=decision, headers=staff)

    print("\nAda's page is redrawn from the history:")
    for each in (await http.get(f"{chat}/messages", headers=ADA)).json()["items"]:
        names = [file["name"] for file in each["attachments"]]
        print(f"  {each['request']['text']}", *names, "→", outcome(each))

    print("\nShe tries again in a new chat:")
    await say(http, "/sessions", "Refund $10 for A-1042.", PHOTO)


async def main() -> None:
    token = os.environ.setdefault("DESK_STAFF_TOKEN", secrets.token_hex(16))
    office = BackOffice()
    app = create_app(office, ScriptedModel(then=simulate), ":memory:")
    http = httpx.AsyncClient(
        transport=httpx.ASGITransport(app), base_url="http://localhost/desk", params={"wait": 20}
    )
    print("The model is simulated.\n")
    async with app.router.lifespan_context(app), http:
        await tour(http, {"X-Staff-Token": token})
        acme = app.state.bus.scope("tenant", "acme")
        calls = (await acme.spent())["model_calls"]
        print(f"\nThe tenant has made {calls:g} model calls. With that as its budget for the day:")
        await acme.set_budget(budget(model_calls=int(calls)))
        await say(http, "/sessions", "Hello?")
    print(f"\nRefunds made: {office.refunds}")


if __name__ == "__main__":
    anyio.run(main)
