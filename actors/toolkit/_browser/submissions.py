"""What a commit would send, and from which page, as a person is shown it."""

import hashlib
import re
from collections.abc import Iterable
from email import message_from_bytes, policy
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from .reading import REF, Reading

_PAGE_CHARS = 6_000
# These change with every load of a page, tell a person nothing, and do not belong in a journal.
_TOKEN = re.compile(
    "csrf|xsrf|authenticity_token|verificationtoken|nonce$|^_token$|^__(viewstate|eventvalid)", re.I
)


class Submission(msgspec.Struct, frozen=True):
    request: str
    """Its method and address. Empty for a control whose script decides what is sent."""
    control: str
    """The name of the button or link. Empty if the request came about in another way."""
    fields: dict[str, Any]
    url: str
    page: str

    @property
    def summary(self) -> str:
        did = f"clicked {self.control!r}" if self.control else f"sent {self.request}"
        return f"{did} at {self.url}"

    def difference_from(self, approved: "Submission") -> str:
        """How this differs from what was approved, or "" if it does not.

        A page may have lost lines, such as a message that is shown once, but not gained any.
        """
        if (self.request, self.control) != (approved.request, approved.control):
            return f"it would now have {self.summary}"
        for name in self.fields | approved.fields:
            if self.fields.get(name) != approved.fields.get(name):
                return f"the field {name!r} is now {self.fields.get(name)!r}"
        known = set(approved.page.splitlines())
        new = [line for line in self.page.splitlines() if line not in known]
        return f"the page now says {new[0]!r}" if new else ""


def text_of_page(reading: Reading) -> str:
    """The page's text without its menus. A long page keeps its start and its end, for totals."""
    text = "\n".join(REF.sub("", line.text) for line in reading.lines if line.region.rank < 4)
    if len(text) <= 2 * _PAGE_CHARS:
        return text
    start, end = text[:_PAGE_CHARS].rpartition("\n")[0], text[-_PAGE_CHARS:].partition("\n")[2]
    return f"{start}\n[The middle of this long page is left out.]\n{end}"


def fields_of_request(url: str, content_type: str, body: bytes) -> dict[str, Any]:
    """The fields of a request's query and body. An unstructured body is the one field "body"."""
    pairs: list[tuple[str, Any]] = [*parse_qsl(urlsplit(url).query, keep_blank_values=True)]
    kind, text = content_type.casefold(), body.decode(errors="replace")
    if kind.startswith("application/x-www-form-urlencoded"):
        pairs += parse_qsl(text, keep_blank_values=True)
    elif kind.startswith("multipart/form-data"):
        pairs += _parts(content_type, body)
    elif body:
        pairs += _members(text)
    return fields_of(pairs)


def fields_of(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Gather pairs into fields, and mask tokens. A name that comes several times gets a list."""
    values: dict[str, list[Any]] = {}
    for name, value in pairs:
        values.setdefault(name, []).append("(a token)" if _TOKEN.search(name) else value)
    return {name: each[0] if len(each) == 1 else each for name, each in values.items()}


def _members(text: str) -> Iterable[tuple[str, Any]]:
    try:
        data = msgspec.json.decode(text)
    except (ValueError, RecursionError):
        data = text
    return data.items() if isinstance(data, dict) else [("body", data)]


def _parts(content_type: str, body: bytes) -> Iterable[tuple[str, str]]:
    whole = f"Content-Type: {content_type}\r\n\r\n".encode() + body
    for part in message_from_bytes(whole, policy=policy.HTTP).iter_parts():
        name, data = (
            part.get_param("name", "", "content-disposition"),
            part.get_payload(decode=True),
        )
        data = data if isinstance(data, bytes) else b""
        if file := part.get_filename():
            digest = hashlib.sha256(data).hexdigest()[:16]
            yield str(name), f"the file {file!r}, {len(data):,} bytes, SHA-256 {digest}…"
        else:
            yield str(name), data.decode(errors="replace")
