"""The public `Service`: the Python API of `Core`, and the HTTP API over it."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from weir.bus.errors import ConfigError, MissingExtra

from ._core import Core

if TYPE_CHECKING:
    from starlette.applications import Starlette

    from ._http.guard import Authenticate


class Service(Core):
    """Serves the sessions of an app to callers, in Python or over HTTP. Open it with `async with`.

    Messages go to the bus's first actor. All state is in the bus's journal, which any number of
    servers can share. A method that takes a session's id raises `NotFound` if the session does not
    exist or its `caller` cannot reach it. A method raises `Closed` if the service is not open.

    Args:
        bus: A bus that has a journal, and is not open. The service opens it if it needs to.
        temporal: The `HOST:PORT` of a Temporal server, through which workers get the sessions. With
            `None`, sessions run in this process.
        takeover: The seconds of silence, from 1 to 3,600, after which another server or worker
            takes over a session.
        pins: The pins that every session begins with. A `Caller` can have its own in their place.
        budget: Each session's limits, by meter. A caller can lower them. `None` sets no limit.
        open_pins: The names of the pins that a caller can set when it starts a session.
        timeout: The deadline of each message, in seconds. With `None`, it is the bus's `timeout`.
        labels: Labels to store with each session that this process begins.
        show: A filter, `show(item, usual, caller)`, that returns what a caller gets of each event,
            `Question` and `State`, or `None` to withhold it. `usual` is what they would get without
            a filter.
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
        """Build the HTTP API as an ASGI app. It needs the extra `serve`.

        With neither `tokens` nor `authenticate`, it answers only on loopback. Its lifespan opens
        the service. A mounted app gets no lifespan, so its host must open the service.

        Args:
            tokens: Each caller's bearer token, of 16 characters or more, by the caller's name.
            authenticate: In place of `tokens`, a function that takes the Starlette request and
                returns a `Caller`, or `None` to refuse it. It can be async.
            origins: Other origins whose pages can call the API, such as `https://app.example.com`.
            staff: The names in `tokens` that get the access `"all"`.
            console: Whether to serve the console at `/console/`, to callers with the access
                `"all"`. `show` does not filter what it displays.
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
                "No token belongs to staff, so nobody could open the console. "
                "Name one with staff=[...], or --staff NAME."
            )
        if console and self._temporal and self._opened and not self._has_console:
            raise ConfigError("With Temporal, ask for the console before the service is opened.")
        self._has_console |= console
        return http_app(self, guard, console_routes(self, guard) if console else [])
