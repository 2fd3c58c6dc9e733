"""A session's events as AG-UI's, with the list of messages that they build in the client."""

from collections.abc import Generator, Iterable, Iterator
from typing import Any

import msgspec
from ag_ui import core as ag

from weir.bus._internal import EdgeInfo
from weir.bus.lowlevel import encode

Event = dict[str, Any]
Events = Iterator[ag.BaseEvent]


def custom(name: str, value: Any) -> ag.CustomEvent:
    return ag.CustomEvent(name=f"weir.{name}", value=value)


class ClientView:
    """Translates events, and keeps a copy of the client's messages.

    The copy is needed because the protocol can remove a message only by sending all the others. A
    reply's id is `reply_id` followed by the turn's number. Events arrive as the caller may see
    them, so the host's filter may have removed any field, or either event of a pair.
    """

    def __init__(
        self, reply_id: str, messages: Iterable[ag.Message], edges: Iterable[EdgeInfo]
    ) -> None:
        self._replies = {e.receiver: (e.reply or "").split(" | ") for e in edges if e.reply}
        self._reply_id = reply_id
        self._messages = {message.id: message for message in messages}
        self._writing: dict[str, list[str]] = {}  # the pieces of each open text, by its id
        self._calls: dict[str, tuple[str, str | None]] = {}  # our id and its owner, by `call`
        self._agents: dict[str, str] = {}  # the run id of each sub-agent at work, by its path

    def snapshot(self) -> ag.MessagesSnapshotEvent:
        for id, pieces in self._writing.items():
            self._set_text(id, pieces)
        return ag.MessagesSnapshotEvent(messages=list(self._messages.values()))

    def follow(self, id: str, event: Event) -> Events:
        """Translate one event. Any call or sub-agent that it starts gets an id made from `id`."""
        path = str(event.get("path", ""))
        reply = self._reply_id + path.partition("/")[0]
        if event["event"] in ("Token", "ToolStarted", "ToolCall"):
            # A suspended sub-agent resumes with no new request, so its work is the first sign of
            # it.
            yield from self._start_agent(f"{id}-agent", *_author_of(event))
        match event:
            case {"event": "Token", "to_user": True, "text": str(text)}:
                yield from self._write(reply, text, None)
            case {"event": "Token", "text": str(text)}:
                if agent := self._agent_at(path):
                    yield from self._write(f"{agent}-text", text, agent)
            case {"event": "Retracted"}:
                if reply in self._writing:
                    yield from self._end_text(reply)
                    del self._messages[reply]
                    yield self.snapshot()
                yield custom("Retracted", event)
            case {"event": "ToolStarted", "tool": str()}:
                yield from self._start_call(id, event)
            case {"event": "ToolCall", "tool": str()}:
                yield from self._start_call(id, event)
                failed = event.get("ok") is False
                yield self._end_call(_call_of(event), str(event.get("result", "")), failed)
            case {"event": "Crossing", "kind": "request", "receiver": str(name)}:
                if event.get("verdict") != "refused":
                    yield from self._start_agent(id, name, path)
            case {"event": "Crossing"} if path in self._agents and self._is_failure(event):
                agent = yield from self._end_agent(path)
                why = str(event.get("reason") or f"It failed with {event.get('type')}.")
                yield ag.SubagentErrorEvent(subagent_run_id=agent, message=why)
            case {"event": "Handled"} if path in self._agents:
                agent = yield from self._end_agent(path)
                yield ag.SubagentFinishedEvent(subagent_run_id=agent)
            case {"event": "Crossing" | "Handled"}:
                pass
            case _:
                yield custom(str(event["event"]), event)

    def close(self, history: Iterable[ag.Message], *, interrupted: bool) -> Events:
        """End every open text, call and sub-agent, and send the messages that the journal has."""
        known = {message.id: message for message in history}
        drafts = {id for id in self._writing if id.startswith(self._reply_id)}
        for id in list(self._writing):
            yield from self._end_text(id)
        # A call without a result would look to the client like one that it has to run itself.
        for call in () if interrupted else list(self._calls):
            yield self._end_call(call, "", failed=False)
        for agent in reversed(self._agents.values()):
            outcome = ag.SubagentFinishedSuspendedOutcome()
            yield ag.SubagentFinishedEvent(subagent_run_id=agent, outcome=outcome)
        for id, message in known.items():
            if id not in self._messages and isinstance(message, ag.AssistantMessage):
                yield from self._write(id, message.content or "", None)  # it was not streamed
                yield from self._end_text(id)
        for id in drafts - known.keys():
            del self._messages[id]
        self._messages |= known
        yield self.snapshot()

    def _write(self, id: str, text: str, agent: str | None) -> Events:
        if id not in self._writing:
            if id in self._messages:  # a reply that was whole before this run began
                return
            self._messages[id] = ag.AssistantMessage(id=id, subagent_run_id=agent)
            self._writing[id] = []
            yield ag.TextMessageStartEvent(message_id=id, role="assistant", subagent_run_id=agent)
        self._writing[id].append(text)
        yield ag.TextMessageContentEvent(message_id=id, delta=text, subagent_run_id=agent)

    def _end_text(self, id: str) -> Events:
        if id in self._writing:
            agent = self._set_text(id, self._writing.pop(id))
            yield ag.TextMessageEndEvent(message_id=id, subagent_run_id=agent)

    def _set_text(self, id: str, pieces: list[str]) -> str | None:
        """Returns the sub-agent whose text it is."""
        agent = self._messages[id].subagent_run_id
        text = "".join(pieces)
        self._messages[id] = ag.AssistantMessage(id=id, content=text, subagent_run_id=agent)
        return agent

    def _start_call(self, id: str, event: Event) -> Events:
        if (call := _call_of(event)) in self._calls:
            return
        agent, holder = self._agent_at(str(event.get("path", ""))), f"{id}-call"
        name, arguments = event["tool"], _whole(event.get("arguments"))
        self._calls[call] = (id, agent)
        made = ag.ToolCall(id=id, function=ag.FunctionCall(name=name, arguments=arguments))
        self._messages[holder] = ag.AssistantMessage(
            id=holder, tool_calls=[made], subagent_run_id=agent
        )
        yield ag.ToolCallStartEvent(
            tool_call_id=id, tool_call_name=name, parent_message_id=holder, subagent_run_id=agent
        )
        yield ag.ToolCallArgsEvent(tool_call_id=id, delta=arguments, subagent_run_id=agent)
        yield ag.ToolCallEndEvent(tool_call_id=id, subagent_run_id=agent)

    def _end_call(self, call: str, result: str, failed: bool) -> ag.BaseEvent:
        call_id, agent = self._calls.pop(call)
        id, error = f"{call_id}-result", result if failed else None
        self._messages[id] = ag.ToolMessage(
            id=id, tool_call_id=call_id, content=result, error=error, subagent_run_id=agent
        )
        return ag.ToolCallResultEvent(
            message_id=id, tool_call_id=call_id, content=result, subagent_run_id=agent
        )

    def _is_failure(self, crossing: Event) -> bool:
        """Whether a reply's crossing carries an error, which only its undeclared type shows."""
        declared = [*self._replies.get(crossing.get("sender", ""), ()), "None", "NoneType"]
        return crossing.get("verdict") == "refused" or crossing.get("type", "None") not in declared

    def _start_agent(self, id: str, name: str, path: str) -> Events:
        if path.count("/") > 1 and path not in self._agents:  # below the actor that was asked
            call, _ = self._calls.get(path.rpartition("/")[0], (None, None))
            yield ag.SubagentStartedEvent(
                subagent_run_id=id,
                name=name,
                parent_subagent_run_id=self._agent_at(path),
                parent_tool_call_id=call,
            )
            self._agents[path] = id

    def _end_agent(self, path: str) -> Generator[ag.BaseEvent, None, str]:
        agent = self._agents.pop(path)
        yield from self._end_text(f"{agent}-text")
        return agent

    def _agent_at(self, path: str) -> str | None:
        """The nearest sub-agent at or above this place."""
        while path and path not in self._agents:
            path = path.rpartition("/")[0]
        return self._agents.get(path)


def _author_of(event: Event) -> tuple[str, str]:
    """The actor's name, and the path of its handler, which the event may be some steps below."""
    name, steps = str(event.get("actor", "")), str(event.get("path", "")).split("/")
    while steps and steps[-1].partition("#")[0] != name:
        steps.pop()
    return name, "/".join(steps)


def _call_of(event: Event) -> str:
    return str(event.get("call") or event["tool"])


def _whole(arguments: object) -> str:
    """A call's arguments as valid JSON, which clients need. An event may have truncated them."""
    try:
        msgspec.json.decode(text := str(arguments or "{}"), type=dict)
    except (ValueError, RecursionError):
        return encode({"cut": text}).decode()
    return text
