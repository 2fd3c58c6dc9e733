"""Who may make a request."""

import hmac
import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.requests import Request

from weir.bus import WeirError
from weir.bus._internal import local_user
from weir.bus.errors import ConfigError

from .._commands.terms import Caller, Forbidden

MIN_TOKEN_CHARS = 16

Authenticate = Callable[[Request], Caller | Awaitable[Caller | None] | None]


class Unauthorized(WeirError):
    pass


class Guard:
    def __init__(
        self,
        tokens: Mapping[str, str] | None,
        authenticate: Authenticate | None,
        origins: Collection[str],
        staff: Collection[str] = (),
    ) -> None:
        if tokens is not None and authenticate:
            raise ConfigError("Give tokens or authenticate, and not both.")
        given = list(tokens.values()) if tokens else []
        if any(len(token) < MIN_TOKEN_CHARS for token in given) or len(set(given)) < len(given):
            raise ConfigError(
                f"Each caller needs a different token, of {MIN_TOKEN_CHARS} characters or more, as "
                "from `openssl rand -hex 16`."
            )
        if isinstance(origins, str) or not all("://" in origin for origin in origins):
            raise ConfigError("origins is a list, such as ['https://app.example.com'].")
        if isinstance(staff, str) or not set(staff) <= set(tokens or ()):
            raise ConfigError(
                "staff is a list of names that have tokens. From a hook, return "
                "Caller(name, access='all') for staff."
            )
        self._staff = staff
        self.origins = [origin.rstrip("/") for origin in origins]
        self.tokens = tokens
        self._authenticate = authenticate or (self._by_token if tokens is not None else None)

    async def staff_of(self, request: Request) -> Caller:
        """Authenticate a request to the console.

        Even a listed origin is refused. It is a customer-facing site, which must not act with the
        cookies of staff.
        """
        if _other_origin(request):
            raise Forbidden("Pages of another origin cannot use the console.")
        caller = await self.caller_of(request)
        if self._authenticate is None:
            return Caller(local_user(), access="all")
        if caller.access != "all":
            raise Forbidden("The console is for staff, and these credentials are not theirs.")
        return caller

    async def caller_of(self, request: Request) -> Caller:
        if _other_origin(request) not in (None, *self.origins):
            raise Forbidden("Pages of another origin cannot call this API, unless it lists them.")
        if self._authenticate is None:
            _require_loopback(request, request.headers.get("host", ""))
            return Caller()
        caller = self._authenticate(request)
        caller = await caller if inspect.isawaitable(caller) else caller
        if not isinstance(caller, Caller):
            raise Unauthorized("The credentials are missing or wrong. Send valid ones.")
        return caller

    def _by_token(self, request: Request) -> Caller | None:
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        for name, token in (self.tokens or {}).items() if scheme.lower() == "bearer" else ():
            if hmac.compare_digest(given.strip().encode(), token.encode()):
                return Caller(name, access="all" if name in self._staff else "own")
        return None


def _other_origin(request: Request) -> str | None:
    origin = request.headers.get("origin")
    is_own = str(origin).partition("://")[2] == request.headers.get("host", "")
    return None if is_own else origin


def _require_loopback(request: Request, host: str) -> None:
    """Check the Host header as well as the peer, since a site's name can resolve to loopback."""
    named = ""
    with suppress(ValueError):
        named = urlsplit(f"//{host}").hostname or ""
    peer = request.client.host if request.client else "localhost"  # over a Unix socket
    if not (is_loopback(named) and is_loopback(peer)):
        raise Forbidden("With no token or authentication hook, this API answers only on loopback.")


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"
