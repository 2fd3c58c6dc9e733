"""What a model's tokens cost: the user's own figures, or list prices from genai-prices."""

import math
from dataclasses import dataclass
from functools import lru_cache

import anyio
from strands.models import Model

from weir.bus.errors import ConfigError

# By Strands' class: the provider's name in the GenAI conventions, and its id in genai-prices.
_PROVIDERS: dict[str, tuple[str, str | None]] = {
    "CompatModel": ("openai_compatible", None),
    "AzureModel": ("azure.ai.openai", "azure"),
    "OpenAIModel": ("openai", "openai"),
    "OpenAIResponsesModel": ("openai", "openai"),
    "AnthropicModel": ("anthropic", "anthropic"),
    "BedrockModel": ("aws.bedrock", "aws"),
    "GeminiModel": ("gcp.gemini", "google"),
    "MistralModel": ("mistral_ai", "mistral"),
    "OllamaModel": ("ollama", None),
    "LiteLLMModel": ("litellm", None),
    "ScriptedModel": ("simulated", None),
}
_MAX_REMEMBERED = 1_000


@dataclass(frozen=True)
class Price:
    """What a model's tokens cost, in US dollars for a million tokens."""

    input: float
    """The price of input tokens that are not cached."""
    output: float
    """The price of output tokens."""
    cache_read: float | None = None
    """The price of input tokens read from the prompt cache. `None` means the same as `input`."""
    cache_write: float | None = None
    """The price of input tokens written to the prompt cache. `None` means the same as `input`."""

    def __post_init__(self) -> None:
        for name, rate in vars(self).items():
            optional = rate is None and name.startswith("cache")
            if not (optional or (isinstance(rate, int | float) and 0 <= rate < math.inf)):
                raise ConfigError(f"The {name} price is {rate!r}. Use dollars, zero or more.")

    def of(self, input: int, output: int, cache_read: int = 0, cache_write: int = 0) -> float:
        """Return the cost of one call, in US dollars.

        Args:
            input: All the tokens of the prompt, cached ones included.
            output: The tokens that the model wrote.
            cache_read: How many of the input tokens were read from the cache.
            cache_write: How many of the input tokens were written to the cache.
        """
        rates = [self.input if r is None else r for r in (self.cache_read, self.cache_write)]
        fresh = max(input - cache_read - cache_write, 0)
        cached = cache_read * rates[0] + cache_write * rates[1]
        return (fresh * self.input + cached + output * self.output) / 1e6


@dataclass(frozen=True)
class ListPrice:
    """A price that is looked up for each call, as it can depend on the prompt's size and date."""

    model: str
    provider: str

    def of(self, input: int, output: int, cache_read: int = 0, cache_write: int = 0) -> float:
        from genai_prices import Usage, calc_price

        usage = Usage(
            input_tokens=max(input, cache_read + cache_write),
            output_tokens=output,
            cache_read_tokens=cache_read,
            cache_write_tokens=cache_write,
        )
        return float(calc_price(usage, self.model, provider_id=self.provider).total_price)


async def list_price(model: Model, name: str) -> ListPrice | None:
    """The model's price in the data that genai-prices ships with, if any. Nothing is fetched."""
    if (provider := _provider(type(model))[1]) is None:
        return None
    price = ListPrice(name, provider)
    if (listed := _listed.get(price)) is None:
        # In a thread, since the data takes half a second to load.
        listed = await anyio.to_thread.run_sync(_is_listed, price)
        if len(_listed) < _MAX_REMEMBERED:
            _listed[price] = listed
    return price if listed else None


_listed: dict[ListPrice, bool] = {}


def _is_listed(price: ListPrice) -> bool:
    try:
        return price.of(1_000, 1_000) > 0
    except LookupError:
        return False


def provider_name(model: Model) -> str:
    return _provider(type(model))[0]


@lru_cache(_MAX_REMEMBERED)
def _provider(model: type) -> tuple[str, str | None]:
    known = (_PROVIDERS.get(cls.__name__) for cls in model.__mro__)
    return next(filter(None, known), (model.__name__, None))
