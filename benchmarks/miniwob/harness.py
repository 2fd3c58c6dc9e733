"""Serves the tasks, plays a solver through an agent, and takes the reward from the page itself."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import anyio

from tests.support import TEXTS
from weir.actors import AgentLimits, Models, Text, llm
from weir.actors.testing import ScriptedModel
from weir.actors.toolkit import WebBrowser
from weir.bus import Bus, WeirError

from .page import Page

MAX_CALLS = 150

# The score board is hidden, so that a solver cannot read its reward. An episode has ten minutes in
# place of MiniWoB's ten seconds or so, as a model would need. Only the first one's reward counts.
_STARTER = """
<style>#reward-display, #click-canvas, #sync-task-cover { display: none !important }</style>
<script>
addEventListener("load", () => {
  const end = core.endEpisode;
  core.endEpisode = (...given) => {
    end(...given);
    const request = new XMLHttpRequest();
    request.open("POST", location.href, false);
    request.send(JSON.stringify(WOB_RAW_REWARD_GLOBAL));
  };
  core.countdownTimer = () => {};
  core.EPISODE_MAX_TIME = 600000;
  Math.seedrandom(new URLSearchParams(location.search).get("seed"));
  core.startEpisodeReal();
});
</script>
"""


@dataclass
class Episode:
    task: str
    seed: str
    reward: float | None = None
    problem: str = ""
    seconds: float = 0
    calls: list = field(default_factory=list)
    results: list[str] = field(default_factory=list)

    @property
    def solved(self):
        return self.reward is not None and self.reward > 0

    @property
    def outcome(self):
        if self.reward is not None:
            return f"reward {self.reward:.2f}"
        return self.problem or "the solver ended before the episode did"

    @property
    def trace(self):
        steps = zip(self.calls, self.results, strict=False)
        told = (f"> {call.tool} {call.arguments}\n{result}" for call, result in steps)
        return "\n".join([f"== {self.task}, seed {self.seed}: {self.outcome}", *told])


async def play(root, solvers, seeds, at_once=4):
    """One episode of each task on each seed, each in a session of its own in one Chromium."""
    episodes = {(task, seed): Episode(task, seed) for task in solvers for seed in seeds}
    players = {f"{task} {seed}": _Player(e, solvers[task]) for (task, seed), e in episodes.items()}
    model = ScriptedModel(then=lambda prompt: players[prompt.texts[0]].move(prompt), record=False)
    limiter = anyio.Semaphore(at_once)

    async def run(name, episode):
        async with limiter:
            began = time.monotonic()
            try:
                await bus.ask(agent, Text(name))
            except WeirError as error:
                episode.problem = str(error)
            episode.seconds = time.monotonic() - began

    with _serving(root, episodes) as url:
        limits = AgentLimits(max_turns=MAX_CALLS + 1)
        agent = llm("solver", TEXTS, "", tools=[WebBrowser([url])], limits=limits)
        async with Bus(agent).provide(Models(model)) as bus, anyio.create_task_group() as group:
            for name, player in players.items():
                group.start_soon(run, name, player.episode)
    return list(episodes.values())


class _Player:
    """Turns a solver into a model's moves. The solver is told nothing but the calls' results."""

    def __init__(self, episode, solver):
        self.episode, self._solver, self._script = episode, solver, None

    async def _solve(self):
        page = Page()
        await page.open(f"/miniwob/{self.episode.task}.html?seed={self.episode.seed}")
        await self._solver(page)

    def move(self, prompt):
        episode, result = self.episode, None
        if self._script:
            episode.results.append(result := prompt.results[-1])
        self._script = self._script or self._solve()
        if len(episode.calls) >= MAX_CALLS:
            episode.problem = f"it is not done after {MAX_CALLS} calls"
        elif episode.reward is None:
            try:
                with suppress(StopIteration):
                    episode.calls.append(self._script.send(result))
                    return episode.calls[-1]
            except Exception as error:  # a solver that is lost fails only its own episode
                episode.problem = f"{type(error).__name__}: {error}"
        self._script.close()
        return "Done."


class _Handler(SimpleHTTPRequestHandler):
    def __init__(self, episodes, *given, **options):
        self._episodes = episodes
        super().__init__(*given, **options)

    @property
    def _episode(self):
        address = urlsplit(self.path)
        seed = parse_qs(address.query).get("seed", [""])[0]
        return self._episodes.get((Path(address.path).stem, seed))

    def do_GET(self):
        if not self._episode:
            return super().do_GET()
        return self._send(Path(self.translate_path(self.path)).read_bytes() + _STARTER.encode())

    def do_POST(self):
        reward = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self._episode.reward is None:
            self._episode.reward = reward
        self._send(b"")

    def _send(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "text/html; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def _serving(root, episodes):
    with _Server(("127.0.0.1", 0), partial(_Handler, episodes, directory=root)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
