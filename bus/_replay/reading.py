"""What can be told of a stored session without taking it over."""

from .._effects.ledger import EffectRecord, SavedLedger
from .._messages.artifacts import unpack
from .._messages.secrets import Secrets
from .format import Answered, Parts, Snapshot
from .store import Store


async def stored_secrets(store: Store, id: str) -> Secrets:
    return secrets_in(Parts(id, await store.read(id, ["standing", "secrets"])))


def secrets_in(parts: Parts) -> Secrets:
    secrets = Secrets()
    for snapshot in parts.values("standing", Snapshot):
        secrets.restore(snapshot.secrets | dict(parts.values("secrets", tuple[str, str])))
    return secrets


async def stored_answers(store: Store, id: str) -> list[Answered]:
    return Parts(id, await store.read(id, ["answers"])).values("answers", Answered)


async def stored_file(store: Store, id: str, attachment: str) -> bytes | None:
    rows = (await store.read(id, [part := f"artifact {attachment}"])).get(part)
    return unpack(rows[0])[1] if rows else None


async def has_unsettled_effect(store: Store, id: str) -> bool:
    """Whether an irreversible step has begun, and nothing says how it ended."""
    parts = Parts(id, await store.read(id, ["ledger", "effects"]))
    records = parts.values("effects", EffectRecord | None)
    for ledger in parts.values("ledger", SavedLedger):
        records += ledger.effects.values()
    return any(record and record.state in ("running", "doubt") for record in records)
