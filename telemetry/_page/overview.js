// What is said about whole turns: their names, the summary, the costs and the context chart.

const LEAST_COLUMNS = 12;
const COUNTS = ["calls", "input_tokens", "cached_tokens", "cache_write_tokens", "output_tokens"];

const verdict = (words, tone) => el("span", { class: `tv-verdict tv-${tone}` }, words);

/** A line that breaks between its parts rather than within one. */
function sentence(...parts) {
  const said = parts.filter(Boolean);
  return el(
    "p",
    {},
    said.flatMap((each, index) => [el("span", {}, each, index < said.length - 1 && " ·"), " "]),
  );
}

function nameOf(turn, turns) {
  if (turn.turn == null) return "Other spans";
  const several = turns.some((other) => other.session != null && other.session !== turn.session);
  return `Turn ${turn.turn}${several ? ` of ${elided(turn.session)}` : ""}`;
}

function stateOf(turn) {
  if (turn.status === "waiting") return ["waiting for a person", "clipped"];
  if (turn.status === "running") return ["running", "passed"];
  return turn.failure ? [turn.failure, "refused"] : null;
}

/** The picker's line. The state comes before the request, which a narrow picker cuts short. */
function describe(turn, turns) {
  const first = turn.spans.find((span) => span.kind === "request") ?? turn.spans[0];
  let request = first.facts["weir.payload"] ?? first.name;
  try {
    const { text } = JSON.parse(request);
    if (typeof text === "string") request = text;
  } catch {
    // It is a name, or a payload that a limit has cut, and is shown as it is.
  }
  const state = stateOf(turn)?.[0] ?? (problemsOf(turn) && "errors or cuts");
  return `${nameOf(turn, turns)}${state ? ` (${state})` : ""}: ${String(request).slice(0, 80)}`;
}

function spent(costs) {
  const calls =
    costs.length &&
    plural(
      sum(costs, (cost) => cost.calls),
      "model call",
    );
  if (!calls || costs.some((cost) => cost.dollars == null)) return calls;
  const least = costs.some((cost) => cost.unreported) ? "at least " : "";
  return `${calls}, ${least}${dollars(sum(costs, (cost) => cost.dollars))}`;
}

function summaryOf(turn, turns) {
  const [here, everywhere] = [problemsOf(turn), sum(turns, problemsOf)];
  const [state, waited] = [stateOf(turn), sum(turn.folds, (fold) => (fold.certain ? fold.seconds : 0))];
  const replayed = turn.spans.filter(
    (span) => span.facts["weir.replayed"] && !span.facts["weir.inherited"],
  ).length;
  const clean = everywhere ? "no errors in this turn" : state ? "no errors so far" : "no errors or cuts";
  const own = sentence(
    el("b", {}, nameOf(turn, turns)),
    state && verdict(...state),
    !turn.untimed &&
      duration(Math.max(turn.seconds - waited, 0)) + (waited ? `, and ${duration(waited)} of waiting` : ""),
    plural(turn.spans.filter(isCrossing).length, "message"),
    spent(turn.costs),
    replayed && `${plural(replayed, "step")} replayed from the journal`,
    turn.costs.some((cost) => cost.simulated) && "simulated model, not an LLM",
    here ? verdict(`errors and cuts: ${number(here)}`, "refused") : verdict(clean, "passed"),
  );
  if (turns.length < 2) return [own];
  const [failed, waiting] = ["failed", "waiting"].map(
    (status) => turns.filter((each) => each.status === status).length,
  );
  const all = sentence(
    el("b", {}, `All ${plural(turns.filter((each) => each.turn != null).length || turns.length, "turn")}`),
    spent(turns.flatMap((each) => each.costs)),
    failed && verdict(`${number(failed)} failed or gave up`, "refused"),
    waiting && verdict(`${number(waiting)} waiting`, "clipped"),
    everywhere && verdict(`errors and cuts: ${number(everywhere)}`, "refused"),
  );
  return [own, all];
}

/** One row for each actor and model. A share is of the dollars if all are known, else of the tokens. */
function addUp(costs) {
  const rows = new Map();
  for (const cost of costs) {
    const key = JSON.stringify([cost.actor, cost.model]);
    const row = rows.get(key);
    if (!row) rows.set(key, { ...cost });
    else {
      for (const count of [...COUNTS, "unreported"]) row[count] += cost[count];
      row.dollars = row.dollars == null || cost.dollars == null ? null : row.dollars + cost.dollars;
    }
  }
  const priced = costs.every((cost) => cost.dollars != null) && costs.some((cost) => cost.dollars);
  const weight = (row) => (priced ? row.dollars : row.input_tokens + row.output_tokens);
  const whole = sum(costs, weight) || 1;
  const shares = [...rows.values()].map((row) => ({ ...row, share: weight(row) / whole }));
  return { priced, rows: shares.sort((a, b) => b.share - a.share) };
}

