"""Text that goes from an executor to later ones and to the answer, and never to the planner."""

import re
from collections.abc import Iterator

from weir.bus import Artifact, Context
from weir.bus.errors import NotFound
from weir.bus.lowlevel import clip

from ..._content import printable
from ..._tools.read_artifact import store
from .messages import StepFinding

GOAL_BYTES = 120

# A slip such as {{findings[2]}} counts too, so that it is refused and not shown to the user.
_PLACEHOLDER = re.compile(r"\{\{ {0,8}(findings[^{}\s]{0,20}) {0,8}\}\}")
_NOT_STORED = "Not available: the session's store is full."


class Findings:
    """The findings of one run.

    The texts are kept here as well as in artifacts, so that the answer still gets them when the
    artifact store is full.
    """

    def __init__(self, max_chars: int, ctx: Context) -> None:
        self._max_chars, self._ctx = max_chars, ctx
        self._goals: dict[int, str] = {}
        self._texts: dict[str, str] = {}  # by the name in their placeholder

    def __bool__(self) -> bool:
        return bool(self._texts)

    def add(self, step: int, goal: str, found: str | Artifact) -> str:
        """Keep a step's findings. Return what the planner is told: a placeholder, or why none."""
        try:
            text = self._ctx.artifacts.read(found)
        except NotFound:
            return "Lost: the executor named an artifact that this session does not have."
        if len(text) > self._max_chars:
            return (
                f"Lost: they were {len(text)} characters, over max_findings_chars="
                f"{self._max_chars}. Ask for less in one step."
            )
        if not text.strip():
            return ""
        self._goals[step] = clip(self._ctx.redact(goal), GOAL_BYTES)
        self._texts[_name(step)] = self._ctx.redact(printable(text))
        return f"{_braced(_name(step))}, {len(text)} characters"

    def references(self) -> Iterator[StepFinding]:
        """Store the findings as artifacts for the next executor. A full store may evict them."""
        for step, goal in self._goals.items():
            stored = store(self._texts[_name(step)], self._ctx, evictable=True)
            yield StepFinding(step, goal, stored or _NOT_STORED)

    def problem_with(self, summary: str, max_bytes: int) -> str | None:
        """Why the findings cannot be put in as `summary` asks."""
        # A planner is told of placeholders only once there are findings, so until then it is text.
        names = _PLACEHOLDER.findall(summary) if self else []
        if unknown := [name for name in names if name not in self._texts]:
            return f"there is no {_braced(unknown[0])}. Use only those that the steps show."
        # Lengths are added up first, to avoid building an answer that repeats one placeholder
        # hundreds of times.
        too_long = sum(len(self._texts[name]) for name in names) > max_bytes
        if names and (too_long or clip(answer := self.expand(summary), max_bytes) != answer):
            return (
                f"with its findings it is over the limit of {max_bytes} bytes. "
                "Use fewer, or have an executor condense them."
            )
        return None

    def left_out_of(self, summary: str) -> list[str]:
        used = _PLACEHOLDER.findall(summary)
        return [_braced(name) for name in self._texts if name not in used]

    def expand(self, summary: str) -> str:
        """Replace each placeholder with its findings, which are not themselves expanded."""
        return _PLACEHOLDER.sub(lambda match: self._texts.get(match[1], match[0]), summary)

    def appended_to(self, reason: str) -> str:
        """Add the findings to the reason for a failure, so that the caller still gets them."""
        parts = (
            f"Findings of step {n} ({goal}):\n{self._texts[_name(n)]}"
            for n, goal in self._goals.items()
        )
        return "\n\n".join([_PLACEHOLDER.sub("(see below)", reason) if self else reason, *parts])


def _name(step: int) -> str:
    return f"findings.{step}"


def _braced(name: str) -> str:
    return f"{{{{{name}}}}}"
