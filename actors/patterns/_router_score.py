"""How well a router sorts requests whose right label is known."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from weir.bus import Actor, Bus, Context, Stateful
from weir.bus.errors import ConfigError

from .._models.choice import Models
from .._replies import Text
from ._jobs import open_jobs
from ._router import Conversation, Router


@dataclass(frozen=True)
class Misroute:
    """An example that the router sent to the wrong place."""

    text: str
    """The request."""
    expected: str | None
    """The right label, or `None` for a person."""
    got: str | None
    """The label that the router chose, or `None` for a person."""


@dataclass(frozen=True)
class RouterScore:
    """The result of `score_router`. Printing it gives a line for each label."""

    expected: Mapping[str | None, int]
    """The number of examples for each label, with `None` for a person."""
    misroutes: Sequence[Misroute]
    """The examples that went to the wrong place, in their order."""

    @property
    def missed(self) -> Counter[str | None]:
        """For each label, how many of its requests went elsewhere."""
        return Counter(misroute.expected for misroute in self.misroutes)

    @property
    def wrongly_given(self) -> Counter[str | None]:
        """For each label, how many requests it got that belonged elsewhere."""
        return Counter(misroute.got for misroute in self.misroutes)

    def __str__(self) -> str:
        return "\n".join(
            f"{label or '(a person)'}: missed {self.missed[label]} of {count}, "
            f"wrongly given {self.wrongly_given[label]}"
            for label, count in self.expected.items()
        )


async def score_router(
    actor: Actor[Text, Any], examples: Iterable[tuple[str, str | None]], models: Models
) -> RouterScore:
    """Measure how often a router picks the right specialist for labelled requests.

    No specialist runs. Each example costs one model call, and eight are made at once. A request
    that would go to the router's `default` counts as given to that specialist.

    Args:
        actor: What `router` returned.
        examples: Pairs of a request and its right label, or `None` if it needs a person.
        models: The models to route with.

    Raises:
        ConfigError: `actor` is not a router, or an example has an unknown label.
    """
    handler = actor.handler.factory() if isinstance(actor.handler, Stateful) else actor.handler
    spec = handler.router if isinstance(handler, Conversation) else handler
    if not isinstance(spec, Router):
        raise ConfigError(f"{actor.name} is not a router. Pass the actor that router() returned.")
    labelled = [(text, label and label.casefold()) for text, label in examples]
    expected: dict[str | None, int] = dict.fromkeys([*spec.routes, None], 0)
    for _, label in labelled:
        if label not in expected:
            raise ConfigError(f"{label!r} is not a label. Use None, or: {', '.join(spec.routes)}.")
        expected[label] += 1

    async def choose(request: Text, ctx: Context) -> Text:
        return Text((await spec.classify(request, ctx))[0] or "")

    chooser = Actor(actor.name, spec.classifier.boundary, choose, calls=[spec.classifier])
    got: dict[int, str | None] = {}
    todo = enumerate(labelled)

    async def work() -> None:
        for index, (text, _) in todo:
            got[index] = (await bus.ask(chooser, Text(text))).text or None

    async with Bus(chooser).provide(models) as bus, open_jobs() as jobs:
        for _ in range(8):
            jobs.start(work)
        while jobs.running:
            await jobs.next()
    return RouterScore(
        expected,
        [
            Misroute(text, label, got[i])
            for i, (text, label) in enumerate(labelled)
            if got[i] != label
        ],
    )
