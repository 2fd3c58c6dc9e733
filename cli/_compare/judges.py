"""The models of pydantic-evals' LLM judges: always named in the file, and within the budget."""

import os
from typing import Any

import anyio
from genai_prices import Usage, calc_price
from pydantic_ai.exceptions import UserError
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.settings import ModelSettings

from weir.bus.errors import BudgetExceeded, ConfigError

from .._app.models import is_local
from .cases import Cases
from .purse import Purse, Spending

# The same guess at a call's size as Weir's agents reserve.
_CHARS_PER_TOKEN, _OUTPUT_TOKENS = 3, 1_000


class Judge(WrapperModel):
    """A judge's model, which counts what it spends and stops where the budget does."""

    def __init__(self, spec: str, base_url: str | None, purse: Purse, timeout: float) -> None:
        super().__init__(_model(spec, base_url))
        self.spec, self.spending = spec, Spending()
        self._purse, self._timeout = purse, timeout
        if is_local(spec, self.wrapped.base_url):
            return
        if not purse.limits:
            raise ConfigError(
                f"The judge {spec} may charge for each run. Say what the whole comparison may "
                "spend, as in --budget dollars=5."
            )
        if "dollars" in purse.limits and self._price(_OUTPUT_TOKENS, _OUTPUT_TOKENS) is None:
            raise ConfigError(
                f"The price of the judge {spec} is unknown, so a budget of dollars cannot be "
                "kept. Budget tokens or model_calls instead."
            )

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: ModelRequestParameters,
    ) -> ModelResponse:
        prompt = len(ModelMessagesTypeAdapter.dump_json(messages)) // _CHARS_PER_TOKEN
        reserved = self._amounts(prompt, _OUTPUT_TOKENS)
        for meter, left in self._purse.left().items():
            if reserved[meter] > left:
                raise BudgetExceeded(self._purse.run_out(meter), meter)
        # Charge before the call, since a case's judges run concurrently. A failed call stays
        # charged.
        self._purse.charge(reserved)
        self.spending.model_calls += 1
        with anyio.move_on_after(self._timeout) as deadline:
            response = await super().request(messages, model_settings, model_request_parameters)
        if deadline.cancelled_caught:
            raise TimeoutError(f"{self.spec} gave no verdict within --timeout {self._timeout:g}.")
        usage = response.usage
        used = (usage.input_tokens or prompt, usage.output_tokens or _OUTPUT_TOKENS)
        self._purse.charge(reserved, -1)
        self._purse.charge(self._amounts(*used))
        self.spending.add(Spending(0, sum(used), self._price(*used)))
        return response

    def _amounts(self, input: int, output: int) -> dict[str, float]:
        dollars = self._price(input, output) or 0
        return {"model_calls": 1, "tokens": input + output, "dollars": dollars}

    def _price(self, input: int, output: int) -> float | None:
        if self.spec.startswith(("compat:", "ollama:")):
            return None
        usage = Usage(input_tokens=input, output_tokens=output)
        try:
            return float(calc_price(usage, self.model_name, provider_id=self.system).total_price)
        except LookupError:
            return None


def judge_specs(cases: Cases) -> list[str]:
    return [str(getattr(evaluator, "model", "")) for evaluator, _ in cases.evaluators()]


def appoint_judges(cases: Cases, base_url: str | None, purse: Purse, timeout: float) -> list[Judge]:
    """Give each evaluator that has a model the `Judge` for it."""
    judges: dict[str, Judge] = {}
    evaluator: Any
    for evaluator, place in cases.evaluators():
        if not hasattr(evaluator, "model"):
            continue
        if not (isinstance(spec := evaluator.model, str) and all(spec.partition(":"))):
            raise place.mistake(
                f"{type(evaluator).__name__} needs a model with its provider, or pydantic-evals "
                "would send the replies to a hosted one of its own choice. Add `model: "
                "openai:NAME`, `anthropic:NAME`, `ollama:NAME` or `compat:NAME`."
            )
        if spec not in judges:
            with place.blamed():
                judges[spec] = Judge(spec, base_url, purse, timeout)
        evaluator.model = judges[spec]
    return list(judges.values())


def _model(spec: str, base_url: str | None) -> Model:
    provider, _, name = spec.partition(":")
    try:
        if provider != "compat":
            return infer_model(spec)
        if base_url is None:
            raise ConfigError(
                f"{spec} needs its server, as in --base-url http://127.0.0.1:8080/v1."
            )
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        # Never OPENAI_API_KEY, which is a secret between the user and OpenAI.
        key = os.environ.get("COMPAT_API_KEY", "").strip() or "none"
        return OpenAIChatModel(name, provider=OpenAIProvider(base_url=base_url, api_key=key))
    except (UserError, ImportError, ValueError) as error:
        raise ConfigError(f"The judge {spec} cannot be used. {error}") from None
