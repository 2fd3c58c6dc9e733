"""`weir trace` and `weir audit`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path

from rich.text import Text

from weir.bus.errors import ConfigError
from weir.telemetry import Span, audit, cost_by_role, read_traces
from weir.telemetry._influence import influences_of
from weir.telemetry._page import render_page
from weir.telemetry._page.clock import waited
from weir.telemetry._page.trouble import failure_of
from weir.telemetry._page.turns import Turn, turns_in
from weir.telemetry._span import CACHE_READ, CACHE_WRITE

from .._output.terminal import VERDICT_STYLES, console, dollars, one_line, plain, print_json, table

_MAX_INDENT = 24
_MAX_SOURCES = 2
_CONTENT = (
    "weir.payload",
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.call.result",
    "gen_ai.output.messages",
)


def show_trace(paths: Sequence[Path], html: Path | None, full: bool, as_json: bool) -> None:
    roots = read_traces(*paths)
    if html:
        _write_page(html, render_page(roots, ", ".join(path.name for path in paths)))
    if as_json:
        spans = [_as_json(*item) for root in roots for item in root.walk()]
        print_json({"spans": spans, "costs": [asdict(cost) for cost in cost_by_role(roots)]})
    elif html:
        console().print(plain(f"Wrote {html.absolute().as_uri()}"), soft_wrap=True)
    else:
        screen = console()
        lines = _tree(roots, None if full else screen.width)
        while batch := list(islice(lines, 200)):
            screen.print(Text("\n").join(batch), soft_wrap=True)
        _show_costs(roots)


def show_audit(paths: Sequence[Path], as_json: bool) -> bool:
    """Print the audit, and return whether it found nothing."""
    roots = read_traces(*paths)
    ours = {root.trace_id for root in roots if any(s.kind == "request" for _, s in root.walk())}
    if not ours:
        raise ConfigError("These traces hold no span of Weir's. Record with `weir run --trace`.")
    findings, screen = audit(roots), console()
    if as_json:
        print_json({"traces": len(ours), "findings": [asdict(finding) for finding in findings]})
        return not findings
    for finding in findings:
        screen.print(one_line(f"{finding.rule}: {finding.actor}", "bold yellow"))
        screen.print(one_line(finding.evidence), plain(f"Remedy: {finding.remedy}\n"), sep="\n")
    screen.print(f"Findings: {len(findings) or 'none'}. Traces read: {len(ours):,}.")
    return not findings


def _write_page(path: Path, page: str) -> None:
    try:
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as old:
                if b'"generator" content="Weir"' not in old.read(200):
                    raise ConfigError(
                        f"{path} exists, and is not a page of Weir's. Name another file."
                    )
        with open(path, "w", encoding="utf-8", newline="", opener=_private) as file:
            file.write(page)
    except OSError as error:
        raise ConfigError(f"The page cannot be written to {path}: {error.strerror}.") from None


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _tree(roots: Sequence[Span], width: int | None) -> Iterator[Text]:
    """The tree's lines. With no `width` it is the full tree, with every run of a resumed turn."""
    if width is None:
        for root in roots:
            yield from _trace_lines([root], None, None)
    else:
        for turn in turns_in(roots):
            yield from _trace_lines(turn.roots, turn, width)


def _trace_lines(roots: Sequence[Span], turn: Turn | None, width: int | None) -> Iterator[Text]:
    yield one_line(f"Trace {roots[0].trace_id}", "dim")
    walked = [item for root in roots for item in root.walk()]
    parents = {child: span for _, span in walked for child in span.children}
    for depth, span in walked:
        indent = Text("│ " * min(depth, _MAX_INDENT), "dim")
        facts = _facts(span, parents.get(span), waited(span, turn) if turn else None, width)
        line = Text("  ").join([Text.assemble(indent, _label(span)), *facts])
        if width:
            line.truncate(width, overflow="ellipsis")
        yield line
    yield Text()


def _label(span: Span) -> Text:
    if span.kind not in ("request", "reply"):
        return one_line(span.name)
    if span.kind == "reply":
        return one_line(f"{span.receiver} ← {span.sender}", "bold")
    verb = span.text("messaging.operation.name")
    return one_line(
        f"{span.sender} → {span.receiver}{'' if verb == 'ask' else f' ({verb})'}", "bold"
    )


