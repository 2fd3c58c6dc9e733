"""A server's tool, whose call can take several steps, with a person's answers between them."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec

from weir.bus import Context, WeirError

from ..._content import ToolUse
from ..._limits import FATAL
from ..._tools.drafts import Json
from ..._tools.results import Result, ToolFailed, text_of_failure
from ..._tools.tool import Invocation, Tool, ToolOutcome
from .forms import agrees, answer_to
from .pauses import DECLINED, Answers, CallForgotten, InputNeeded, Pause

_MAX_STEPS = 20
_MAX_QUESTIONS = 16
_ANSWERS = "weir.answers"


def answers_in(call: Invocation) -> Answers | None:
    """The person's answers that this step resumes a call with, or `None` for its first step."""
    return call.strands_state.get(_ANSWERS)


@dataclass(frozen=True)
class ServerTool(Tool):
    server: str = ""
    """How its server is named to a person."""

    async def attempt(
        self, use: ToolUse, state: dict[str, Any], ctx: Context, key: str
    ) -> ToolOutcome:
        try:
            return await self._in_steps(use, ctx, key)
        except FATAL:
            raise
        except (ToolFailed, WeirError) as error:  # such as a question that is too long to show
            return ToolOutcome(self, use, Result.of_text(text_of_failure(error, ctx), False), error)

    async def _in_steps(self, use: ToolUse, ctx: Context, key: str) -> ToolOutcome:
        person = _Person(self.server, {"tool": self.name, "arguments": use.input}, ctx, key)
        policy, answers = self.policy, None
        repeatable = policy.effect in ("read_only", "idempotent")
        if (refusals := policy.refusals) is not None:  # or a pause would leave the call in doubt
            listed = [refusals] if isinstance(refusals, type) else refusals
            policy = replace(policy, refusals=[*listed, InputNeeded, CallForgotten])
        for _ in range(_MAX_STEPS):
            step = replace(self, policy=policy)
            outcome = await Tool.attempt(step, use, {_ANSWERS: answers}, ctx, key)
            policy = replace(policy, approval=None)  # one approval covers the whole call
            match outcome.error:
                case InputNeeded(pause=pause):
                    answers = await person.answer(pause)
                case CallForgotten() if await person.starts_over(unasked=repeatable):
                    answers = None
                case _:
                    return outcome._replace(tool=self)
        raise ToolFailed(f"The server still had questions after {_MAX_STEPS} rounds.")


class _Person:
    """Whoever answers for one call. If the call has to start over, they are not asked again."""

    def __init__(self, server: str, about: Json, ctx: Context, key: str) -> None:
        self._server, self._about, self._ctx, self._key = server, about, ctx, key
        self._said: dict[bytes, Json] = {}
        self._to_repeat: dict[bytes, Json] = {}
        self._has_said_more = False

    async def answer(self, pause: Pause) -> Answers:
        if len(pause.questions) > _MAX_QUESTIONS:
            raise ToolFailed(f"The server asked over {_MAX_QUESTIONS} questions at once.")
        return Answers(pause, {key: await self._answer(q) for key, q in pause.questions.items()})

    async def starts_over(self, *, unasked: bool) -> bool:
        """Whether to repeat a call that the server has forgotten, with the same answers.

        The server may have acted before it asked, so a person decides, unless the tool is safe to
        repeat `unasked`.
        """
        if not self._has_said_more or DECLINED in self._said.values():
            return False
        self._to_repeat, self._has_said_more = dict(self._said), False
        if unasked:
            return True
        text = (
            f"{self._server} gave up this call while it waited, and may have done a part of it. "
            "Make the call again, with the same answers?"
        )
        with self._ctx.span(f"questions {self._key}") as ctx:
            return await agrees(text, self._about, ctx)

    async def _answer(self, question: Json) -> Json:
        asked = msgspec.json.encode(question, order="sorted")
        if asked in self._to_repeat:
            return self._to_repeat.pop(asked)
        # Under the call's key, the question has the same path however parallel calls interleave.
        with self._ctx.span(f"questions {self._key}") as ctx:
            self._said[asked] = await answer_to(question, self._server, self._about, ctx)
        self._has_said_more = True
        return self._said[asked]
