"""Simulated models, for tests and load tests."""

from ._scripted import Call, Prompt, ScriptedModel
from ._stand_in import stand_in

__all__ = ["Call", "Prompt", "ScriptedModel", "stand_in"]
