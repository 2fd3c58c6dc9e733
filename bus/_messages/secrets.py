"""The secrets that a session has carried, and the placeholders that stand for them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from copy import copy
from functools import partial
from pathlib import PurePath
from typing import Any, TypeVar, cast

import msgspec

from .foreign import is_model, to_plain
from .marks import if_secret
from .masking import (
    COLLECTIONS,
    LEAVES,
    MASK,
    is_flat,
    is_masked_whole,
    is_secret,
    rewritten,
    secrets_in,
)
from .spellings import Index, layers

T = TypeVar("T")

MAX_SECRETS = 1_000
# A shorter secret is found only as a whole text or in quotes, or it would match everywhere.
_MIN_CHARS = 4
# A secret of letters and digits that is shorter than this is found only as a word of its own.
_ANYWHERE_CHARS = 8
_MIN_NUMBER = 10 ** (_MIN_CHARS - 1)
_PLACEHOLDER = re.compile(r"<secret:[\w#]{1,50}>")


class Secrets:
    """A session's secrets. They are found by value, and so also when copied into other text."""

    __slots__ = ("_counts", "_placeholders", "_spellings", "models_as_data", "values")

    def __init__(self) -> None:
        self.values: dict[str, str] = {}  # by placeholder
        self.models_as_data = True
        self._placeholders: dict[str, str] = {}
        self._spellings = Index()
        self._counts: Counter[str] | None = None

    def admit(self, name: str, text: str) -> str:
        """Learn the text of a secret field and return it. For a placeholder, return its secret."""
        if _PLACEHOLDER.fullmatch(text):
            if text not in self.values:
                raise ValueError(f"{text} stands for no secret of this session")
            return self.values[text]
        if text and text not in self._placeholders:
            if len(self.values) >= MAX_SECRETS:
                raise ValueError(f"a session holds at most {MAX_SECRETS:,} secrets")
            self._remember(re.sub(r"\W", "_", name)[:40] or "value", text)
        return text

    def restore(self, values: Mapping[str, str]) -> None:
        """Learn stored secrets in their original order, which gives each its old placeholder."""
        for placeholder, secret in values.items():
            self._remember(re.split("[:#>]", placeholder)[1], secret)

    def learn(self, value: object, declared: Any = None, name: str = "value") -> None:
        """Find secrets by the classes in `value`, and by the type that is `declared` for it.

        `name` is for the placeholder of a secret that is in no field.
        """
        for field, text in secrets_in(value, if_secret(declared), name, {}):
            if not _PLACEHOLDER.fullmatch(text):
                self.admit(field, text)

    def redact_text(self, text: str) -> str:
        """Replace each secret in a text with its placeholder.

        Text that is JSON stays valid JSON.
        """
        if not self.values:
            return text
        if text in self._placeholders:
            return self._placeholders[text]
        if text.startswith(("{", "[")):
            try:
                tree = msgspec.json.decode(text)
                hidden = self.redact(tree)
                return text if hidden == tree else msgspec.json.encode(hidden).decode()
            except (ValueError, RecursionError):
                pass
        pieces, done = [], 0
        longest_first = sorted(self._find(text), key=lambda found: (found[0], -found[1]))
        for start, end, placeholder in longest_first:
            if start >= done:
                pieces += [text[done:start], self._placeholders.get(text[start:end], placeholder)]
                done = end
        return "".join(pieces) + text[done:]

    def redact(self, value: T) -> T:
        """A copy of plain data or a message, with every text hidden and secret fields masked."""
        if type(value) is str and not self.values:
            return value
        if not self.values and is_flat(value):
            return copy(value)
        return cast(T, self._hide(value, None, True))

    def as_json(self, value: object) -> bytes:
        """Encode any value with its secrets hidden, giving the same bytes in every process."""
        if self.values or not is_flat(value):
            self.learn(value)
            value = self.redact(value)
        try:
            plain = msgspec.to_builtins(value, enc_hook=self._plain, order="deterministic")
        except TypeError:  # a set whose members have no order
            plain = msgspec.to_builtins(value, enc_hook=self._plain)
        return msgspec.json.encode(self.redact(plain) if self.values else plain)

    def _plain(self, value: object) -> Any:
        if self.models_as_data and is_model(type(value)):
            with suppress(TypeError, ValueError):
                return to_plain(value)
        return str(value)

    def _hide(self, value: Any, hint: Any, plain: bool) -> Any:
        """Redact a value. A field is masked whole only in a struct that is within `plain` data.

        Journals hold digests of the result, so that rule must not change.
        """
        if isinstance(value, str):
            secret = value and is_secret(hint) and not _PLACEHOLDER.fullmatch(value)
            return self._placeholders.get(value, MASK) if secret else self.redact_text(value)
        if isinstance(value, LEAVES):
            long = self.values and isinstance(value, int) and _MIN_NUMBER <= value < 10**64
            return self._placeholders.get(str(value), value) if long else value
        if self.values and (isinstance(value, PurePath) or hasattr(value, "unicode_string")):
            text = self.redact_text(str(value))  # a path, or a URL of pydantic's
            return value if text == str(value) else text
        names = self._counts or ()  # a field's name stays, even for the password "password"
        if isinstance(value, dict) and not hint:
            hide = partial(self._hide, hint=None, plain=plain)
            return {k if k in names else hide(k): hide(v) for k, v in value.items()}
        plain &= isinstance(value, msgspec.Struct) or type(value) in (dict, *COLLECTIONS)

        def hide_part(field: str, part: Any, declared: Any) -> Any:
            if plain and declared and is_masked_whole(value, field):
                return MASK
            may_be_key = isinstance(value, dict) and not field and isinstance(part, str)
            if may_be_key and part in names and not is_secret(declared):
                return part
            if field and type(part) is int:
                return part  # a count must stay a number
            return self._hide(part, declared, plain)

        return rewritten(value, hint, hide_part)

    def _remember(self, name: str, secret: str) -> None:
        self._counts = counts = self._counts or Counter()
        counts[name] += 1
        placeholder = f"<secret:{name}>" if counts[name] == 1 else f"<secret:{name}#{counts[name]}>"
        self.values[placeholder], self._placeholders[secret] = secret, placeholder
        self._spellings.add(placeholder, placeholder)  # so that hiding twice changes nothing
        # The secret is also looked for with its own escapes undone, since the search undoes them in
        # the text, and with its spaces folded, as a web page folds them.
        for layer in layers(secret):
            for spelling in (layer.text, " ".join(layer.text.split())):
                if spelling == secret or len(spelling.strip()) >= _MIN_CHARS:
                    self._spellings.add(spelling, placeholder)

    def _find(self, text: str) -> Iterator[tuple[int, int, str]]:
        for layer in layers(text):
            for start, end, placeholder in self._spellings.find(layer.text):
                if _stands_out(layer.text, start, end):
                    yield layer.original(start), layer.original(end), placeholder


def _stands_out(text: str, start: int, end: int) -> bool:
    """Whether a match is long enough, or set apart enough, not to be there by chance."""
    before, after = text[max(start - 1, 0) : start], text[end : end + 1]
    if end - start < _MIN_CHARS:
        return before == after and before in ("'", '"')
    short_word = end - start < _ANYWHERE_CHARS and text[start:end].isalnum()
    return not (short_word and (before.isalnum() or after.isalnum()))
