"""A loopback server that speaks the providers' wire formats, for their real SDKs to talk to."""

import json
import struct
import threading
import zlib
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from weir.actors.testing import Call


@dataclass
class Says:
    move: str | Call
    stop: str = "finished"  # or "length", "filtered", or "cut" to end the stream early
    usage: bool = True


@dataclass
class Fails:
    status: int
    message: str = "failed"
    code: str | None = None
    headers: dict = field(default_factory=dict)


def parts(says):
    if isinstance(says.move, str):
        return None, says.move
    given = says.move.arguments
    return says.move.tool, given if isinstance(given, str) else json.dumps(given)


def sse(events, named=False):
    frames = (f"event: {e.get('type')}\n" * named + f"data: {json.dumps(e)}\n\n" for e in events)
    return "".join(frames).encode()


def chat_completions(says):
    name, text = parts(says)

    def chunk(delta, finish=None):
        return {"id": "c", "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    call = {"index": 0, "id": "call_1", "function": {"name": name, "arguments": text}}
    events = [chunk({"tool_calls": [call]} if name else {"content": text})]
    if says.stop == "cut":
        return sse(events)
    finish = {"length": "length", "filtered": "content_filter", "abort": "abort"}.get(says.stop)
    events.append(chunk({}, finish or ("tool_calls" if name else "stop")))
    usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
    usage["prompt_tokens_details"] = {"cached_tokens": 60}
    events += [{"id": "c", "choices": [], "usage": usage}] * says.usage
    return sse(events) + b"data: [DONE]\n\n"


def responses(says):
    name, text = parts(says)
    events = [{"type": "response.created", "response": {"id": "r"}}]
    if name:
        item = {"type": "function_call", "id": "fc", "call_id": "call_1", "name": name}
        events.append({"type": "response.output_item.added", "item": item})
        events.append({"type": "response.function_call_arguments.delta", "item_id": "fc"})
    else:
        events.append({"type": "response.output_text.delta"})
    events[-1]["delta"] = text
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    usage["input_tokens_details"] = {"cached_tokens": 60}
    response = {"id": "r", "output": [], "usage": usage}
    if reason := {"length": "max_output_tokens", "filtered": "content_filter"}.get(says.stop):
        response["incomplete_details"] = {"reason": reason}
        events.append({"type": "response.incomplete", "response": response})
    elif says.stop != "cut":
        events.append({"type": "response.completed", "response": response})
    return sse(events, named=True)


def anthropic(says):
    name, text = parts(says)
    usage = {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 0}
    message = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": []}
    if name:
        block = {"type": "tool_use", "id": "toolu_1", "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": text}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    stop = {"length": "max_tokens", "filtered": "refusal"}.get(says.stop)
    ending = {"stop_reason": stop or ("tool_use" if name else "end_turn")}
    events = [
        {"type": "message_start", "message": {**message, "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 10}},
        {"type": "message_stop"},
    ]
    return sse(events[:4] if says.stop == "cut" else events, named=True)


def ollama(says):
    name, text = parts(says)
    message = {"role": "assistant", "content": "" if name else text}
    if name:
        message["tool_calls"] = [{"function": {"name": name, "arguments": json.loads(text)}}]
    last = {"message": {"role": "assistant", "content": ""}, "done": True, "eval_count": 10}
    last |= {"prompt_eval_count": 100, "done_reason": "length" if says.stop == "length" else "stop"}
    lines = [{"message": message, "done": False}] + [last] * (says.stop != "cut")
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def bedrock(says):
    name, text = parts(says)
    stop = {"length": "max_tokens", "filtered": "content_filtered"}.get(says.stop)
    start = {"start": {"toolUse": {"toolUseId": "t1", "name": name}}}
    usage = {"inputTokens": 100, "outputTokens": 10, "totalTokens": 110}
    events = [
        ("messageStart", {"role": "assistant"}),
        *[("contentBlockStart", start)] * bool(name),
        ("contentBlockDelta", {"delta": {"toolUse": {"input": text}} if name else {"text": text}}),
        ("contentBlockStop", {}),
        ("messageStop", {"stopReason": stop or ("tool_use" if name else "end_turn")}),
        ("metadata", {"usage": usage, "metrics": {"latencyMs": 1}}),
    ]
    return b"".join(aws_frame(*event) for event in (events[:-2] if says.stop == "cut" else events))


def aws_frame(kind, body):
    headers = b"".join(
        struct.pack("B", len(key)) + key + struct.pack(">BH", 7, len(value)) + value
        for key, value in {b":event-type": kind.encode(), b":message-type": b"event"}.items()
    )
    payload = json.dumps(body).encode()
    frame = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame += struct.pack(">I", zlib.crc32(frame)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))


FORMATS = {
    "completions": chat_completions,
    "responses": responses,
    "messages": anthropic,
    "chat": ollama,
    "converse-stream": bedrock,
}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        server = self.server
        server.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        server.paths.append(self.path)
        server.headers.append(self.headers)
        server.connections.add(self.client_address)
        answer = server.script.pop(0) if len(server.script) > 1 else server.script[0]
        if isinstance(answer, Fails):
            error = {"message": answer.message, "code": answer.code, "type": "error"}
            status, body = answer.status, json.dumps({"error": error, **error}).encode()
            headers = {"Content-Type": "application/json", **answer.headers}
        else:
            status, body = 200, FORMATS[self.path.rpartition("/")[2]](answer)
            headers = {"Content-Type": "text/event-stream"}
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def wire_server(*script):
    """Answers with each item of `script` in turn, and then with the last one for ever."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.script, server.connections = list(script), set()
        server.requests, server.paths, server.headers = [], [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
