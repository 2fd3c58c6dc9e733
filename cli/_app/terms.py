"""Pins, budgets and prices as they are written on the command line."""

from weir.actors import Price, budget
from weir.bus.errors import ConfigError


def parse_pins(options: list[str] | None) -> dict[str, str]:
    """Values stay text, and the bus converts each to its declared type."""
    return parse_pairs("--pin", options, "max_price=50")


def parse_pairs(flag: str, options: list[str] | None, example: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for option in options or ():
        name, equals, value = map(str.strip, option.partition("="))
        if not (name and equals and value):
            raise ConfigError(f"{flag} {option!r} is not NAME=VALUE. Try {flag} {example}.")
        if pairs.setdefault(name, value) != value:
            raise ConfigError(f"{flag} gives {name} two values. Keep one.")
    return pairs


def parse_budget(options: list[str] | None) -> dict[str, float]:
    pairs = parse_pairs("--budget", options, "dollars=0.50")
    try:
        return budget(**{name: float(text) for name, text in pairs.items()})  # type: ignore[arg-type]
    except (TypeError, ValueError):
        raise ConfigError(
            "--budget takes a number of dollars, tokens or model_calls, as in dollars=0.50."
        ) from None


def parse_price(option: str | None) -> Price | None:
    try:
        return None if option is None else Price(*map(float, option.split(",")))
    except (TypeError, ValueError):
        raise ConfigError(
            f"--price {option!r} is not IN,OUT or IN,OUT,CACHE_READ,CACHE_WRITE. Try --price 3,15."
        ) from None
