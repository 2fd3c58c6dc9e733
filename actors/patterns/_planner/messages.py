"""What a planner and its executors are sent, and what the planner decides."""

from typing import Annotated, Literal, TypeAlias

from msgspec import UNSET, Meta, UnsetType

from weir.bus import Clippable, Message, Spillable

from ..._tools.read_artifact import PassedOn
from ...events import StopReason

Stop: TypeAlias = Literal["done", "failed", "error"] | StopReason


class StepFinding(Message):
    """What an earlier step found. `ctx.artifacts.read(finding.text)` gives the text."""

    step: int
    """The number of the step that found it, counted from 1."""
    goal: Clippable
    """The start of that step's goal."""
    text: Spillable
    """A reference to the artifact with the findings, or a note that the store had no room."""


class Step(Message):
    """What an executor is asked to do, and where the one before it left things."""

    goal: str
    """What to do, in the planner's words."""
    position: Clippable = ""
    """What the planner's `locate` returned, or without one the last step's report."""
    findings: tuple[StepFinding, ...] | UnsetType = UNSET
    """What earlier steps have saved. It is unset until there are some, so that it takes no room in
    the request. Iterate over `step.findings or ()`.
    """


class NextStep(Message, tag=True):
    """Have an executor reach `goal`. `later` is the rest of your plan."""

    goal: Annotated[str, Meta(min_length=1, max_length=400)]
    later: tuple[str, ...] = ()


class Attempt(Message, omit_defaults=True):
    goal: str
    stop: Stop
    report: str
    irreversible_actions: int = 0
    findings: str = ""


class Progress(PassedOn, omit_defaults=True, kw_only=True):
    """What changes most often comes last, since providers cache the start of a request."""

    task: str
    steps: tuple[Attempt, ...] = ()
    later: tuple[str, ...] = ()
    claim_rejected: str = ""
    note: str = ""
    steps_left: int
