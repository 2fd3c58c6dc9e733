"""The mailboxes, state and resources of actors. Each session has a set, and so has the bus."""

import asyncio
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import anyio

from .._app.actor import Actor, AnyContext, Handler, Restart, Stateful
from .._messages.failures import first_cause, is_crash
from .._messages.secrets import Secrets
from ..errors import ActorDown, WeirError
from ..events import Crashed
from .frame import Frame
from .mailbox import Mailbox
from .resources import Resource, ResourceHandle
from .tasks import GRACE_S, Tasks

TELL_WORKERS = 16
"""How many told messages a plain actor handles at once in a session."""

MAX_BACKOFF_S = 30.0


class Instances:
    __slots__ = ("_groups", "_instances", "_mailboxes", "_resources", "tasks")

    def __init__(self, secrets: Secrets | None = None) -> None:
        self.tasks = Tasks(secrets)
        self._resources: dict[Resource[Any], ResourceHandle[Any]] = {}
        self._mailboxes: dict[Actor[Any, Any], Mailbox] = {}
        self._instances: dict[Actor[Any, Any], Instance] = {}
        self._groups: dict[object, Group] = {}

    def mailbox(self, actor: Actor[Any, Any]) -> Mailbox:
        if actor not in self._mailboxes:
            workers = 1 if isinstance(actor.handler, Stateful) else actor.workers or TELL_WORKERS
            remedy = "Try again later, or raise `mailbox`." if actor.when_full == "fail" else None
            self._mailboxes[actor] = Mailbox(actor.name, workers, actor.mailbox, remedy)
        return self._mailboxes[actor]

    def handler(self, actor: Actor[Any, Any], frame: Frame) -> Handler[Any, Any]:
        if not isinstance(actor.handler, Stateful):
            return actor.handler
        if actor not in self._instances:
            group = None
            if restart := actor.handler.restart:
                group = self._groups.setdefault(restart.group or actor, Group(restart))
            self._instances[actor] = Instance(actor, actor.handler.factory, group, self.tasks)
        return partial(self._instances[actor].handle, frame)

    def resource(self, resource: Resource[Any]) -> ResourceHandle[Any]:
        if resource not in self._resources:
            self._resources[resource] = ResourceHandle(resource, self.tasks)
        return self._resources[resource]

    def discard(self, resource: Resource[Any], value: object) -> None:
        if (handle := self._resources.get(resource)) and handle.is_open and handle.value is value:
            self._resources.pop(resource).release()

    def open_resources(self) -> list[tuple[str, object]]:
        return [(r.name, handle.value) for r, handle in self._resources.items() if handle.is_open]

    def take_changes(self, *, roll_back: bool = False) -> dict[str, object]:
        """The state of each actor that was used since the last call, or `None` if it was reset."""
        return dict(
            change for each in self._instances.values() for change in each.change(roll_back)
        )

    def retire(self) -> None:
        """Start every stop hook, and close every resource. Joining `tasks` waits for them."""
        while self._resources:
            self._resources.popitem()[1].release()
        for instance in self._instances.values():
            instance.reset()
        for group in self._groups.values():
            group.members.clear()
        self._instances.clear()


class Group:
    """Instances that restart together, and the count of their recent crashes."""

    def __init__(self, policy: Restart) -> None:
        self.members: list[Instance] = []
        self._policy = policy
        self._crashes: deque[float] = deque(maxlen=policy.max_restarts + 1)
        self._ready_at = 0.0
        self._down: str | None = None

    async def ready(self) -> None:
        while not self._down and (backoff := self._ready_at - anyio.current_time()) > 0:
            await anyio.sleep(backoff)
        if self._down:
            raise ActorDown(self._down)

    def reset(self) -> None:
        for member in self.members:
            member.reset()

    def crashed(self, frame: Frame) -> None:
        self.reset()
        policy, now = self._policy, anyio.current_time()
        self._crashes.append(now)
        recent = sum(now - moment <= policy.within for moment in self._crashes)
        backoff = min(policy.backoff * 2.0 ** min(recent - 1, 32), MAX_BACKOFF_S)
        self._ready_at = now + backoff
        if recent > policy.max_restarts:
            self._down = (
                f"{frame.sender.name} is down after {recent} crashes in {policy.within:g} s, over "
                f"max_restarts={policy.max_restarts}. The weir.bus log has the tracebacks."
            )
        names = tuple(member.name for member in self.members)
        crash = Crashed(frame.session.id, names, backoff, self._down is not None)
        frame.session.owner.crashed(crash, frame)


class Instance:
    """The state of one actor. Its mailbox lets one message in at a time."""

    def __init__(
        self,
        actor: Actor[Any, Any],
        factory: Callable[[], Handler[Any, Any]],
        group: Group | None,
        tasks: Tasks,
    ) -> None:
        self.name = actor.name
        self._actor, self._factory, self._group, self._tasks = actor, factory, group, tasks
        self._state: Handler[Any, Any] | None = None
        self._stopping: asyncio.Task[None] | None = None
        self._busy = self._stale = self._touched = False
        if group:
            group.members.append(self)

    async def handle(self, frame: Frame, request: Any, ctx: AnyContext) -> Any:
        if self._stopping:
            await asyncio.wait([self._stopping])
            self._stopping = None
        if self._group:
            await self._group.ready()
        recorder, restored = frame.recorder, None
        # This is outside the `try`, so that a failure to restore does not count as a crash, which
        # would drop the saved state.
        if self._state is None and not self._actor.shared:
            restored = await recorder.restore(self.name, self._factory, afresh=self._touched)
        self._busy = True
        try:
            if self._state is None:
                state = self._factory() if restored is None else restored
                if start := getattr(state, "start", None):
                    await start(frame.session.owner.context(recorder.for_start_hook(frame)))
                self._state = state
            self._touched = True
            return await self._state(request, ctx)
        except BaseException as error:
            # A spent budget or a full mailbox is one session's trouble, and must not escalate.
            crashed = is_crash(error) and not isinstance(first_cause(error), WeirError)
            # A crash in a replay was counted when it first happened.
            if self._group and crashed and not recorder.replaying:
                self._group.crashed(frame)
            elif self._group:
                self._group.reset()
            raise
        finally:
            self._busy = False
            if self._stale:
                self.reset()

    def change(self, roll_back: bool) -> Iterator[tuple[str, object]]:
        if self._touched:
            if roll_back:
                self.reset()
            self._touched = False
            yield self.name, self._state

    def reset(self) -> None:
        """Drop the state, at once or when the message being handled is finished."""
        self._stale, self._touched = self._busy, True
        if not self._busy and self._state is not None:
            state, self._state = self._state, None
            if stop := getattr(state, "stop", None):
                self._stopping = self._tasks.spawn(_stop(stop), f"the stop hook of {self.name}")


async def _stop(hook: Callable[[], Any]) -> None:
    with anyio.fail_after(GRACE_S):
        await hook()
