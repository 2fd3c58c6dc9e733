"""What a reader has to know before trusting a load test's figures."""

import os
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Self

from .._app.models import SIMULATED, label_of, simulation_of
from .generator import Generator
from .plan import LoadPlan

_BUSY = 0.85
_LATE_S = 0.1
_OVERSTATES = "A provider's client costs far more, so this overstates capacity."


@dataclass(frozen=True)
class Setting:
    """What the test ran on. `wire_included` is `None` if that cannot be known."""

    model: str | None
    model_label: str | None
    wire: str | None
    wire_included: bool | None
    wire_label: str
    processes: int
    idle_flags: list[str]

    @classmethod
    def of(cls, generator: Generator, called: Collection[str]) -> Self:
        """`called` has the model ids that were seen in `ModelCall` events."""
        plan, model, label = (
            generator.test.plan,
            generator.target.model,
            generator.target.model_label,
        )
        wire, included, remedy = plan.provider.wire, None, "Add --wire PROVIDER."
        if plan.options.url is None:
            included = model not in SIMULATED or wire is not None
        else:
            known = {id: simulation_of(id) or (id, None) for id in called}
            model = ", ".join(sorted({name for name, _ in known.values()})) or "none was called"
            wire = ", ".join(sorted({each for _, each in known.values() if each})) or None
            label, remedy = label_of(model), "Give the server --wire PROVIDER."
            if called and all(map(simulation_of, called)):
                included = all(each for _, each in known.values())
        match included:
            case True:
                said = f"included, through the {wire or 'real'} client."
            case False:
                said = f"not included. The model was a Python object. {_OVERSTATES} {remedy}"
            case None:
                said = "unknown. The server's events do not say how its model is called."
        idle = list(_idle_flags(generator))
        return cls(model, label, wire, included, said, plan.users.processes, idle)

    def figures(self) -> dict[str, Any]:
        return {
            "model": self.model,
            "simulated": self.model in SIMULATED,
            "wire": self.wire,
            "wire_included": self.wire_included,
            "processes": self.processes,
        }


def _idle_flags(generator: Generator) -> Iterator[str]:
    options, users = generator.test.plan.options, generator.test.plan.users
    if users.think and not (users.approvals or any(len(task) > 1 for task in generator.tasks)):
        yield "--think had no effect, since no task has a second turn and --approvals is not given."
    if options.jitter and not (options.latency or users.think):
        yield "--jitter had no effect, since there is no --latency or --think to vary."
    if options.seed and not (options.jitter or options.faults):
        yield "--seed had no effect, since there is no --jitter or --faults."
    if options.model_timeout and options.url:
        yield "--model-timeout had no effect, since the model is the server's."


def bottlenecks(f: Mapping[str, Any], plan: LoadPlan) -> Iterator[str]:
    """Warnings that the test itself, and not the app, may have set the pace."""
    if f["tool_repeats"]:
        yield (
            f"{f['tool_repeats']:,} of {f['tool_calls']:,} tool calls did not run, because their "
            "once keys had been used, so the app may carry less than this."
        )
    server = f["wire_server"] or {"cpu_s": 0, "late_s": 0}
    if (share := server["cpu_s"] / (f["wall_s"] or 1)) > _BUSY:
        yield f"the wire server used {share:.0%} of a core, so the app may carry more than this."
    elif server["late_s"] > _LATE_S:
        yield (
            f"the wire server fell {server['late_s']:.2f} s behind in the average call, so the "
            "app may be faster than this."
        )
    if plan.options.url and f["busiest_cpu"] > _BUSY:
        yield (
            f"a generator used {f['busiest_cpu']:.0%} of a core, so the server may carry more "
            "than this. Raise --processes."
        )
    processes, cores = plan.users.processes + bool(f["wire_server"]), _cores()
    if processes > cores and f["cpu_s"] + server["cpu_s"] > _BUSY * cores * f["wall_s"]:
        yield f"the test had more processes ({processes}) than cores ({cores}), and ran out of CPU."


def _cores() -> int:
    usable = getattr(os, "sched_getaffinity", None)
    return len(usable(0)) if usable else os.cpu_count() or 1