def _facts(
    span: Span, parent: Span | None, waited_s: float | None, width: int | None
) -> Iterator[Text]:
    if span.kind in ("request", "reply"):
        size, cap = span.count("messaging.message.body.size"), span.count("weir.cap")
        yield one_line(f"{span.text('weir.type')} {size:,}/{cap:,} B")
    elif span.kind == "model" and not span.attributes.get("weir.replayed"):
        tokens = [span.count(f"gen_ai.usage.{side}_tokens") for side in ("input", "output")]
        chars = span.count("weir.context_chars")
        usage = f"{tokens[0]:,} + {tokens[1]:,} tokens" if any(tokens) else "no usage reported"
        yield plain(f"{chars:,} chars, {usage}")
        if any(cached := (span.count(CACHE_READ), span.count(CACHE_WRITE))):
            yield plain("cache {:,} read, {:,} written".format(*cached))
        if cause := span.text("weir.cache_broken_by"):
            yield one_line(f"cache broken by {cause}", "yellow")
        if (attempts := span.count("weir.attempts")) > 1:
            yield plain(f"{attempts} attempts", "yellow")
    elif span.kind == "tool" and "weir.bytes_before" in span.attributes:
        yield plain(f"{span.count('weir.bytes_before'):,} B")
    if span.error is None and (failure := failure_of(span, parent)):
        yield one_line(failure.word, "red")
    if span.text("weir.effect") == "irreversible":
        yield plain("irreversible", "magenta")
    if sources := influences_of(span):
        more = f" +{len(sources) - _MAX_SOURCES}" * (len(sources) > _MAX_SOURCES)
        yield one_line(f"untrusted: {', '.join(sources[:_MAX_SOURCES])}{more}", "yellow")
    if span.attributes.get("weir.parked"):
        yield plain("stopped to wait for a person", "yellow")
    if waited_s:
        yield plain(f"waited {waited_s:,.1f} s", "yellow")
    if span.text("weir.repeat_of") or span.text("weir.result_of"):
        yield plain("result of an earlier call, not run", "yellow")
    if span.attributes.get("weir.replayed"):
        yield plain("from the journal, not run", "yellow")
    if person := span.text("weir.answered_by"):
        yield one_line(f"answered by {person}", "green")
    if sent_back := span.count("weir.oversize_replies"):
        yield plain(f"replies sent back as over the cap: {sent_back}", "yellow")
    if span.verdict in ("clipped", "spilled"):
        cut = f"{span.verdict} from {span.count('weir.bytes_before'):,} B"
        yield plain(cut, VERDICT_STYLES[span.verdict])
    if span.kind != "reply":
        yield plain(f"{max(span.seconds - (waited_s or 0), 0) * 1000:,.1f} ms", "dim")
    if (queued := span.amount("weir.queued_s") or 0) >= 0.005:
        yield plain(f"{queued * 1000:,.0f} ms queued", "yellow")
    if span.error is not None:
        how = "refused" if span.verdict == "refused" else "failed"
        yield one_line(f"{how}: {span.error}", "red")
    for text in filter(None, map(span.text, _CONTENT)):
        yield plain(text[:width].replace("\n", "\\n").replace("\t", "\\t"), "cyan")
    if span.kind in ("request", "reply") and (digest := span.text("weir.digest")):
        yield one_line(f"sha256:{digest}", "dim")


def _show_costs(roots: Sequence[Span]) -> None:
    if not (costs := cost_by_role(roots)):
        return
    priced = all(cost.dollars is not None for cost in costs) and any(c.dollars for c in costs)
    numbers = (
        "calls",
        "input",
        "cache read",
        "cache write",
        "output",
        "dollars",
        "share" if priced else "of tokens",
    )
    shown = table("actor", "model", *numbers, numbers=numbers)
    for cost in costs:
        counts = (
            cost.calls,
            cost.input_tokens,
            cost.cached_tokens,
            cost.cache_write_tokens,
            cost.output_tokens,
        )
        shown.add_row(
            one_line(cost.actor),
            one_line(cost.model),
            *(f"{count:,}" for count in counts),
            dollars(cost.dollars),
            f"{cost.share:.0%}",
        )
    console().print(shown)
    if simulated := sorted({cost.model for cost in costs if cost.simulated}):
        console().print(one_line(f"Simulated, not an LLM: {', '.join(simulated)}", "dim"))
    if unreported := sum(cost.unreported for cost in costs):
        console().print(f"Calls that ended with no usage, and may have cost more: {unreported:,}")


def _as_json(depth: int, span: Span) -> dict[str, object]:
    return {
        "trace_id": span.trace_id,
        "depth": depth,
        "name": span.name,
        "kind": span.kind,
        "seconds": span.seconds,
        "error": span.error,
        "attributes": span.attributes,
    }
