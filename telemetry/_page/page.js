// The views. They follow text.js, in one script.

const { title, traces } = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const COLOURS = ["#3b7dd8", "#e0802b", "#3a9d5d", "#a262c9", "#1f9fae", "#d25c8f", "#8c8f27", "#7c8794"];
const LANE_PX = 170;
const HEAD_PX = 30;
const MAX_SHOWN_CHARS = 200_000;

let trace, lanes, calls, selected;

// Spans

const isCrossing = (span) => span.kind === "request" || span.kind === "reply";
const sender = (span) => span.facts["weir.sender"];
const receiver = (span) => span.facts["messaging.destination.name"];
const size = (span) => span.facts["messaging.message.body.size"];
const actorOf = (span) => span.facts["gen_ai.agent.name"] ?? receiver(span);
const context = (span) => Number(span.facts["weir.context_chars"] ?? 0);
const colour = (actor) => COLOURS.at((lanes.get(actor) ?? 0) % COLOURS.length - 1);
const dot = (actor) => el("span", { class: "dot", style: { background: colour(actor) } });
const bytesOfCap = (span) => `${number(size(span))} / ${number(span.facts["weir.cap"])} B`;

/** A word for what went wrong or was cut, and the class that colours it. */
function trouble(span) {
  const verdict = span.facts["weir.verdict"];
  if (["clipped", "spilled", "refused"].includes(verdict)) return [verdict, verdict];
  if (span.unguarded) return ["no guard", "refused"];
  if (span.error != null) return ["failed", "refused"];
  if (span.facts["weir.oversize_replies"]) return ["replies over cap", "clipped"];
  const stop = span.facts["weir.stop"];
  return stop && stop !== "done" ? [stop, "clipped"] : null;
}

function flag(span) {
  const [word, tone] = trouble(span) ?? [];
  return word && el("span", { class: `verdict ${tone}` }, ` ${word}`);
}

// A list that keeps only its visible rows in the document, so a long run costs no more to draw.

class List {
  constructor(id, rowPx, draw) {
    Object.assign(this, { id, rowPx, draw, box: byId(id), spans: [] });
    this.head = el("div", { class: "head", "aria-hidden": true });
    this.body = el("div", { class: "body" });
    this.box.append(this.head, this.body);
    this.box.addEventListener("scroll", () => this.paint());
    this.box.addEventListener("keydown", (event) => step(event, this.spans));
    this.body.addEventListener("click", (event) => {
      const y = event.clientY - this.body.getBoundingClientRect().top;
      select(this.spans[Math.floor(y / rowPx)]);
    });
  }

  show(spans, total) {
    this.spans = spans;
    this.body.style.height = `${spans.length * this.rowPx}px`;
    const shown = spans.length < total ? `${number(spans.length)} of ` : "";
    byId(`${this.id}-count`).textContent = shown + number(total);
    this.box.scrollTop = 0;
    this.paint();
  }

  reveal(span) {
    const index = this.spans.indexOf(span);
    if (index >= 0) {
      const top = index * this.rowPx;
      const least = top + this.rowPx + HEAD_PX - this.box.clientHeight;
      this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, least), top);
    }
    this.paint();
    const arrow = this.body.querySelector('[aria-selected="true"] .arrow');
    if (arrow) {
      const middle = arrow.offsetLeft + arrow.offsetWidth / 2 - this.box.scrollLeft;
      if (middle < LANE_PX / 2 || middle > this.box.clientWidth - LANE_PX / 2) {
        this.box.scrollLeft += middle - this.box.clientWidth / 2;
      }
    }
  }

  paint() {
    const first = Math.max(Math.floor(this.box.scrollTop / this.rowPx) - 5, 0);
    const visible = this.spans.slice(first, first + Math.ceil(innerHeight / this.rowPx) + 10);
    this.box.removeAttribute("aria-activedescendant");
    this.body.replaceChildren(
      ...visible.map((span, offset) => {
        const index = first + offset;
        const id = `${this.id}-${index}`;
        if (span === selected) this.box.setAttribute("aria-activedescendant", id);
        const row = {
          id,
          class: "row",
          role: "option",
          "aria-label": heading(span) + ((span.carries ?? span.read) ? ", after untrusted text" : ""),
          "aria-selected": span === selected,
          "aria-posinset": index + 1,
          "aria-setsize": this.spans.length,
          style: { top: `${index * this.rowPx}px`, height: `${this.rowPx}px` },
        };
        return el("div", row, this.draw(span));
      }),
    );
  }
}

