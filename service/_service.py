"""The service as users have it: its core, and the HTTP API over that."""

from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING

from weir.bus.errors import MissingExtra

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
    ) -> "Starlette":
        """The HTTP API. With neither `tokens` nor `authenticate`, it answers only on loopback.

        `tokens` has each caller's bearer token, by name. `authenticate` takes the Starlette request
        and returns a `Caller`, or `None` to refuse. Pages of other `origins` can call it too.
        """
        try:
            from ._http.guard import Guard
            from ._http.routes import http_app
        except ImportError as error:
            raise MissingExtra("serve", error) from None

        return http_app(self, Guard(tokens, authenticate, origins))
