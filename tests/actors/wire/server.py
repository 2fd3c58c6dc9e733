"""The HTTP side: pick the dialect, check the request, and play the script's next item."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from . import chat, responses
from .anthropic import Anthropic
from .bedrock import Bedrock
from .ollama import Ollama, capabilities_of
from .script import Breaks, Fails, Raw, Says

BY_PATH = {
    "completions": chat.VLLM,
    "responses": responses.OpenAI,
    "messages": Anthropic,
    "chat": Ollama,
    "converse-stream": Bedrock,
}
BY_NAME = {
    "anthropic": Anthropic,
    "azure": responses.Azure,
    "bedrock": Bedrock,
    "deepseek": chat.DeepSeek,
    "gemini": chat.Gemini,
    "groq": chat.Groq,
    "ollama": Ollama,
    "openai": responses.OpenAI,
    "openai-chat": chat.OpenAI,
    "openrouter": chat.OpenRouter,
    "vllm": chat.VLLM,
}


class Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, script, dialect):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.script, self.connections = list(script), set()
        self.requests, self.paths, self.headers, self.rejections = [], [], [], []
        self.dialect = dialect and BY_NAME[dialect]()
        self._by_path = {ending: kind() for ending, kind in BY_PATH.items()}
        self._lock = threading.Lock()

    def answer(self, body, headers, path):
        """A rejected request does not use up an item of the script."""
        dialect = self.dialect or self._by_path[urlsplit(path).path.rpartition("/")[2]]
        with self._lock:
            self.requests.append(body)
            self.paths.append(path)
            self.headers.append(headers)
            try:
                dialect.check(body, headers, path)
            except Fails as rejection:
                self.rejections.append(rejection.message)
                return dialect, rejection
            return dialect, self.script.pop(0) if len(self.script) > 1 else self.script[0]


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(ConnectionError):  # the client is free to hang up
            super().handle()

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.connections.add(self.client_address)
        if self.path.endswith("/api/show"):
            data = json.dumps({"capabilities": capabilities_of(body["model"])}).encode()
            self.begin(200, {"Content-Type": "application/json", "Content-Length": len(data)})
            self.wfile.write(data)
            return
        dialect, answer = self.server.answer(body, self.headers, self.path)
        match answer() if callable(answer) else answer:
            case Fails() as failure:
                data = json.dumps(dialect.fails(failure)).encode()
                named = {"x-amzn-ErrorType": failure.code} if failure.code else {}
                sized = {"Content-Type": "application/json", "Content-Length": len(data)}
                self.begin(failure.status, sized | named | failure.headers)
                self.wfile.write(data)
            case Says() as says:
                self.stream(dialect.says(says, body), dropped=says.stop == "dropped")
            case Breaks() as error:
                self.stream(dialect.breaks(error))
            case Raw(pieces):
                self.stream(pieces)

    def begin(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def stream(self, pieces, dropped=False):
        self.begin(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
        if dropped:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *args):
        pass


@contextmanager
def wire_server(*script, dialect=None):
    """Answers with each item of `script` in turn, and then with the last one for ever.

    An item can be a function that returns one. With no `dialect`, a request's path picks it.
    """
    with Server(script, dialect) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        try:
            yield server
        finally:
            server.shutdown()
            thread.join()