function step(event, spans) {
  const moves = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: 1e9, Home: -1e9 };
  if (spans === calls) Object.assign(moves, { ArrowRight: 1, ArrowLeft: -1 });
  if (!(event.key in moves) || event.altKey || event.metaKey) return;
  event.preventDefault();
  const index = spans.indexOf(selected) + moves[event.key];
  select(spans[Math.min(Math.max(index, 0), spans.length - 1)]);
}

function arrow(span) {
  const [from, to] = [sender(span), receiver(span)].map((actor) => lanes.get(actor));
  const tone = span.facts["weir.verdict"] === "passed" ? "passed" : trouble(span)?.[1];
  const place = {
    left: percent((Math.min(from, to) + 0.5) / lanes.size),
    width: percent((Math.abs(to - from) || 0.3) / lanes.size),
  };
  const full = Math.min(size(span) / (span.facts["weir.cap"] || 1), 1);
  const gauge = el("span", { class: "gauge" }, el("i", { style: { width: percent(full) } }));
  const type = el("b", {}, span.facts["weir.type"]);
  const ends = Math.abs(to - from) > 3 && `${elided(sender(span))} → ${elided(receiver(span))}`;
  const label = el("span", { class: "label" }, ends, type, gauge, bytesOfCap(span), flag(span), untrusted(span.carries));
  return el("div", { class: `arrow ${span.kind} ${tone} ${to < from ? "back" : ""}`, style: place }, label);
}

function bar(span) {
  const indent = { paddingLeft: `${6 + Math.min(span.depth, 16) * 10}px` };
  const queued = Math.min((span.facts["weir.queued_s"] ?? 0) / (span.seconds || 1), 1);
  const style = {
    left: percent(span.start / trace.seconds),
    width: percent(span.seconds / trace.seconds),
    background: span.error == null ? colour(actorOf(span)) : "var(--refused)",
  };
  const waited = el("i", { style: { width: percent(queued) } });
  return [
    el("div", { class: "name", style: indent }, `${span.name} `, el("small", {}, duration(span.seconds)), flag(span), untrusted(span.read)),
    el("div", { class: "track" }, el("div", { class: `bar ${span.kind}`, style }, waited)),
  ];
}

// The details of the selected span

function heading(span) {
  if (!isCrossing(span)) return [actorOf(span), span.name].filter(Boolean).join(": ");
  return `${sender(span)} → ${receiver(span)}: ${span.facts["weir.type"]}`;
}

const CONTENT = {
  "weir.payload": "Payload, as delivered",
  "gen_ai.tool.call.arguments": "Arguments",
  "gen_ai.tool.call.result": "Result",
  "gen_ai.output.messages": "Response",
  "gen_ai.system_instructions": "Instructions",
  "gen_ai.input.messages": "Prompt",
};

