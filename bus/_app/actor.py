"""The plain values that an app is declared with. The bus gives them life."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, Literal, NamedTuple, TypeAlias, TypeVar

from typing_extensions import TypeForm

from .._messages.trusted import free_text_in
from ..errors import ConfigError
from .checks import require_amount, require_count, require_name, takes

Request = TypeVar("Request")
Reply = TypeVar("Reply")

AnyContext: TypeAlias = Any
"""A `weir.bus.Context`, which is built on these declarations and so cannot be named here."""

Handler: TypeAlias = Callable[[Request, AnyContext], Awaitable[Reply]]
Callee: TypeAlias = "Actor[Any, Any] | Edge | Topic[Any]"

DEFAULT_CAP = 8_000


@dataclass(frozen=True)
class Approval:
    """A person must agree first: always, or `rule(input, ctx)` returns something true.

    If that is text, such as what the cart holds, it is shown beside the input. The rule runs again
    after the answer, and if it now shows something else, the person is asked again. With no answer
    in `expires` seconds, the caller gets `Expired`. With `to_user`, it is the session's own user
    who confirms, and not staff.
    """

    rule: Callable[[Any, AnyContext], object] | None = None
    _: KW_ONLY
    expires: float | None = None
    to_user: bool = False

    def __post_init__(self) -> None:
        if not (self.rule is None or takes(self.rule, 2)):
            raise ConfigError("An Approval takes a function of (input, ctx), or nothing.")
        if self.expires is not None:
            require_amount("expires", self.expires)


def require_approval(approval: object) -> None:
    if not isinstance(approval, Approval | None):
        raise ConfigError(f"approval is {approval!r}. Write Approval(), or Approval(rule).")


@dataclass(frozen=True)
class Boundary(Generic[Request, Reply]):
    """What may cross to an actor and back. A size is the length of compact UTF-8 JSON.

    With an `approval`, a request is delivered only once a person has agreed to it. Without
    `attachments`, the files that came with its sender's request stop here. Those that are first
    sent to it count as untrusted, unless that is "trusted". With `drops_influence`, what the actor
    has read does not pass to its caller with a reply, which must then hold no free text.
    """

    request: TypeForm[Request]
    reply: TypeForm[Reply]
    _: KW_ONLY
    max_request_bytes: int = DEFAULT_CAP
    max_reply_bytes: int = DEFAULT_CAP
    approval: Approval | None = None
    attachments: bool | Literal["trusted"] = field(default=True, repr=False)
    drops_influence: bool = field(default=False, repr=False)

    def __post_init__(self) -> None:
        require_approval(self.approval)
        if not (isinstance(self.attachments, bool) or self.attachments == "trusted"):
            raise ConfigError(
                f"A Boundary's attachments is {self.attachments!r}. Use True or False, or "
                "'trusted'. The types, sizes and number of files are set in BusLimits."
            )
        if not isinstance(self.drops_influence, bool):
            raise ConfigError(
                f"A Boundary's drops_influence is {self.drops_influence!r}. Use True or False."
            )
        if self.drops_influence and (text := free_text_in(self.reply)):
            raise ConfigError(
                f"This boundary cannot drop influence, because its reply can hold {text}. Reply "
                "with booleans, numbers, enums or literals. A small cap is no defence."
            )
        require_count("max_request_bytes", self.max_request_bytes)
        require_count("max_reply_bytes", self.max_reply_bytes)


@dataclass(frozen=True, eq=False)
class Topic(Generic[Request]):
    """A typed channel. Publishers list it in `calls`, and subscribers in `subscribes`."""

    name: str
    message: TypeForm[Request]
    _: KW_ONLY
    max_bytes: int = DEFAULT_CAP

    def __post_init__(self) -> None:
        require_name(self.name)
        require_count("max_bytes", self.max_bytes)


@dataclass(frozen=True, kw_only=True)
class Restart:
    """How a stateful actor recovers from a crash.

    It gets fresh state after `backoff` seconds, doubled for each recent crash, and so does every
    actor of the same `group`. More than `max_restarts` crashes `within` that many seconds
    escalate: a session's own actor closes the session, and a shared actor stays down.
    """

    max_restarts: int = 3
    within: float = 30.0
    backoff: float = 0.05
    group: str | None = None

    def __post_init__(self) -> None:
        require_count("max_restarts", self.max_restarts, least=0)
        require_amount("within", self.within)
        require_amount("backoff", self.backoff, zero=True)


@dataclass(frozen=True)
class Stateful(Generic[Request, Reply]):
    """A handler with state, which takes one message at a time.

    `factory` makes an object with `async def __call__(request, ctx)`. It can also have
    `async def start(ctx)`, run before its first message, and `async def stop()`. Under a journal it
    needs `def save_state()`, which returns a message or plain data, and `def restore_state(saved)`.

    An instance is replaced after its handler raises or is cancelled half-way. With
    `restart=None` it never is, which suits a handler that changes its state in one last step.
    """

    factory: Callable[[], Handler[Request, Reply]]
    restart: Restart | None = Restart()


class StepInfo(NamedTuple):
    """What the bus has to know of one of an actor's steps, such as a tool, before it runs."""

    subject: str
    untrusted: bool = False
    """Whether it reads what others can write."""
    irreversible: bool = False
    approval: bool = False
    trusted: bool = False
    """Whether it has `Trusted` input, or a rule that reads influence. Either needs evidence."""