class Overview {
  #palette;
  #turn;
  #turns = [];
  #calls = [];
  #selectedId;
  #ofAllTurns = false;
  #costs = el("table", { class: "tv-costs" });
  #peak = el("small");
  #chart = shape("svg", {
    class: "tv-context",
    tabindex: 0,
    role: "slider",
    "aria-label": "Model call",
    "aria-valuemin": 1,
    preserveAspectRatio: "none",
  });
  #figure = el("div", { class: "tv-chart" }, this.#peak, this.#chart);
  #scopes = ["This turn", "All turns"].map((label, index) =>
    button(label, () => {
      this.#ofAllTurns = index === 1;
      this.#showCosts();
    }),
  );
  #scope = el("div", { class: "tv-scope", role: "group", "aria-label": "Cost of" }, this.#scopes);

  constructor(palette, pick) {
    this.#palette = palette;
    const spending = el(
      "div",
      { class: "tv-spending" },
      this.#scope,
      el("div", { class: "tv-scroll" }, this.#costs),
    );
    this.node = part("Cost and context", null, el("div", { class: "tv-overview" }, spending, this.#figure));
    const moves = { ...MOVES, ArrowRight: 1, ArrowLeft: -1 };
    this.#chart.addEventListener("keydown", (event) =>
      pick(stepTo(event, this.#calls, this.#selectedId, moves)),
    );
    this.#chart.addEventListener("click", (event) => {
      const { left, width } = this.#chart.getBoundingClientRect();
      pick(
        this.#calls[
          Math.floor(((event.clientX - left) / width) * Math.max(this.#calls.length, LEAST_COLUMNS))
        ],
      );
    });
  }

  show(turn, turns) {
    [this.#turn, this.#turns] = [turn, turns];
    this.#calls = inOrder(turn.spans.filter((span) => span.kind === "model"));
    this.#figure.hidden = !this.#calls.some(context);
    this.node.hidden = this.#figure.hidden && !turns.some((each) => each.costs.length);
    this.#scope.hidden = turns.length < 2;
    this.#showCosts();
  }

  #showCosts() {
    this.#scopes.forEach((node, index) =>
      node.setAttribute("aria-pressed", this.#ofAllTurns === (index === 1)),
    );
    const { priced, rows } = addUp(
      this.#ofAllTurns ? this.#turns.flatMap((turn) => turn.costs) : this.#turn.costs,
    );
    const cached = rows.some((cost) => cost.cached_tokens || cost.cache_write_tokens);
    const columns = [
      ["role", (cost) => [this.#palette.dot(cost.actor), cost.actor]],
      ["model", (cost) => cost.model],
      ["calls", (cost) => number(cost.calls)],
      ["dollars", (cost) => (cost.unreported && cost.dollars != null ? "≥ " : "") + dollars(cost.dollars)],
      [priced ? "share" : "of tokens", (cost) => `${Math.round(cost.share * 100)}%`],
      ["input", (cost) => number(cost.input_tokens)],
      cached && ["cache read", (cost) => number(cost.cached_tokens)],
      cached && ["cache write", (cost) => number(cost.cache_write_tokens)],
      ["output", (cost) => number(cost.output_tokens)],
    ].filter(Boolean);
    const head = el(
      "tr",
      {},
      columns.map(([name]) => el("th", { scope: "col" }, name)),
    );
    const body = rows.map((cost) =>
      el(
        "tr",
        { title: cost.model },
        columns.map(([, cell]) => el("td", {}, cell(cost))),
      ),
    );
    patch(
      this.#costs,
      rows.length
        ? [head, ...body]
        : [el("tr", {}, el("td", {}, el("small", {}, "No model was called in this turn.")))],
    );
  }

  select(id) {
    this.#selectedId = id;
    const calls = this.#calls;
    const [peak, index] = [most(calls, context) || 1, calls.findIndex((call) => call.id === id)];
    const gap = calls.length < 150 ? 0.12 : 0;
    const paths = new Map();
    calls.forEach((call, x) => {
      const fill = this.#palette.colour(actorOf(call));
      const height = Math.max((100 * context(call)) / peak, 2);
      paths.set(fill, `${paths.get(fill) ?? ""}M${x + gap} 100v${-height}h${1 - 2 * gap}V100z`);
    });
    const state = {
      viewBox: `0 0 ${Math.max(calls.length, LEAST_COLUMNS)} 100`,
      "aria-valuemax": calls.length,
      "aria-valuenow": Math.max(index, 0) + 1,
      "aria-valuetext": index < 0 ? "none" : `${heading(calls[index])}, ${context(calls[index])} characters`,
    };
    for (const [name, value] of Object.entries(state)) this.#chart.setAttribute(name, value);
    const chosen = shape("rect", { x: index < 0 ? -2 : index, width: 1, height: 100 });
    patch(this.#chart, [chosen, ...[...paths].map(([fill, d]) => shape("path", { fill, d }))]);
    write(this.#peak, `Context of each model call, up to ${number(peak)} characters`);
  }
}