function details(span) {
  const fact = (key) => span.facts[key];
  const counted = (key, unit = "") => fact(key) != null && number(fact(key)) + unit;
  const cut = fact("weir.verdict") !== "passed" || span.kind === "tool";
  const summary = table([
    ["Path", fact("weir.path")],
    ["Size", isCrossing(span) && bytesOfCap(span)],
    ["Verdict", fact("weir.verdict")],
    ["Before any cut", cut && counted("weir.bytes_before", " B")],
    ["Queued", span.kind === "request" && duration(Number(fact("weir.queued_s") ?? 0))],
    ["Took", span.kind !== "reply" && duration(span.seconds)],
    ["Stop", fact("weir.stop") ?? fact("gen_ai.response.finish_reasons")],
    ["Replies sent back as over the cap", fact("weir.oversize_replies")],
    ["Effect", fact("weir.effect")],
    ["Guard", span.unguarded ? "none" : fact("weir.guard")],
    ["Context", counted("weir.context_chars", " characters")],
    ["Input tokens", counted("gen_ai.usage.input_tokens")],
    ["Read from the cache", counted("gen_ai.usage.cache_read.input_tokens")],
    ["Written to the cache", counted("gen_ai.usage.cache_creation.input_tokens")],
    ["Output tokens", counted("gen_ai.usage.output_tokens")],
    ["Attempts", fact("weir.attempts") > 1 && fact("weir.attempts")],
    ["Cost", span.kind === "model" && (counted("gen_ai.usage.input_tokens") ? dollars(fact("weir.dollars")) : "no usage reported")],
    ["Digest", isCrossing(span) && fact("weir.digest")],
  ]);
  const texts = Object.entries(CONTENT).filter(([key]) => fact(key) != null);
  const blocks = texts.map(([key, name]) => [name, indented(String(fact(key)))]);
  const sources = [
    [`${sender(span)} had read`, span.carries],
    [isCrossing(span) ? `By its end, ${receiver(span)} had read` : "Influenced by", span.read],
  ].filter(([, names]) => names);
  if (span.error != null) blocks.unshift([fact("error.type") ?? "Error", span.error]);
  const unrecorded = !texts.length && ["model", "tool"].includes(span.kind);
  const rest = Object.entries(span.facts).filter(([key]) => !(key in CONTENT));
  return [
    el("h2", {}, heading(span)),
    ...sources.map(([words, names]) => el("p", { class: "untrusted" }, `${words} untrusted text from: ${names.join(", ")}`)),
    summary,
    ...blocks.flatMap(([name, text]) => [
      el("h3", {}, name, text.length > MAX_SHOWN_CHARS && " (its start; the trace file has it whole)"),
      el("pre", {}, text.slice(0, MAX_SHOWN_CHARS)),
    ]),
    el("p", {}, unrecorded && el("small", {}, "To see its content, run with --record prompts.")),
    el("details", {}, el("summary", {}, "All attributes"), table(rest)),
  ];
}

function select(span) {
  if (!span) return;
  selected = span;
  byId("detail").replaceChildren(...details(span));
  byId("detail").scrollTop = 0;
  sequence.reveal(span);
  timeline.reveal(span);
  const [chart, index] = [byId("context"), calls.indexOf(span)];
  chart.querySelector("rect").setAttribute("x", index < 0 ? -2 : index);
  chart.setAttribute("aria-valuenow", Math.max(index, 0) + 1);
  chart.setAttribute("aria-valuetext", index < 0 ? "none" : `${heading(span)}, ${context(span)} characters`);
}

// The overview

function showCosts() {
  const row = (tag, ...cells) => el("tr", {}, cells.map((cell) => el(tag, {}, cell)));
  const priced = trace.costs.every((cost) => cost.dollars != null) && sum(trace.costs, (c) => c.dollars);
  byId("costs").replaceChildren(
    row("th", "actor", "model", "calls", "input", "cache read", "cache write", "output", "dollars",
      priced ? "share" : "token share"),
    ...trace.costs.map((cost) =>
      row(
        "td",
        [dot(cost.actor), cost.actor],
        cost.model,
        ...[cost.calls, cost.input_tokens, cost.cached_tokens, cost.cache_write_tokens, cost.output_tokens].map(number),
        (cost.unreported && cost.dollars != null ? "≥ " : "") + dollars(cost.dollars),
        `${Math.round(cost.share * 100)}%`,
      ),
    ),
  );
}

