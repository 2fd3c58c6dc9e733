"""An event that tasks can wait for."""

import asyncio


class Flag:
    """Like `asyncio.Event` in a tenth of the memory, since every session and turn has several."""

    __slots__ = ("_waiters", "is_set")

    def __init__(self) -> None:
        self.is_set = False
        self._waiters: list[asyncio.Future[None]] = []

    def set(self) -> None:
        self.is_set = True
        for waiter in self._waiters:
            if not waiter.done():
                waiter.set_result(None)

    def clear(self) -> None:
        self.is_set = False

    async def wait(self) -> None:
        if not self.is_set:
            self._waiters.append(waiter := asyncio.get_running_loop().create_future())
            try:
                await waiter
            finally:
                self._waiters.remove(waiter)
