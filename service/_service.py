"""The service as users have it: its core, and the HTTP API over that."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from weir.bus.errors import ConfigError, MissingExtra

from ._core import Core

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from ._http.guard import Authenticate


class Service(Core):
    """Sessions of the first actor of a bus that has a journal. Open it with `async with`.

    It opens the bus and runs them here, or with the address of `temporal` leaves that to workers.
    Servers can share a journal. A server or a worker takes over from another that has been silent
    for `takeover` seconds. A session begins with `pins` and `budget`, and each message gets
    `timeout`. A caller can lower the budget, and set `open_pins`.

    `show(item, usual, caller)` decides what a caller gets of each event, `Question` and `State`.
    `usual` is what they would get without it, and `None` withholds the item.
    """

    def asgi(
        self,
        *,
        tokens: Mapping[str, str] | None = None,
        authenticate: "Authenticate | None" = None,
        origins: Collection[str] = (),
        staff: Collection[str] = (),
        console: bool = False,
    ) -> "Starlette":
        """The HTTP API. With neither `tokens` nor `authenticate`, it answers only on loopback.

        `tokens` has each caller's bearer token, by name. `authenticate` takes the Starlette request
        and returns a `Caller`, or `None` to refuse. Pages of other `origins` can call it too.

        The tokens of those named in `staff` have the access "all". With `console`, callers with
        that access get the console at `/console/`. `show` does not filter what is in it.
        """
        try:
            from ._http.console import console_routes
            from ._http.guard import Guard
            from ._http.routes import http_app
        except ImportError as error:
            raise MissingExtra("serve", error) from None

        guard = Guard(tokens, authenticate, origins, staff)
        if console and tokens is not None and not staff:
            raise ConfigError(
                "No token is that of staff, so nobody could open the console. "
                "Name one with staff=[...], or --staff NAME."
            )
        if console and self._temporal and self._opened and not self._has_console:
            raise ConfigError("With Temporal, ask for the console before the service is opened.")
        self._has_console |= console
        return http_app(self, guard, console_routes(self, guard) if console else [])
