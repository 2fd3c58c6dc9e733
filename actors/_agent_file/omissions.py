"""What a file asks for and does not get, so that its user is told."""

import logging
from collections import defaultdict
from pathlib import Path

logger = logging.getLogger("weir.actors")

_HOW_TO_ALLOW = "To allow something, give --allow WHAT, or load_agent(..., allow=[WHAT])."


class Omissions:
    """What was left out of one file. Items that share a reason share a line of the report."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._by_reason: defaultdict[str, dict[str, None]] = defaultdict(dict)
        self._can_be_allowed = False

    def add(self, what: str, reason: str) -> None:
        """Note an omission. `reason` ends with the remedy, and must suit one item or several."""
        self._by_reason[reason][what] = None

    def withhold(self, what: str, reason: str) -> None:
        """Note an omission that the user can allow, so that the report says how to."""
        self.add(what, reason)
        self._can_be_allowed = True

    def report(self) -> None:
        lines = [f"{', '.join(names)}: {reason}" for reason, names in self._by_reason.items()]
        lines += [_HOW_TO_ALLOW] * self._can_be_allowed
        if lines:
            shown = "".join(f"\n  {_printable(line)}" for line in lines)
            logger.warning("%s is loaded without these:%s", _printable(str(self._path)), shown)


def _printable(text: str) -> str:
    """Escape control characters, since the names come from a file and a log may be a terminal."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