function showContext() {
  const chart = byId("context");
  const shape = (tag, attributes) => {
    const node = document.createElementNS(chart.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
    return node;
  };
  const peak = most(calls, context) || 1;
  const gap = calls.length < 150 ? 0.12 : 0;
  const paths = new Map();
  calls.forEach((call, x) => {
    const fill = colour(actorOf(call));
    const height = Math.max((100 * context(call)) / peak, 1);
    paths.set(fill, `${paths.get(fill) ?? ""}M${x + gap} 100v${-height}h${1 - 2 * gap}V100z`);
  });
  chart.setAttribute("viewBox", `0 0 ${Math.max(calls.length, 12)} 100`);
  chart.setAttribute("aria-valuemax", calls.length);
  chart.replaceChildren(
    shape("rect", { x: -2, width: 1, height: 100 }),
    ...[...paths].map(([fill, d]) => shape("path", { fill, d })),
  );
  byId("peak").textContent = `up to ${number(peak)} characters`;
}

function total(costs) {
  const calls = costs.length && plural(sum(costs, (cost) => cost.calls), "model call");
  if (!calls || costs.some((cost) => cost.dollars == null)) return calls;
  const least = costs.some((cost) => cost.unreported) ? "at least " : "";
  return `${calls}, ${least}${dollars(sum(costs, (cost) => cost.dollars))}`;
}

function showSummary() {
  const { costs, spans } = trace;
  const all = traces.length > 1 && total(traces.flatMap((each) => each.costs));
  const problems = spans.filter(trouble).length;
  const parts = [
    duration(trace.seconds),
    plural(spans.filter(isCrossing).length, "message"),
    total(costs),
    all && `(all ${number(traces.length)} traces: ${all})`,
    costs.some((cost) => cost.simulated) && "simulated model, not an LLM",
  ];
  const health = problems ? `errors and cuts: ${number(problems)}` : "no errors or cuts";
  byId("summary").replaceChildren(
    `${parts.filter(Boolean).join(" · ")} · `,
    el("span", { class: `verdict ${problems ? "refused" : "passed"}` }, health),
  );
}

function filter() {
  const words = byId("search").value.trim().toLowerCase();
  const text = (span) => (span.text ??= [span.name, span.error, span.carries, ...Object.values(span.facts)].join("\n").toLowerCase());
  const wanted = (span) => (!byId("problems").checked || trouble(span)) && (!words || text(span).includes(words));
  const crossings = trace.spans.filter(isCrossing).sort((a, b) => a.start - b.start);
  const work = trace.spans.filter((span) => span.kind !== "reply");
  sequence.show(crossings.filter(wanted), crossings.length);
  timeline.show(work.filter(wanted), work.length);
  if (![sequence, timeline].some((list) => list.spans.includes(selected))) {
    select(sequence.spans[0] ?? timeline.spans[0]);
  }
}

function open(index) {
  trace = traces[index];
  trace.seconds = most(trace.spans, (span) => span.start + span.seconds) || 1e-9;
  const actors = new Set(trace.spans.filter(isCrossing).flatMap((span) => [sender(span), receiver(span)]));
  lanes = new Map([...actors].map((actor, lane) => [actor, lane]));
  calls = trace.spans.filter((span) => span.kind === "model").sort((a, b) => a.start - b.start);

  sequence.head.replaceChildren(...[...actors].map((actor) => el("div", { title: actor }, dot(actor), elided(actor))));
  sequence.box.style.setProperty("--lanes", lanes.size);
  for (const part of [sequence.head, sequence.body]) part.style.minWidth = `${lanes.size * LANE_PX}px`;
  const ticks = [0, 1, 2, 3].map((quarter) => el("div", {}, duration((trace.seconds * quarter) / 4)));
  timeline.head.replaceChildren(el("div"), ...ticks);
  byId("overview").hidden = !calls.length;
  showSummary();
  showCosts();
  showContext();
  filter();
}

const sequence = new List("sequence", 32, arrow);
const timeline = new List("timeline", 22, bar);

document.title = `${title} · Weir trace`;
byId("title").append(el("span", {}, title));
byId("trace").hidden = traces.length < 2;
traces.forEach(({ id, spans }, index) => {
  const marked = spans.some(trouble) ? " (errors or cuts)" : "";
  byId("trace").append(el("option", {}, `${index + 1}. ${spans[0].name}, ${String(spans[0].facts["weir.payload"] ?? id).slice(0, 60)}${marked}`));
});
byId("trace").addEventListener("change", (event) => open(event.target.selectedIndex));
byId("search").addEventListener("input", filter);
byId("problems").addEventListener("change", filter);
byId("context").addEventListener("keydown", (event) => step(event, calls));
byId("context").addEventListener("click", (event) => {
  const box = event.currentTarget.getBoundingClientRect();
  select(calls[Math.floor(((event.clientX - box.left) / box.width) * Math.max(calls.length, 12))]);
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== byId("search")) {
    event.preventDefault();
    byId("search").focus();
  }
});
addEventListener("resize", () => [sequence, timeline].forEach((list) => list.paint()));
open(0);
