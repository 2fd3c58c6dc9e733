"""The stored sessions. Each has the id `APP-ENDING`, such as `loop-killed`.

A released journal is resumed with these apps as they are, so add an app instead of changing one.
"""

from weir.actors import Text
from weir.bus import Bus, BusLimits

from . import agents, patterns, waiting

PATTERNS = [
    patterns.loop,
    patterns.router,
    patterns.graph,
    patterns.planner,
    patterns.dag,
    patterns.supervisor,
    patterns.swarm,
]
AGENTS = [agents.reasoning, agents.hooks, agents.overflow, agents.mistakes, agents.habits]

ENDINGS = {
    # The process died in mid-turn.
    "killed": [*PATTERNS, *AGENTS, waiting.doubt],
    # The bus was closed in mid-turn, as in a deploy, which also records the interruption.
    "closed": [patterns.loop, patterns.graph, patterns.supervisor, waiting.doubt],
    # The turn waits for a person.
    "parked": [waiting.approval, waiting.timeout],
    "finished": [*PATTERNS, agents.reasoning, agents.conversation],
    "failed": [agents.limit],
}
APPS = {f"{app.__name__}-{ending}": app for ending, apps in ENDINGS.items() for app in apps}
# Only release 0.1.0 could store these. Later ones stop a model that repeats a failure, and accept
# the slips that it refused.
FIRST_RELEASE_ONLY = ("mistakes-killed", "habits-killed")


def requests(id):
    if APPS[id] is agents.conversation:
        later = map(agents.Request, ("Pay 7", "Thanks"))
        return [agents.Request("Sign in", agents.PASSWORD), *later]
    return [Text("Ship order A7")]


def build(id, world, journal):
    """The entry actor of a stored session, and an unopened bus for it."""
    app, models = APPS[id](world)
    bus = Bus(app, limits=BusLimits(reconcile_delay=0))
    return app, bus.provide(models).with_journal(journal)
