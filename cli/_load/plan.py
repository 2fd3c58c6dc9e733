"""The options of a load test, checked."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from weir.bus import BusLimits
from weir.bus.errors import ConfigError

from .options import LoadOptions, UserOptions, WireOptions
from .provider import Provider, require_within

MAX_SESSIONS, MAX_CONCURRENCY, MAX_STAGES = 10_000_000, 100_000, 20
MAX_PROCESSES = 64
_OPEN_LOOP_SESSIONS = 500
_HANG_TIMEOUT_S = 5.0


@dataclass(frozen=True)
class Stage:
    """A closed loop of `concurrency` sessions at a time, or an open loop at `rate` a second."""

    sessions: int
    concurrency: int | None = None
    rate: float | None = None


@dataclass(frozen=True)
class Share:
    """One generator's share of a test. Together, the shares play just what one generator would."""

    index: int = 0
    among: int = 1

    def of(self, total: int) -> int:
        return len(range(self.index, total, self.among))

    def numbers(self, stage: Stage) -> Iterator[int]:
        """The numbers of this generator's sessions.

        In a closed loop, sessions are dealt in turn to its concurrent slots, and the slots are
        dealt in turn to the generators.
        """
        places = stage.concurrency or self.among
        return (n for n in range(stage.sessions) if n % places % self.among == self.index)

    def count(self, stage: Stage) -> int:
        places = stage.concurrency or self.among
        rounds, rest = divmod(stage.sessions, places)
        return rounds * self.of(places) + self.of(rest)


@dataclass(frozen=True)
class LoadPlan:
    stages: list[Stage]
    max_sessions: int
    provider: Provider
    model_timeout: float | None
    options: LoadOptions
    users: UserOptions

    @classmethod
    def of(cls, options: LoadOptions, users: UserOptions, wire: WireOptions) -> Self:
        for flag, least, most in (
            ("sessions", 1, MAX_SESSIONS),
            ("concurrency", 1, MAX_CONCURRENCY),
            ("max_sessions", 1, MAX_CONCURRENCY),
            ("rate", 0.001, 100_000),
            ("duration", 0.001, 604_800),
            ("model_timeout", 0.001, 3_600),
            ("max_p99", 0, 604_800),
            ("min_throughput", 0, 100_000),
            ("max_failed", 0, 1),
            ("max_tool_errors", 0, 1),
            ("max_shed", 0, 1),
        ):
            require_within(flag, getattr(options, flag), least, most)
        require_within("think", users.think, 0, 3_600)
        require_within("processes", users.processes, 1, MAX_PROCESSES)
        stages = _stages(options)
        provider = Provider.of(wire, options.latency, options.jitter, options.faults, options.seed)
        widest = max(BusLimits().max_sessions, *(stage.concurrency or 0 for stage in stages))
        max_sessions = options.max_sessions or (_OPEN_LOOP_SESSIONS if options.rate else widest)
        if users.processes > (
            most := min(stages[-1].concurrency or stages[-1].sessions, max_sessions)
        ):
            raise ConfigError(
                f"--processes is {users.processes}, over the most sessions at once ({most:,}). "
                "Lower it, or raise the load."
            )
        hangs = "hang" in provider.profile.faults
        hang_timeout = _HANG_TIMEOUT_S + 2 * options.latency + provider.silence_s if hangs else None
        return cls(
            stages, max_sessions, provider, options.model_timeout or hang_timeout, options, users
        )

    @property
    def sessions(self) -> int:
        return sum(stage.sessions for stage in self.stages)


def _stages(options: LoadOptions) -> list[Stage]:
    if options.rate or options.duration:
        if options.sessions or options.concurrency or options.sweep:
            raise ConfigError("Use --rate with --duration, or --sessions with --concurrency.")
        if not (options.rate and options.duration):
            raise ConfigError("--rate and --duration go together, as in --rate 20 --duration 30.")
        if (sessions := math.ceil(round(options.rate * options.duration, 6))) > MAX_SESSIONS:
            raise ConfigError(f"That is over {MAX_SESSIONS:,} sessions. Lower --duration.")
        return [Stage(max(sessions, 1), rate=options.rate)]
    if options.sweep is None:
        at_once = options.concurrency or 10
        sessions = options.sessions or max(100, at_once)
        return [Stage(sessions, min(at_once, sessions))]
    if options.concurrency:
        raise ConfigError("--sweep lists the levels of --concurrency. Give only one of them.")
    try:
        levels = sorted({int(level) for level in options.sweep.split(",")})
    except ValueError:
        levels = []
    if not (2 <= len(levels) <= MAX_STAGES and levels[0] >= 1 and levels[-1] <= MAX_CONCURRENCY):
        raise ConfigError(f"--sweep takes 2 to {MAX_STAGES} levels, as in --sweep 1,10,100.")
    return [Stage(max(options.sessions or 3 * level + 3, level), level) for level in levels]
