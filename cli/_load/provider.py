"""The simulated provider that the options ask for, in this process or over the wire."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from typing import Self

from weir.bus.errors import ConfigError

from .._app.models import SIMULATED, rule_of
from .._app.target import Target
from .._app.terms import parse_pairs
from .._wire import FAULTS, LIMITS, Profile, WireServer, wire_process
from .faults import Unreliable
from .options import WireOptions


@dataclass(frozen=True)
class Provider:
    """`wire` names the provider whose format and client are used."""

    profile: Profile
    wire: str | None

    @classmethod
    def of(
        cls,
        options: WireOptions,
        latency: float,
        jitter: float = 0.0,
        faults: str | None = None,
        seed: int = 0,
    ) -> Self:
        require_within("latency", latency, 0, 3_600)
        require_within("jitter", jitter, 0, 1)
        require_within("token_rate", options.token_rate, 0.1, 1_000_000)
        require_within("reply_tokens", options.reply_tokens, 1, 100_000)
        if options.wire is None and options != WireOptions():
            raise ConfigError(
                "--token-rate, --reply-tokens and --rate-limit are for a model that is served "
                "over HTTP. Add --wire PROVIDER, as in --wire anthropic."
            )
        pace = (options.token_rate, options.reply_tokens, _rate_limits(options.rate_limit))
        return cls(Profile(latency, jitter, _faults(faults), seed, *pace), options.wire)

    @property
    def is_asked_for(self) -> bool:
        return bool(self.wire or self.profile.latency or self.profile.faults)

    @property
    def silence_s(self) -> float:
        """The longest pause in a healthy stream. Ollama's format sends a tool call only whole."""
        tokens = (self.profile.reply_tokens or 1) if self.wire == "ollama" else 1
        return tokens / self.profile.token_rate if self.profile.token_rate else 0.0

    def check(self, target: Target) -> None:
        if self.is_asked_for and target.model not in SIMULATED:
            flag = "--wire" if self.wire else "--latency" if self.profile.latency else "--faults"
            raise ConfigError(
                f"{flag} is for a simulated model. Leave it out, or give --model sim or stand-in."
            )

    def serving(self, target: Target) -> AbstractContextManager[WireServer | None]:
        if self.wire and target.model:
            return wire_process(target.model, self.profile)
        return nullcontext()

    def given_to(self, target: Target, server: WireServer | None, generator: int = 0) -> Target:
        """The target with this provider as its model.

        Generators share a wire server. Without one, each has its own seed for faults.
        """
        if self.wire and server:
            return replace(target, wire=(self.wire, server.url))
        if self.is_asked_for and target.model:
            profile = replace(self.profile, seed=self.profile.seed + generator)
            model = Unreliable(rule_of(target.model), SIMULATED[target.model], profile)
            return replace(target, simulation=model)
        return target


def require_within(option: str, value: float | None, least: float, most: float) -> None:
    if value is not None and not least <= value <= most:
        flag = f"--{option.replace('_', '-')}"
        raise ConfigError(f"{flag} is {value}. Use a number from {least} to {most:,}.")


def _rate_limits(options: list[str] | None) -> dict[str, float]:
    parts = [part for option in options or () for part in option.split(",")]
    pairs = parse_pairs("--rate-limit", parts, "requests=500,tokens=200000")
    for name, text in pairs.items():
        if not (name in LIMITS and text.isdecimal() and 0 < float(text) < 1e15):
            raise ConfigError(
                f"--rate-limit {name}={text} is not a whole number of {' or '.join(LIMITS)} in a "
                "minute. Write it as requests=500,tokens=200000."
            )
    return {name: float(text) for name, text in pairs.items()}


def _faults(option: str | None) -> dict[str, float]:
    """A bare share is spread over every kind."""
    try:
        if option is None:
            return {}
        if "=" in option:
            pairs = (part.split("=") for part in option.split(","))
            shares = {kind.strip(): float(share) for kind, share in pairs}
        else:
            shares = dict.fromkeys(FAULTS, float(option) / len(FAULTS))
        in_range = all(share >= 0 for share in shares.values()) and sum(shares.values()) <= 1
        if in_range and shares.keys() <= set(FAULTS):
            return {kind: share for kind, share in shares.items() if share}
    except ValueError:
        pass
    raise ConfigError(
        f"--faults {option!r} is not a share of the model calls, up to 1 in all. Write 0.1, or "
        f"throttle=0.05,cut=0.01 with any of: {', '.join(FAULTS)}."
    )
