"""Both ends of Temporal: handing it sessions, and running those that it hands out."""

import asyncio
import contextvars
import math
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager, suppress
from datetime import timedelta

import anyio
from temporalio import activity
from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.envconfig import ClientConfig
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import Worker

from weir.bus import Bus, WeirError
from weir.bus.errors import Closed, ConfigError, Fenced, Overloaded

from ._attendant import Attendant, Rest
from ._runner import logger
from ._workflow import ACTIVITY, SessionWorkflow

_WAIT = timedelta(seconds=10)
_BEAT_S = 0.25
_BACKLOG_EVERY_S = 1.0
_NUDGE_EVERY_S, _MAX_REMEMBERED = 60.0, 10_000


async def connect(address: str) -> Client:
    """The namespace, TLS and API key come from Temporal's own `TEMPORAL_*` settings."""
    try:
        with anyio.fail_after(_WAIT.total_seconds()):
            settings = ClientConfig.load_client_connect_config(disable_file=True)
            return await Client.connect(**{**settings, "target_host": address})  # type: ignore[arg-type]
    except (RuntimeError, ValueError, TimeoutError) as error:
        why = " ".join(str(error).split())[:120] or "no answer"
        raise ConfigError(
            f"Temporal cannot be reached at {address} ({why}). Check HOST:PORT, and the server."
        ) from None


def queue_of(bus: Bus) -> str:
    return f"weir.{bus.actors[0].name}"


class OnTemporal:
    """The `Runner` whose sessions run on workers."""

    def __init__(self, bus: Bus, address: str, takeover: float) -> None:
        self._address = address
        self._queue = queue_of(bus)
        self._max_backlog = bus.limits.max_sessions
        self._takeover = takeover
        self._backlog, self._counted_at = 0, -math.inf
        self._rung: dict[str, float] = {}
        self._client: Client

    async def start(self) -> None:
        self._client = await connect(self._address)

    async def stop(self) -> None:
        pass

    @asynccontextmanager
    async def place(self, id: str) -> AsyncIterator[None]:
        if anyio.current_time() > self._counted_at + _BACKLOG_EVERY_S:
            self._counted_at = anyio.current_time()
            kinds = TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW, TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY
            self._backlog = sum([await self._backlog_of(kind) for kind in kinds])
        if self._backlog >= self._max_backlog:
            raise Overloaded(
                f"About {self._backlog} sessions wait for a worker, and max_sessions is "
                f"{self._max_backlog}. Try again, or start more workers."
            )
        self._backlog += 1
        yield

    async def ring(self, id: str, *, cancel: bool = False) -> None:
        self._rung.pop(id, None)
        self._rung[id] = anyio.current_time()
        if len(self._rung) > _MAX_REMEMBERED:
            del self._rung[next(iter(self._rung))]
        with _explained("The request is kept: send it again with the same idempotency key."):
            await self._client.start_workflow(
                SessionWorkflow.run,
                args=[id, self._takeover],
                id=id,
                task_queue=self._queue,
                task_timeout=timedelta(seconds=min(self._takeover, 10)),
                start_signal="ring",
                start_signal_args=[cancel],
                rpc_timeout=_WAIT,
            )

    async def nudge(self, id: str) -> None:
        if anyio.current_time() > self._rung.get(id, -math.inf) + _NUDGE_EVERY_S:
            with suppress(Closed):  # reading needs only the journal
                await self.ring(id)

    async def check(self) -> None:
        with _explained():
            await self._client.service_client.check_health(timeout=_WAIT)

    async def _backlog_of(self, kind: TaskQueueType.ValueType) -> int:
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self._queue),
            task_queue_type=kind,
            report_stats=True,
        )
        with _explained():
            queue = await self._client.workflow_service.describe_task_queue(request, timeout=_WAIT)
        return queue.stats.approximate_backlog_count


@contextmanager
def _explained(remedy: str = "Try again.") -> Iterator[None]:
    try:
        yield
    except RPCError as error:
        raise Closed(f"Temporal does not answer ({error.status.name}). {remedy}") from None


class _Activities:
    def __init__(self, bus: Bus, labels: Mapping[str, str]) -> None:
        self._bus = bus
        self._labels = labels
        self._running: dict[str, asyncio.Task[Rest]] = {}

    @activity.defn(name=ACTIVITY)
    async def attend(self, session: str, cancel: bool) -> Rest:
        # By the server's clock, so it also grows from one activity or run to the next.
        attempt = int(activity.info().current_attempt_scheduled_time.timestamp() * 1e6)
        attendant = Attendant(self._bus, session, self._labels, attempt)
        attendant.ring(cancel=cancel)
        work = self._after(self._running.get(session), attendant)
        self._running[session] = task = asyncio.create_task(work, context=contextvars.Context())
        try:
            await _beat(task, attendant)
            return task.result()
        except WeirError as error:
            (logger.info if isinstance(error, Fenced) else logger.error)(
                "Session %s cannot go on here. %s", session, error
            )
            name, final = type(error).__name__, isinstance(error, ConfigError)
        finally:
            task.cancel()
            await asyncio.wait([task])
            if self._running.get(session) is task:
                del self._running[session]
        raise ApplicationError("See the worker's log.", type=name, non_retryable=final)

    async def _after(self, earlier: asyncio.Task[Rest] | None, attendant: Attendant) -> Rest:
        """An attempt that Temporal has given up on may still be running here."""
        if earlier:
            earlier.cancel()
            await asyncio.wait([earlier])
        return await attendant.run()


async def _beat(task: asyncio.Task[Rest], attendant: Attendant) -> None:
    asked_to_cancel = False
    while not task.done():
        activity.heartbeat()
        try:
            await asyncio.wait([task], timeout=_BEAT_S)
        except asyncio.CancelledError:
            details = activity.cancellation_details()
            if asked_to_cancel or not (details and details.cancel_requested):
                raise  # it has timed out, or the worker is stopping
            asked_to_cancel = True
            attendant.ring(cancel=True)
        if asked_to_cancel:  # Temporal delivers only one, so any later one is looked for
            attendant.ring()


@asynccontextmanager
async def working(
    bus: Bus, address: str, concurrency: int, labels: Mapping[str, str]
) -> AsyncIterator[None]:
    worker = Worker(
        await connect(address),
        task_queue=queue_of(bus),
        workflows=[SessionWorkflow],
        activities=[_Activities(bus, labels).attend],
        max_concurrent_activities=concurrency,
        max_cached_workflows=0,  # or a dead worker's would wait for it; their histories are tiny
        max_heartbeat_throttle_interval=timedelta(seconds=2 * _BEAT_S),
        graceful_shutdown_timeout=timedelta(seconds=bus.limits.drain_timeout),
    )
    async with bus, worker:
        yield