@dataclass(frozen=True, eq=False, repr=False)
class Actor(Generic[Request, Reply]):
    """A name, a boundary, a handler, and the actors that it may call.

    `calls` can be a function that returns the list, for actors that refer to each other.
    `workers` makes a pool, which handles that many messages at once. State and workers belong to
    one session, unless `shared` gives them to the whole bus. Up to `mailbox` messages queue, and
    `when_full` decides what happens to the next sender. `pins` declares the pins that the handler
    reads from `ctx.pins`, by name and type; the boundary's pinned fields need no mention.
    `meters` declares those that it charges with `ctx.reserve`. `effects` gives, for the subject of
    a step, the code that does it: actors share a `once` key unless they declare different code.
    `scopes` declares the pins that it uses as scopes, in `ctx.step` or `ctx.scope`. `steps`
    declares those that take `Trusted` values, and those that `weir graph` should know of.
    """

    name: str
    boundary: Boundary[Request, Reply]
    handler: Handler[Request, Reply] | Stateful[Request, Reply]
    _: KW_ONLY
    calls: Sequence[Callee] | Callable[[], Sequence[Callee]] = ()
    description: str = ""
    subscribes: Sequence[Topic[Any]] = ()
    pins: Mapping[str, Any] = field(default_factory=dict)
    meters: Sequence[str] = ()
    workers: int | None = None
    shared: bool = False
    mailbox: int = 256
    when_full: Literal["wait", "fail"] = "wait"
    effects: Mapping[str, object] = field(default_factory=dict)
    scopes: Sequence[str] = ()
    steps: Sequence[StepInfo] = ()

    def __post_init__(self) -> None:
        require_name(self.name)
        require_count(f"{self.name}: mailbox", self.mailbox, least=0)
        if self.workers is not None:
            require_count(f"{self.name}: workers", self.workers)
        if problem := self._problem():
            raise ConfigError(f"{self.name}: {problem}")

    def __repr__(self) -> str:
        return f"<Actor {self.name}>"

    def capped(
        self, *, max_request_bytes: int | None = None, max_reply_bytes: int | None = None
    ) -> "Edge":
        """This actor behind tighter caps, for a caller to list in its own `calls`."""
        caps = {"max_request_bytes": max_request_bytes, "max_reply_bytes": max_reply_bytes}
        for setting, cap in caps.items():
            if cap is None:
                continue
            require_count(f"{self.name}: {setting}", cap)
            if cap > (widest := getattr(self.boundary, setting)):
                raise ConfigError(
                    f"{self.name}: an edge cannot widen {setting} from {widest} to {cap}. "
                    "Raise the cap on the boundary."
                )
        return Edge(self, max_request_bytes, max_reply_bytes)

    def _problem(self) -> str | None:
        stateful = isinstance(self.handler, Stateful)
        if not isinstance(self.boundary, Boundary):
            return "the second argument must be a Boundary(request_type, reply_type)."
        if isinstance(self.handler, type):
            return f"the handler is a class. Pass Stateful({self.handler.__name__})."
        if not (stateful or takes(self.handler, 2)):
            return "the handler must be `async def handler(request, ctx)`."
        if isinstance(self.meters, str) or not isinstance(self.meters, Sequence):
            return "meters is a list, as in meters=['searches']."
        if isinstance(self.scopes, str) or not isinstance(self.scopes, Sequence):
            return "scopes is a list, as in scopes=['tenant']."
        if not (isinstance(self.steps, Sequence) and all(type(s) is StepInfo for s in self.steps)):
            return "steps is a list, as in steps=[StepInfo('pay', trusted=True)]."
        if stateful and self.workers not in (None, 1):
            return "a stateful actor takes one message at a time. Remove `workers`."
        if self.shared and not (stateful or self.workers):
            return "there is nothing to share. Set `workers`, or make the handler Stateful."
        if self.when_full not in ("wait", "fail"):
            return f"when_full is {self.when_full!r}. Use 'wait' or 'fail'."
        return None


@dataclass(frozen=True)
class Edge:
    """One caller's own caps on an actor, from `Actor.capped`."""

    actor: Actor[Any, Any]
    max_request_bytes: int | None = None
    max_reply_bytes: int | None = None
