"""A session as Temporal sees it. Only its id and a few numbers go into the history.

Histories are replayed against this code, so keep its names, arguments and order of commands.
"""

import asyncio
from contextlib import suppress
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from .session import Rest

WORKFLOW, ACTIVITY, SIGNAL = "weir.session", "weir.attend", "ring"

_RETRIES = RetryPolicy(
    initial_interval=timedelta(seconds=0.1),
    maximum_interval=timedelta(seconds=30),
    maximum_attempts=50,
)


@workflow.defn(name=WORKFLOW, sandboxed=False)
class SessionWorkflow:
    """Runs a session until nothing runs or waits. The session's next command starts it again."""

    def __init__(self) -> None:
        self._notified = False
        self._interrupted = False
        self._activity: asyncio.Task[Rest] | None = None

    @workflow.run
    async def run(self, session: str, takeover: float) -> None:
        while True:
            self._notified = self._interrupted = False
            self._activity, rest = _run_session(session, takeover, cancel=False), Rest()
            try:
                rest = await self._activity
            except (ActivityError, asyncio.CancelledError):
                if not self._interrupted:  # Temporal retries no activity that it is cancelling
                    raise
            if rest.waiting:
                try:
                    with suppress(TimeoutError):
                        await workflow.wait_condition(lambda: self._notified, timeout=rest.wake_in)
                except asyncio.CancelledError:
                    await _run_session(session, takeover, cancel=True)
                    raise
            elif not self._notified:
                return
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(args=[session, takeover])

    @workflow.signal(name=SIGNAL)
    def notify(self, cancel: bool) -> None:
        """Only servers of Weir 0.1 send `cancel`. An activity finds its commands by itself."""
        self._notified = True
        if cancel and self._activity:
            self._interrupted = self._activity.cancel()


def _run_session(session: str, takeover: float, *, cancel: bool) -> asyncio.Task[Rest]:
    return workflow.start_activity(
        ACTIVITY,
        args=[session, cancel],
        result_type=Rest,
        start_to_close_timeout=timedelta(days=7),
        heartbeat_timeout=timedelta(seconds=takeover),
        retry_policy=_RETRIES,
        cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    )
