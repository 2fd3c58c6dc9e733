"""What an agent file says of trust: its approvals, and the marks on a tool's values."""

from weir.bus import Approval, influenced
from weir.bus.errors import ConfigError

from .._tools.trust import check_paths
from .values import FLAGS, Value


def approval_of(entry: Value) -> Approval | None:
    word = entry.choice([*FLAGS, "influenced"], shown="true or false, or influenced")
    if word == "influenced":
        return Approval(influenced)
    return Approval() if FLAGS[word] else None


def trusted_parameters(entry: Value) -> list[str]:
    return _paths(entry, "lists the tool's parameters, as in `trusted: [account, lines.sku]`")


def untrusted_fields(entry: Value) -> bool | list[str]:
    if _is_flag(entry):
        return entry.flag()
    return _paths(entry, "is true, false or the result's fields, as in `untrusted: [orders.note]`")


def _paths(entry: Value, usage: str) -> list[str]:
    """Read a list of dotted paths. `true` is refused, since as a name it would guard nothing."""
    if entry.is_mapping or _is_flag(entry) or not (items := entry.items()):
        raise entry.mistake(f"{entry.key} {usage}.")
    for item in items:
        try:
            check_paths("", entry.key, [item.text()], "")
        except ConfigError:
            raise item.mistake(f"this is not a name, and {entry.key} {usage}.") from None
    return [item.text() for item in items]


def _is_flag(entry: Value) -> bool:
    return entry.is_text and entry.text().lower() in FLAGS
