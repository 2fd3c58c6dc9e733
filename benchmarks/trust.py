"""What `Trusted` marks stop and cost on recorded conversations, and the time of one check.

Give the path of tau-bench's airline conversations (sierra-research/tau-bench, MIT licence). A
scripted model and the tools say what was recorded.
"""

import json
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import anyio
from strands.tools.tools import PythonAgentTool

from weir.actors import AgentLimits, Models, Text, llm, tool
from weir.actors.testing import Call, Prompt, ScriptedModel
from weir.bus import Boundary, Bus
from weir.bus._effects.trust import MAX_VALUES
from weir.bus._messages.whole import Value
from weir.bus._runtime.evidence import MAX_CHARS, MAX_PASSAGES, Evidence, as_sent
from weir.bus._runtime.inquiry import Inquiry
from weir.bus.errors import Waiting

ROUNDS = 5
WRITES = {
    "book_reservation": ["user_id", "flights.flight_number", "payment_methods.payment_id"],
    "cancel_reservation": ["reservation_id"],
    "send_certificate": ["user_id"],
    "update_reservation_baggages": ["reservation_id", "payment_id"],
    "update_reservation_flights": ["reservation_id", "flights.flight_number", "payment_id"],
    "update_reservation_passengers": ["reservation_id"],
}


class Replay:
    """Counts what becomes of each write. A person agrees to all that they are asked."""

    def __init__(
        self,
        conversations: list[list[Any]],
        *,
        marked: bool = True,
        declared: bool = True,
    ) -> None:
        self.conversations = conversations
        self.marked, self.declared = marked, declared
        self.counts: Counter[str] = Counter()
        self.stopped: list[str] = []
        self._script: list[Any] = []

    async def run(self) -> "Replay":
        names = {m["name"] for each in self.conversations for m in each if m["role"] == "tool"}
        tools = [self._tool(name) for name in sorted(names)]
        limits = AgentLimits(max_turns=100, max_repeated_failures=100)
        policy = self.conversations[0][0]["content"]
        agent = llm(
            "a", Boundary(Text, Text), policy, tools=tools, limits=limits, conversation=True
        )
        model = ScriptedModel(then=self._play, record=False)
        async with Bus(agent).provide(Models(model)) as bus:
            for _, *recorded in self.conversations:
                answered = recorded[: -1 if recorded[-1]["role"] == "user" else None]
                self._script += [message for message in answered if message["role"] != "user"]
                async with bus.session() as session:
                    for said in (m["content"] for m in answered if m["role"] == "user"):
                        await self._see_through(session, session.start(agent, Text(said)))
                assert not self._script
        return self

    async def _see_through(self, session: Any, turn: Any) -> None:
        while True:
            try:
                await turn.result()
                return
            except Waiting as waiting:
                self.counts["asked"] += 1
                print("Asked:", waiting.questions[0].details)
                turn = await session.approve(waiting.questions[0].id)

    def _play(self, prompt: Prompt) -> list[str | Call]:
        if self._script and self._script[0]["role"] == "tool":  # the last call did not run
            self.counts["stopped"] += 1
            why, recorded = prompt.results[-1].partition(", since")[0], self._script.pop(0)
            self.stopped.append(f"{why}. The airline answered: {recorded['content'][:40]}")
        reply = self._script.pop(0) if self._script else {"content": "Goodbye."}
        functions = (call["function"] for call in reply.get("tool_calls") or ())
        calls = [Call(function["name"], function["arguments"]) for function in functions]
        return [reply["content"]] * bool(reply["content"]) + calls

    def _result_of(self, name: str) -> str:
        self.counts["ran"] += name in WRITES
        text: str = self._script.pop(0)["content"] or "(no output)"
        if text.startswith("Error"):
            raise ValueError(text)
        return text

    def _tool(self, name: str) -> Any:
        async def recorded_result(use: Any, **_: Any) -> Any:
            content = [{"text": self._result_of(name)}]
            return {"toolUseId": use["toolUseId"], "status": "success", "content": content}

        spec: Any = {"name": name, "description": name, "inputSchema": {"json": {"type": "object"}}}
        made: Any = PythonAgentTool(name, spec, recorded_result)
        if name in WRITES:
            return tool(made, trusted=WRITES[name] if self.marked else [])
        return tool(made, effect="read_only") if self.declared else tool(made)


class Case(NamedTuple):
    """Each kind of evidence is filled with `passages` of `text(number)`, repeated to fit."""

    text: Callable[[int], str]
    values: list[Value]
    passages: int = MAX_PASSAGES
    given: list[str] | None = None
    sent: Callable[[int], str] | None = None


