"""The smallest classes that Strands accepts as models."""

from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any

from strands.models import Model
from strands.types.streaming import StreamEvent


class BareModel(Model):
    """A Strands model that only streams, and keeps no conversation on a server."""

    model_id = ""
    stateful = False  # Strands would work it out anew many times in each turn

    def get_config(self) -> dict[str, Any]:
        return {"model_id": self.model_id}

    def update_config(self, **model_config: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} has nothing to configure.")

    def structured_output(self, *args: Any, **kwargs: Any) -> AsyncGenerator[dict[str, Any], None]:
        raise NotImplementedError(f"{type(self).__name__} gives typed output through tools.")


class Uncalled(BareModel):
    """Stands for the model in a replay, which needs no provider and so no key."""

    def stream(self, *args: Any, **kwargs: Any) -> AsyncIterator[StreamEvent]:
        raise NotImplementedError("A replay calls no model.")
