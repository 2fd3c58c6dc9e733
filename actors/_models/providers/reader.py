"""What the readers of all providers share: they write Strands' events, one block at a time."""

from abc import ABC, abstractmethod
from typing import Any
from uuid import uuid4

from ..failures import StreamError
from .request import Json, Request


class Reader(ABC):
    """Turns one response into `events`, which its owner takes away as they appear."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.events: list[Any] = [{"messageStart": {"role": "assistant"}}]
        self.complete = False  # the provider has sent its last event
        self._open: str | None = None
        self._latest: Json = {}

    @abstractmethod
    def read(self, event: Json) -> None:
        """Take in one of the provider's events."""

    @abstractmethod
    def end(self) -> Request | None:
        """Write the last events, or raise `CutStream`, or return a request for the rest."""

    def open(self, kind: str, **start: Any) -> None:
        self.close()
        self._open = kind
        self.events.append({"contentBlockStart": {"start": start}})

    def close(self) -> None:
        if self._open:
            self._open = None
            self.events.append({"contentBlockStop": {}})

    def write(self, kind: str, value: Any) -> None:
        """Add to the open block, or to a new one if that is of another kind.

        Pieces of text that arrive together make one event. So the busier a process is, the less it
        spends on each token.
        """
        if self._open != kind:
            self.open(kind)
        elif kind == "text" and self.events and self.events[-1] is self._latest:
            self._latest["contentBlockDelta"]["delta"]["text"] += value
            return
        self._latest = {"contentBlockDelta": {"delta": {kind: value}}}
        self.events.append(self._latest)

    def cite(self, citation: Any) -> None:
        if self._open != "text":
            self.open("text")
        self.events.append({"contentBlockDelta": {"delta": {"citation": citation}}})

    def open_call(self, id: str | None, name: str | None, signature: str | None = None) -> None:
        use = {"toolUseId": id or f"call_{uuid4().hex[:24]}", "name": name or ""}
        self.open("toolUse", toolUse=use | ({"reasoningSignature": signature} if signature else {}))

    def preview(self, name: str, piece: str) -> None:
        """Pass on a piece of the first call's arguments, ahead of its block. Strands ignores it."""
        self.events.append({"toolUsePreview": {"name": name, "input": piece}})

    def origin(self, provider: str, data: Json) -> Json:
        """A reasoning block's `providerData`: the model that wrote it, and what to send back."""
        return {"provider": provider, "modelId": self.request.body["model"], "data": data}

    def stop(self, reason: str, usage: Json, latency_ms: int = 0) -> None:
        self.close()
        self.events.append({"messageStop": {"stopReason": reason}})
        self.events.append({"metadata": {"usage": usage, "metrics": {"latencyMs": latency_ms}}})


def usage_of(prompt: int, output: int, cache: Json | None = None) -> Json:
    """Usage in Strands' form. `cache` has OpenAI's keys, and its counts are part of `prompt`."""
    usage = {"inputTokens": prompt, "outputTokens": output, "totalTokens": prompt + output}
    names = {"cached_tokens": "cacheReadInputTokens", "cache_write_tokens": "cacheWriteInputTokens"}
    return usage | {names[k]: n for k, n in (cache or {}).items() if k in names and n is not None}


def stream_error(error: object) -> StreamError:
    """Read an error in a stream, whose code and status can be under several keys, or absent."""
    fields = error if isinstance(error, dict) else {}
    marks: list[Any] = [fields.get(key) for key in ("code", "type", "status_code")]
    status = next((int(m) for m in marks if str(m).isdecimal() and 400 <= int(m) < 600), None)
    code = next((m for m in marks if isinstance(m, str) and m != "error"), None)
    # The request was accepted, so a failure that names no cause is taken for the server's.
    unexplained = None if status else "server_error"
    return StreamError(str(fields.get("message") or error), code or unexplained, status)