def prose(n: int) -> str:
    return f"Order AB-{n} of {n % 97} mugs went to Ada at 12 Elm Street, Springfield, for $19.50. "


MANY = range(MAX_VALUES)
LAST = MAX_PASSAGES - 1
CASES = {
    "Ordinary text, 1 trusted value": Case(prose, [f"AB-{LAST}"]),
    "Ordinary text, 1 made-up value": Case(prose, ["ZZ-9001"]),
    "Ordinary text, 200 trusted values": Case(prose, [f"AB-{LAST - n}" for n in MANY]),
    "One digit, repeated": Case(lambda n: "1", [Decimal(1)] * MAX_VALUES),
    "Digits and dashes": Case(lambda n: "1-", ["-"] * MAX_VALUES),
    "Digits and dashes, a long value": Case(lambda n: "1-", ["-" + "1-" * 4_000], passages=10),
    "Addresses without an end": Case(lambda n: "1 Aa, ", ["Aa"] * MAX_VALUES),
    "Long values that nearly match": Case(lambda n: "a", ["a" * 1_000 + "ba"] * MAX_VALUES, 210),
    "Short values that nearly match": Case(lambda n: "a", ["a" * 30 + "ba"] * MAX_VALUES),
    "Every result is an echo": Case(
        lambda n: "QQ-5 " + "x" * 300,
        ["QQ-5"] * MAX_VALUES,
        sent=lambda n: "q 5 " * (n > 0) or "qq 5 ",
    ),
    "Thousands of arguments": Case(
        lambda n: "QQ-5 " + "x" * 50_000, ["QQ-5"] * MAX_VALUES, 10, ["q"] * 4_000 + ["qq 5"]
    ),
}


def full(case: Case) -> Evidence:
    evidence, size = Evidence(lambda: None), MAX_CHARS // case.passages

    def filled(text: Callable[[int], str], room: int) -> Iterator[str]:
        for n in range(case.passages):
            yield f"{(text(n) * (room // len(text(n)) + 1))[: room - 6].strip()} n{n}"

    for text in filled(case.sent or (lambda n: f"note {n} "), size - 4):
        evidence.add("sent", as_sent(text))
    for text in filled(lambda n: "Please see to my order. ", size):
        evidence.add("said", text)
    for text in filled(case.text, size - sum(map(len, case.given or ()))):
        evidence.add("result", text, given=case.given)
    for text in filled(case.text, size):
        evidence.add("untrusted", text)
    return evidence


def check(case: Case) -> tuple[float, Counter[str]]:
    evidence, times = full(case), []
    for _ in range(3):
        start = time.process_time()
        inquiry = Inquiry(evidence, [], "here", has_files=False)
        verdicts = Counter[str](inquiry.judge(value).verdict for value in case.values)
        times.append(time.process_time() - start)
    return statistics.median(times), verdicts


async def main(conversations: list[list[Any]]) -> None:
    print("| reading tools | writes that ran | sent to a person | stopped |")
    stopped: dict[str, None] = {}
    for declared in (True, False):
        done = await Replay(conversations, declared=declared).run()
        counts = " | ".join(str(done.counts[name]) for name in ("ran", "asked", "stopped"))
        print(f"| {'read_only' if declared else 'undeclared'} | {counts} |")
        stopped |= dict.fromkeys(done.stopped)
    print(*stopped, sep="\n")

    async def cpu(*, marked: bool) -> float:
        start = time.process_time()
        await Replay(conversations, marked=marked).run()
        return time.process_time() - start

    rounds = [(await cpu(marked=False), await cpu(marked=True)) for _ in range(ROUNDS)]
    ratios = sorted(marked / plain for plain, marked in rounds)
    one = statistics.median(plain for plain, _ in rounds) / len(conversations)
    print(f"A conversation without marks takes {one * 1e3:.1f} ms of CPU.")
    print(f"Marks make that {statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f}).")
    print("| one check of full evidence | CPU | conversations without marks | verdicts |")
    for name, case in CASES.items():
        seconds, verdicts = check(case)
        print(f"| {name} | {seconds * 1e3:,.1f} ms | {seconds / one:.2f} | {dict(verdicts)} |")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit("Give the path of tau-bench's airline conversations, as the only argument.")
    anyio.run(main, [record["traj"] for record in json.loads(Path(sys.argv[1]).read_bytes())])
