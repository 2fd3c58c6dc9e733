"""Sending traces to a collector or a file, and reading them: costs, an audit and a check."""

from ._audit import Finding, audit
from ._cost import Cost, cost_by_role
from ._processors import WithoutStrandsSpans
from ._reach import assert_reached
from ._reader import read_traces
from ._setup import Telemetry
from ._span import Span

__all__ = [
    "Cost",
    "Finding",
    "Span",
    "Telemetry",
    "WithoutStrandsSpans",
    "assert_reached",
    "audit",
    "cost_by_role",
    "read_traces",
]
