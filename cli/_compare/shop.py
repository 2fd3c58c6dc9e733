"""`weir compare` without `--cases`: fixed shop tasks, through every pattern."""

from collections.abc import Sequence
from dataclasses import asdict

from weir.bus.errors import ConfigError
from weir.shopsite._apps import PATTERNS
from weir.shopsite._bill import MODEL
from weir.shopsite._trials import BASELINE, TRIALS, run_trial

from .._app.models import SIMULATED, label_of, open_named_model, parse_models
from .._output.terminal import console, one_line, plain, print_json, table

_MECHANICS = "The model is simulated, so this measures mechanics and not an LLM's accuracy."
_NUMBERS = ("extra orders", "over limit", "calls", "chars", "peak", "modelled $", "seconds")
_MODELLED = f"Dollars are modelled, not billed: the prices and the prompt cache of {MODEL}."


async def compare_patterns(
    patterns: Sequence[str],
    trials: Sequence[str],
    model: str,
    base_url: str | None,
    timeout: float,
    as_json: bool,
) -> None:
    if len(parse_models(model, None, base_url)[None]) > 1:
        raise ConfigError("A comparison is fair only on one model. Give --model one.")
    if not 0 < timeout < float("inf"):
        raise ConfigError(f"--timeout is {timeout}. Use a finite number of seconds, above zero.")
    sides = dict.fromkeys([BASELINE, *_chosen("pattern", patterns, (BASELINE, *PATTERNS))])
    names = _chosen("task", trials, tuple(TRIALS))
    results, progress = [], console(stderr=True)
    async with open_named_model(model, base_url) as opened:
        for name in names:
            for pattern in sides:
                with progress.status(f"{name}: {pattern}"):
                    results.append(await run_trial(name, pattern, opened, timeout))
    simulated = model in SIMULATED
    if as_json:
        note = {"note": _MECHANICS} if simulated else {}
        rows = [asdict(result) for result in results]
        print_json(
            {"model": model, "simulated": simulated, **note, "dollars": _MODELLED, "results": rows}
        )
        return
    screen = console()
    for name in names:
        window = TRIALS[name].window_chars
        narrowed = f" (in a window of {window:,} characters)" if window else ""
        screen.print(plain(f"{name}: ", "bold") + plain(TRIALS[name].task + narrowed))
        shown, failures = table("pattern", "success", *_NUMBERS, numbers=_NUMBERS), []
        for r in (result for result in results if result.trial == name):
            counts = (r.duplicate_orders, r.broken_limits, r.model_calls, r.context_chars)
            shown.add_row(
                r.pattern,
                plain("yes", "green") if r.success else plain("no", "red"),
                *(f"{count:,}" for count in (*counts, r.peak_context_chars)),
                f"{r.modelled_dollars:.4f}",
                f"{r.seconds:.2f}",
            )
            failures += [] if r.success else [one_line(f"{r.pattern}: {r.said}", "dim")]
        screen.print(shown, *failures, sep="\n")
        screen.print()
    screen.print(f"{BASELINE} is a plain Strands loop. Success is judged from the shop's orders.")
    screen.print(_MODELLED)
    screen.print(plain(f"Model: {label_of(model)}" + f". {_MECHANICS}" * simulated))


def _chosen(kind: str, given: Sequence[str], known: Sequence[str]) -> list[str]:
    for name in given:
        if name not in known:
            raise ConfigError(f"There is no {kind} {name!r}. Use one of: {', '.join(known)}.")
    return list(dict.fromkeys(given or known))
