"""How slow, how wordy and how unreliable a simulated provider is."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from random import Random

FAULTS = ("throttle", "error", "cut", "json", "hang")
LIMITS = ("requests", "tokens")


@dataclass(frozen=True)
class Profile:
    latency: float = 0.0
    """Seconds to the first token."""
    jitter: float = 0.0
    """The share by which the latency varies, either way."""
    faults: Mapping[str, float] = field(default_factory=dict)
    """The share of the calls that meets each of the `FAULTS`."""
    seed: int = 0
    token_rate: float | None = None
    """Tokens a second in each stream, after the first."""
    reply_tokens: int | None = None
    """The length to which a shorter answer is padded."""
    rate_limits: Mapping[str, float] = field(default_factory=dict)
    """The most of each of the `LIMITS` in a minute."""


class Dice:
    """Draws each call's fault and latency. The seed fixes the sequence."""

    def __init__(self, profile: Profile) -> None:
        self.random = Random(profile.seed)
        self._profile = profile
        self._kinds = [*profile.faults, None]
        self._weights = [*profile.faults.values(), max(1 - sum(profile.faults.values()), 0)]

    def fault(self) -> str | None:
        return self.random.choices(self._kinds, self._weights)[0]

    def latency(self) -> float:
        usual = self._profile.latency
        return usual and usual * (1 + self._profile.jitter * self.random.uniform(-1, 1))
