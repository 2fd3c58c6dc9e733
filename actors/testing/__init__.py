"""Simulated models, for tests and load tests."""

from ._scripted import Call, Move, Prompt, ScriptedModel
from ._stand_in import stand_in

__all__ = ["Call", "Move", "Prompt", "ScriptedModel", "stand_in"]
