"""The plain values that an app is declared with. They do nothing until a bus runs them."""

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
    """A requirement that a person agrees to a call before it runs."""

    rule: Callable[[Any, AnyContext], object] | None = None
    """A function of `(input, ctx)`, sync or async, that says whether to ask. `None` always asks.

    A person is asked if it returns something true. If that is text, such as what the cart holds, it
    is shown beside the input. The rule runs again after the answer, and if it then shows something
    else, the person is asked again.
    """
    _: KW_ONLY
    expires: float | None = None
    """The seconds to wait for an answer, after which the caller gets `Expired`.

    `None` sets no limit.
    """
    to_user: bool = False
    """Whether it is the session's own user who confirms, and not staff."""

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
    """What may cross to an actor and back. A size is the length of compact UTF-8 JSON."""

    request: TypeForm[Request]
    """The type of a request, which is a `Message`, a pydantic model, `None` or a union of those."""
    reply: TypeForm[Reply]
    """The type of a reply, on the same terms."""
    _: KW_ONLY
    max_request_bytes: int = DEFAULT_CAP
    """The cap on a request. One that cannot be cut to fit is refused with `CapExceeded`."""
    max_reply_bytes: int = DEFAULT_CAP
    """The cap on a reply, and on the text of an error."""
    approval: Approval | None = None
    """When a person has to agree before a request is delivered. `None` never asks."""
    attachments: bool | Literal["trusted"] = field(default=True, repr=False)
    """Whether files come with a request.

    With `False`, the files that came with the sender's own request stop here, and sending others is
    refused. Files that are first sent to this actor count as untrusted, unless this is `"trusted"`.
    """
    drops_influence: bool = field(default=False, repr=False)
    """Whether the influence of what the actor has read stops here, and spares its caller.

    The reply must then hold no free text. An error still passes the influence on.
    """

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
    """The topic's name, which no other topic or actor on the bus may have."""
    message: TypeForm[Request]
    """The type of its messages. Each subscriber's request type has to cover it."""
    _: KW_ONLY
    max_bytes: int = DEFAULT_CAP
    """The cap on a message. Each subscriber's own cap holds too."""

    def __post_init__(self) -> None:
        require_name(self.name)
        require_count("max_bytes", self.max_bytes)


@dataclass(frozen=True, kw_only=True)
class Restart:
    """How a stateful actor recovers from a crash.

    After a crash it waits for a short time, and then gets fresh state. Too many crashes escalate: a
    session's own actor closes the session, and a shared actor stays down.
    """

    max_restarts: int = 3
    """The most crashes in `within` seconds that do not escalate."""
    within: float = 30.0
    """The seconds for which a crash counts as recent."""
    backoff: float = 0.05
    """The seconds to wait before a restart. It doubles with each further recent crash, up to 30."""
    group: str | None = None
    """A name shared by actors that restart together. With `None`, the actor restarts alone."""

    def __post_init__(self) -> None:
        require_count("max_restarts", self.max_restarts, least=0)
        require_amount("within", self.within)
        require_amount("backoff", self.backoff, zero=True)


@dataclass(frozen=True)
class Stateful(Generic[Request, Reply]):
    """A handler with state, which takes one message at a time."""

    factory: Callable[[], Handler[Request, Reply]]
    """A class or function that makes an object with `async def __call__(request, ctx)`.

    The object can also have `async def start(ctx)`, which runs before its first message, and
    `async def stop()`. Under a journal it needs `def save_state()`, which returns a message or
    plain data, and `def restore_state(saved)`.
    """
    restart: Restart | None = Restart()
    """How the object is replaced after its handler raises or is cancelled half-way.

    With `None` it is never replaced, which suits a handler that changes its state in one last step.
    """


class StepInfo(NamedTuple):
    """What the bus has to know of one of an actor's steps, such as a tool, before it runs."""

    subject: str
    """The step's subject, which for a tool is its name."""
    untrusted: bool = False
    """Whether it reads what others can write."""
    irreversible: bool = False
    """Whether it has an effect that cannot be undone."""
    approval: bool = False
    """Whether it has an `Approval`."""
    trusted: bool = False
    """Whether it has `Trusted` input, or an approval rule that reads `ctx.influences`.

    Either makes the bus keep evidence of what each session has read.
    """


@dataclass(frozen=True, eq=False, repr=False)
class Actor(Generic[Request, Reply]):
    """A named handler behind a boundary, with the actors that it may call.

    An actor is a plain value, and can be used on any number of buses.
    """

    name: str
    """A name that is unique on the bus, of up to 80 letters, digits, `_`, `.` or `-`."""
    boundary: Boundary[Request, Reply]
    """The types and caps of its requests and replies."""
    handler: Handler[Request, Reply] | Stateful[Request, Reply]
    """An `async def handler(request, ctx)` that returns the reply, or a `Stateful`."""
    _: KW_ONLY
    calls: Sequence[Callee] | Callable[[], Sequence[Callee]] = ()
    """The actors that it may ask or tell, and the topics that it may publish to.

    It can be a function that returns the list, for actors that refer to each other.
    """
    description: str = ""
    """What it does. Models that can call it are shown this, and so are a service's clients."""
    subscribes: Sequence[Topic[Any]] = ()
    """The topics whose messages it is told."""
    pins: Mapping[str, Any] = field(default_factory=dict)
    """The pins that the handler reads from `ctx.pins`, as names with their types.

    The boundary's pinned fields need no mention here.
    """
    meters: Sequence[str] = ()
    """The names of the meters that it charges with `ctx.reserve`."""
    workers: int | None = None
    """How many messages it handles at once, as a pool.

    With `None`, a plain actor handles any number of asks at once, and up to 16 told messages in a
    session.
    """
    shared: bool = False
    """Whether its state or its workers belong to the whole bus, and not to each session."""
    mailbox: int = 256
    """How many messages can queue while it is busy."""
    when_full: Literal["wait", "fail"] = "wait"
    """Whether a sender that finds the mailbox full should `"wait"`, or `"fail"` with `Overloaded`.
    """
    effects: Mapping[str, object] = field(default_factory=dict)
    """The code that does each of its steps, by the step's subject.

    Actors share their `once` keys for a subject, unless they declare different code for it.
    """
    scopes: Sequence[str] = ()
    """The pins that it uses as scopes, in `ctx.step` or `ctx.scope`."""
    steps: Sequence[StepInfo] = ()
    """Its steps that take `Trusted` values, and any that `weir graph` should know of."""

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
        """Return this actor behind tighter caps, for one caller to list in its `calls`.

        Args:
            max_request_bytes: The cap on that caller's requests. `None` keeps the boundary's.
            max_reply_bytes: The cap on the replies to it. `None` keeps the boundary's.

        Raises:
            ConfigError: A cap is wider than the boundary's.
        """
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
    """The actor that is called."""
    max_request_bytes: int | None = None
    """The cap on this caller's requests, or `None` for the boundary's."""
    max_reply_bytes: int | None = None
    """The cap on the replies to this caller, or `None` for the boundary's."""
