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

from .host import Host
from .protocol import logger
from .session import TRANSIENT, Rest
from .workflow import ACTIVITY, SIGNAL, SessionWorkflow

_WAIT = timedelta(seconds=10)
_BACKLOG_EVERY_S = 1.0
_REVIVE_EVERY_S, _MAX_REMEMBERED = 60.0, 10_000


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


class TemporalRunner:
    """The `Runner` whose sessions run on workers."""

    def __init__(self, bus: Bus, address: str, takeover: float) -> None:
        self._address = address
        self._queue = queue_of(bus)
        self._max_backlog = bus.limits.max_sessions
        self._takeover = takeover
        self._backlog, self._counted_at = 0, -math.inf
        self._notified_at: dict[str, float] = {}
        self._client: Client

    async def start(self) -> None:
        self._client = await connect(self._address)

    async def stop(self) -> None:
        pass

    @asynccontextmanager
    async def admit(self, id: str) -> AsyncIterator[None]:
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

    async def notify(self, id: str) -> None:
        self._notified_at.pop(id, None)
        self._notified_at[id] = anyio.current_time()
        if len(self._notified_at) > _MAX_REMEMBERED:
            del self._notified_at[next(iter(self._notified_at))]
        with _explained("The request is kept: send it again with the same idempotency key."):
            await self._client.start_workflow(
                SessionWorkflow.run,
                args=[id, self._takeover],
                id=id,
                task_queue=self._queue,
                task_timeout=timedelta(seconds=min(self._takeover, 10)),
                start_signal=SIGNAL,
                start_signal_args=[False],
                rpc_timeout=_WAIT,
            )

    async def revive(self, id: str) -> None:
        if anyio.current_time() > self._notified_at.get(id, -math.inf) + _REVIVE_EVERY_S:
            with suppress(Closed):  # reading needs only the journal
                await self.notify(id)

    async def check(self) -> None:
        """gRPC's health check has no namespace, so Temporal Cloud refuses it to an API key."""
        await self._backlog_of(TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW)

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
    def __init__(self, host: Host) -> None:
        self._host = host
        self._running: dict[str, asyncio.Task[Rest]] = {}

    @activity.defn(name=ACTIVITY)
    async def run_session(self, session: str, cancel: bool) -> Rest:
        # The attempt's number is a time on Temporal's clock, so it also grows from one activity or
        # workflow run to the next.
        attempt = int(activity.info().current_attempt_scheduled_time.timestamp() * 1e6)
        work = self._after(self._running.get(session), session, attempt, cancel)
        self._running[session] = task = asyncio.create_task(work, context=contextvars.Context())
        try:
            await self._heartbeat(task, session)
            return task.result()
        except WeirError as error:
            (logger.info if isinstance(error, Fenced) else logger.error)(
                "Session %s cannot go on here. %s", session, error
            )
            name, final = type(error).__name__, not isinstance(error, TRANSIENT)
        finally:
            task.cancel()
            await asyncio.wait([task])
            if self._running.get(session) is task:
                del self._running[session]
        raise ApplicationError("See the worker's log.", type=name, non_retryable=final)

    async def _after(
        self, earlier: asyncio.Task[Rest] | None, session: str, attempt: int, cancel: bool
    ) -> Rest:
        """Run the session, but first stop any earlier attempt that is still running here."""
        if earlier:
            earlier.cancel()
            await asyncio.wait([earlier])
        return await self._host.run(session, attempt=attempt, cancel=cancel)

    async def _heartbeat(self, task: asyncio.Task[Rest], session: str) -> None:
        """Temporal Cloud bills each heartbeat, so a short activity sends none."""
        takeover, asked_to_cancel = activity.info().heartbeat_timeout or _WAIT, False
        while not task.done():
            try:
                await asyncio.wait([task], timeout=takeover.total_seconds() / 2)
            except asyncio.CancelledError:
                details = activity.cancellation_details()
                if asked_to_cancel or not (details and details.cancel_requested):
                    raise  # it has timed out, or the worker is stopping
                asked_to_cancel = True
                self._host.notify(session, cancel=True)
            if not task.done():
                activity.heartbeat()


@asynccontextmanager
async def working(
    bus: Bus, address: str, concurrency: int, labels: Mapping[str, str]
) -> AsyncIterator[None]:
    host = Host(bus, labels, lease=0)
    worker = Worker(
        await connect(address),
        task_queue=queue_of(bus),
        workflows=[SessionWorkflow],
        activities=[_Activities(host).run_session],
        max_concurrent_activities=concurrency,
        # A workflow that is cached on a dead worker would wait for it. The histories are tiny, so
        # replaying them costs little.
        max_cached_workflows=0,
        graceful_shutdown_timeout=timedelta(seconds=bus.limits.drain_timeout),
    )
    async with bus:
        await host.journal._store.upgrade()
        try:
            async with worker:
                yield
        finally:
            await host.close()
