"""The user's permissions for tools that a file names in another program's words."""

from collections.abc import Sequence

from weir.bus.errors import ConfigError

from ..toolkit._browser.browser import WebBrowser
from ..toolkit._commands import words_of
from .omissions import logger

FORMS = {
    "read": "read",
    "edit": "edit",
    "run": "run:COMMAND",
    "web": "web:ORIGIN",
    "mcp": "mcp:SERVER",
}


class Grants:
    """The grants for one team of files. A grant gives a file nothing that it does not ask for."""

    def __init__(self, allow: Sequence[str]) -> None:
        if isinstance(allow, str):
            raise ConfigError(f"allow is a list. Write allow=[{allow!r}].")
        self._given = dict.fromkeys(map(_parsed, allow))
        self._used: set[tuple[str, str]] = set()

    def of(self, kind: str) -> list[str]:
        """What follows the colon in each grant of this kind, which is "" for `read` and `edit`."""
        return [subject for each, subject in self._given if each == kind]

    def use(self, kind: str, subjects: Sequence[str]) -> None:
        self._used.update((kind, subject) for subject in subjects)

    def report_unused(self) -> None:
        if unused := [":".join(filter(None, g)) for g in self._given if g not in self._used]:
            logger.warning(
                "Allowing %s has changed nothing, since no file needs that. Check the spelling, "
                "and the files' `tools`.",
                ", ".join(map(repr, unused)),
            )


def _parsed(grant: str) -> tuple[str, str]:
    kind, _, subject = (part.strip() for part in str(grant).partition(":"))
    if kind not in FORMS or bool(subject) != (":" in FORMS[kind]):
        raise ConfigError(f"{grant!r} cannot be allowed. Use one of: {', '.join(FORMS.values())}.")
    # Checked now, so that the user's mistake is not blamed on a line of some file.
    if kind == "run":
        words_of(subject)
    elif kind == "web":
        WebBrowser([subject])
    return kind, subject
