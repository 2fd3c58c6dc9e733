"""What the simulated shopper makes of a prompt."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

from weir.actors.testing import Call, Prompt

# A result with these words is ignored, so that the shopper makes the same call again.
_GARBLED = "The arguments are not a JSON object"

Move: TypeAlias = str | Call | Sequence[Call]


@dataclass(frozen=True)
class Sight:
    """What the simulated shopper reads in a prompt.

    `request` is the latest request, `seen` the tool results since, and `failed` whether the last of
    them was an error. `earlier` is what it last said before that request.
    """

    prompt: Prompt
    request: str
    seen: list[str]
    failed: bool
    earlier: str

    @classmethod
    def of(cls, prompt: Prompt) -> Self:
        request, earlier, said, failed = "", "", "", False
        seen: list[str] = []
        for message in prompt.messages:
            texts = [block["text"] for block in message["content"] if "text" in block]
            results = [block["toolResult"] for block in message["content"] if "toolResult" in block]
            results = [r for r in results if _GARBLED not in r["content"][0].get("text", "")[:60]]
            if message["role"] == "assistant":
                said = texts[0] if texts else said
            elif texts:
                request, earlier, failed = texts[0], said, False
                seen = "".join(texts[1:]).partition("for this task")[2].splitlines()[1:]
            elif results:
                seen += (part.get("text", "") for result in results for part in result["content"])
                failed = any(result.get("status") == "error" for result in results)
        return cls(prompt, request, seen, failed, earlier)

    @property
    def fields(self) -> dict[str, Any]:
        """The fields of a typed request. It is empty for a request in prose."""
        try:
            fields = json.loads(self.request)
        except ValueError:
            return {}
        return fields if isinstance(fields, dict) else {}

    @property
    def reply_fields(self) -> dict[str, Any]:
        spec = self.prompt.tools.get("reply")
        return spec["inputSchema"]["json"]["properties"] if spec else {}

    def give_up(self, reason: str) -> Move:
        if "reply_give_up" in self.prompt.tools:
            return Call("reply_give_up", {"reason": reason[:300]})
        return reason
