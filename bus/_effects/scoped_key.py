"""A step's `once` key in a scope, where other sessions and processes may want it too.

The step writes its intent, takes the key, and only then acts. So an effect in doubt that does not
hold the key never began. A key is freed only by a refusal, a reconcile function or a person, and
never by time: a session cannot tell a dead process from a slow one.
"""

import asyncio
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

import anyio
import msgspec

from .._messages.text import clip
from .._runtime.frame import Frame
from .._runtime.records import Address, Change
from .._runtime.tasks import log_failure
from ..errors import ConfigError, KeyTaken
from .claims import PREFIX, Claim, Hold, completed, freed, shareable
from .codec import Codec
from .ledger import EffectRecord, digest
from .reconciling import Reconcile, ask_target

_KEY_BYTES = 400
_FIRST_POLL_S, _LAST_POLL_S = 0.02, 0.5


class StartOver(Exception):
    """Another call has taken the key or freed it, so the step begins its checks again."""


class ScopedKey:
    """One step's use of a scoped `once` key.

    `held_here` says whether another step of this session has an effect under the same key.
    """

    def __init__(
        self, frame: Frame, scope: str, once: str, subject: str, held_here: Callable[[], object]
    ) -> None:
        self._frame, self._session, self._scope = frame, frame.session, scope
        self._subject, self._held_here = subject, held_here
        self._name = PREFIX + digest(once)
        self._shown = clip(frame.session.secrets.redact_text(once), _KEY_BYTES)
        # Models read this text. A key can be built from a hidden pin in any way, so in an app that
        # has such pins they are told only the subject.
        self._told = subject if frame.session.bus.topology.hidden_pins else self._shown
        self.claim: Claim | None = None
        """The claim that this step has made, once it has tried to take the key."""

    @property
    def at(self) -> Address:
        """The claim's address.

        It is worked out each time, as pins can change while a step waits.
        """
        return Address(self._frame.scope(self._scope), self._name)

    @property
    def first_call(self) -> str:
        """All that this session is told of a call that another has made."""
        return f"{self._told}, in another session"

    def new_hold(self) -> Hold:
        return Hold(*self.at, secrets.token_hex(6))

    async def take(self, record: EffectRecord, shown: str, idempotency_key: str) -> None:
        """Claim the key, or raise `StartOver` if another call has claimed it first."""
        frame, hold, now = self._frame, record.hold, time.time()
        assert hold
        assert frame.call
        left = frame.call.deadline.left(self._session.loop.time())
        self.claim = mine = Claim(
            hold.token, "running", self._session.id, frame.turn, record.actor, frame.path,
            self._subject, self._shown, now, now + left, self._digest(shown),
            idempotency_key,
        )  # fmt: skip

        def change(claim: Claim | None) -> Claim:
            if claim:
                raise KeyTaken
            return mine

        try:
            await self._change(hold.at, change)
        except KeyTaken:
            raise StartOver from None
        frame.call.check_deadline()

    async def earlier_result(
        self, shown: str, codec: Codec, reconcile: Reconcile | None
    ) -> msgspec.Raw | None:
        """Return the result of the call that holds the key, or `None` if the key is free.

        Raises `KeyTaken` if the key is held, and that call has no result to give.
        """
        if (claim := await self._look()) is None:
            return None
        claim = await self._wait_for(claim)
        topology, me = self._session.bus.topology, self._frame.sender.name
        if not topology.share_once_keys(self._subject, claim.actor, me):
            raise ConfigError(
                f"{me} and {claim.actor} have different tools named {self._subject}, whose keys "
                f"in the scope {self._scope} cannot be told apart. Rename one of them."
            )
        same_call = claim.call and claim.call == self._digest(shown)
        if claim.state != "done" and reconcile and same_call:
            await self._reconcile(claim, codec, reconcile)
            claim = await self._look_again()
        if claim.result:
            with suppress(ConfigError):
                codec.decode(result := msgspec.Raw(claim.result))
                return result
        raise self._taken(claim)

    async def _look(self) -> Claim | None:
        claim = await self._session.read_record(self.at, Claim)
        # Another branch of this session holds the key, so the session's own ledger decides.
        if self._held_here():
            raise StartOver
        return claim

    async def _look_again(self) -> Claim:
        # The key has been freed, or the pins have changed and name another scope.
        if (claim := await self._look()) is None:
            raise StartOver
        return claim

    async def _wait_for(self, claim: Claim) -> Claim:
        until, pause = anyio.current_time() + self._session.bus.limits.once_timeout, _FIRST_POLL_S
        while claim.state == "running" and not claim.overdue and anyio.current_time() < until:
            await anyio.sleep(min(pause, until - anyio.current_time()))
            claim, pause = await self._look_again(), min(pause * 2, _LAST_POLL_S)
        return claim

    async def _reconcile(self, claim: Claim, codec: Codec, reconcile: Reconcile) -> None:
        """Ask the target about another session's call, and complete or free its claim.

        "It did not happen" frees the key only if that session has put the call in doubt, since
        otherwise the call may still be running.
        """
        session, at, over = self._session, self.at, claim.state == "doubt"
        since, key = claim.since if over else 0, claim.idempotency_key
        try:
            result = await ask_target(reconcile, self._frame, since, idempotency_key=key)
            session.secrets.learn(result, codec.type)
            shared = shareable(codec.encode(result), session)
        except Exception as error:
            log_failure(f"reconciling {claim.path} failed", error, session.secrets)
            return
        if result is not None:
            await self._change(at, completed(shared, claim.token))
        elif over:
            await self._change(at, freed(claim.token))

    def _digest(self, shown: str) -> str:
        """A digest of this call's subject, input and pins.

        A reconcile function sees this call's input and pins, so it can judge another session's call
        only if the digests are equal.
        """
        # The same placeholder can stand for different secrets in two sessions.
        if "<secret:" in shown:
            return ""
        pins = msgspec.json.encode(self._frame.all_pins(), order="sorted").decode()
        return digest(self._subject, shown, pins)

    async def _change(self, at: Address, change: Change[Claim]) -> None:
        await asyncio.shield(self._session.change_record(at, Claim, change))

    def _taken(self, claim: Claim) -> KeyTaken:
        state = "doubt" if claim.overdue else claim.state
        why = {
            "running": "is being done in another session. Try again when that has ended.",
            "doubt": "was begun in another session, and may or may not have taken effect. "
            "A person has to settle that first.",
            "done": "was done before, in another session. Its result is not available here.",
        }
        return KeyTaken(f"Not run: {self._told} {why[state]}", state)
