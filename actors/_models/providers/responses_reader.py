"""A stream of the Responses API, item by item in the order that the model wrote them."""

from ..failures import CutStream
from .reader import Reader, stream_error, usage_of
from .request import Json, Request

# Strands' name and shape for this reasoning, which journals hold.
PROVIDER = "openai_responses"
_REPLAYED = ("id", "summary", "content", "encrypted_content")

_INCOMPLETE = {"max_output_tokens": "max_tokens", "content_filter": "content_filtered"}
_THOUGHTS = {
    "response.reasoning.delta",
    "response.reasoning_summary_text.delta",
    "response.reasoning_text.delta",
}


class ResponsesReader(Reader):
    """Servers other than OpenAI's omit events, so the final response fills in what is missing."""

    def __init__(self, request: Request) -> None:
        super().__init__(request)
        self._calls: dict[str | None, Json] = {}  # begun and not yet written, by their item's id
        self._first_call: Json | None = None
        self._written: set[str | None] = set()
        self._response: Json = {}
        self._reason = "end_turn"
        self._streamed = False  # whether the present item's text came in pieces

    def read(self, event: Json) -> None:
        match kind := event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self.write("text", event["delta"])
                self._streamed = True
                if kind == "response.refusal.delta":
                    self._reason = "refusal"
            case "response.function_call_arguments.delta":
                (call := self._calls[event.get("item_id")])["pieces"].append(event["delta"])
                if call is self._first_call:
                    self.preview(call.get("name") or "", event["delta"])
            case "response.function_call_arguments.done":
                self._calls.get(event.get("item_id"), {})["pieces"] = [event["arguments"]]
            case "response.output_item.added":
                self._begin(event["item"])
            case "response.output_item.done":
                self._finish(event["item"])
            case "response.output_text.annotation.added":
                self._annotate(event["annotation"])
            case "response.completed" | "response.incomplete":
                self._response, self.complete = event["response"], True
            case "response.failed":
                raise stream_error(event["response"].get("error") or "the response failed")
            case _ if kind in _THOUGHTS:
                self.write("reasoningContent", {"text": event["delta"]})
                self._streamed = True
            case _ if kind == "error" or event.get("error"):
                raise stream_error(event.get("error") or event)

    def end(self) -> None:
        cause = (self._response.get("incomplete_details") or {}).get("reason")
        if not self.complete or (cause and cause not in _INCOMPLETE):
            raise CutStream("the stream ended before the response was complete")
        self._streamed = True
        for item in self._response.get("output") or ():
            self._finish(item)
        for item in list(self._calls.values()):
            self._finish(item)
        usage = self._response.get("usage") or {}
        prompt, output = usage.get("input_tokens") or 0, usage.get("output_tokens") or 0
        reason = _INCOMPLETE[cause] if cause else self._reason
        self.stop(reason, usage_of(prompt, output, usage.get("input_tokens_details")))

    def _begin(self, item: Json) -> None:
        self.close()
        self._streamed = False
        if item["type"] == "function_call":
            call = self._calls[item.get("id") or item.get("call_id")] = {**item, "pieces": []}
            self._first_call = self._first_call or call
        elif item.get("phase"):
            self.open("text", phase=item["phase"])

    def _finish(self, item: Json) -> None:
        parts = item.get("content") or item.get("summary") or ()
        if item.get("type") == "function_call":
            self._write_call(item)
        elif item.get("type") == "reasoning":
            if not self._streamed and (text := "\n".join(p.get("text", "") for p in parts)):
                self.write("reasoningContent", {"text": text})
            self._write_reasoning(item)
        elif item.get("type") == "message" and not self._streamed:
            self.write("text", "".join(p.get("text") or p.get("refusal") or "" for p in parts))
        self.close()

    def _write_call(self, item: Json) -> None:
        pieces = self._calls.pop(item.get("id") or item.get("call_id"), {}).get("pieces")
        if (key := item.get("call_id") or item.get("id")) not in self._written:
            self._written.add(key)
            self.open_call(item.get("call_id"), item.get("name"))
            self.write("toolUse", {"input": item.get("arguments") or "".join(pieces or ())})
            self._reason = "tool_use"

    def _write_reasoning(self, item: Json) -> None:
        """Keep reasoning to send back. The provider stores none, so an id alone is of no use."""
        data = {key: item[key] for key in _REPLAYED if item.get(key)}
        if data.keys() & {"content", "encrypted_content"} and item.get("id") not in self._written:
            self._written.add(item.get("id"))
            self.write("reasoningContent", {"providerData": self.origin(PROVIDER, data)})

    def _annotate(self, note: Json) -> None:
        if note.get("type") == "url_citation":
            self.cite({"title": note.get("title", ""), "location": {"web": {"url": note["url"]}}})
