// The views of a trace, put together. Turns and spans are known by their ids, which stay the same
// while a run grows, so fresh data leaves a person where they were.

const MAX_TURN_BUTTONS = 12;

/**
 * Fills `container`, which needs a definite height. All the options are optional:
 * - `content(span, turn)` resolves to the attributes of a model or tool call that has no content.
 * - `actions(span, turn)` returns nodes for the top of the details.
 * - `opened(turn)` is called when a person opens another turn.
 */
class TraceView {
  #turns = [];
  #turn;
  #awaitedTurn;
  #selectedId;
  #passing = new Map();
  #filter = new Filter();
  #palette = new Palette();
  #opened;
  #fetcher;
  #details;
  #frame;
  #root;
  #resizes;

  #picker = el("select", { class: "tv-picker", "aria-label": "Turn", autocomplete: "off" });
  #search = el("input", {
    class: "tv-search",
    type: "search",
    placeholder: "Find in all turns ( / )",
    "aria-label": "Find",
    autocomplete: "off",
  });
  #problems = el("input", { type: "checkbox", autocomplete: "off" });
  #summary = el("div", { class: "tv-summary" });
  #found = el("div", { class: "tv-found", role: "status" });
  #nothing = el(
    "div",
    { class: "tv-nothing" },
    el("b", {}, "Nothing has run yet"),
    "A turn's messages, timeline and cost appear here.",
  );
  #overview = new Overview(this.#palette, (span) => this.#pick(span));
  #lists = [Sequence, Timeline].map((Kind) => new Kind(this.#palette, (span) => this.#pick(span)));
  #widen = button("Expand", () => this.#setWide(!this.#frame.classList.contains("tv-wide")));

  constructor(container, { content, actions, opened } = {}) {
    this.#opened = opened;
    this.#fetcher = new Fetcher(content, () => this.#draw());
    const close = button("Close", () => this.#closeDetails(), { class: "tv-small tv-close" });
    this.#details = new Details({
      actions,
      retry: () => this.#fetcher.retry(),
      buttons: [this.#widen, close],
    });
    const tools = el(
      "div",
      { class: "tv-tools" },
      this.#picker,
      this.#search,
      el("label", {}, this.#problems, "Only errors and cuts"),
    );
    const top = el("div", { class: "tv-top" }, tools, this.#summary, this.#found);
    const main = el(
      "div",
      { class: "tv-main" },
      this.#overview.node,
      this.#lists.map((list) => list.node),
    );
    this.#frame = el(
      "div",
      { class: "tv-frame" },
      el("div", { class: "tv-left" }, top, main),
      this.#details.node,
    );
    this.#root = el("div", { class: "trace-view" }, this.#frame, this.#nothing);
    container.append(this.#root);
    this.#listen();
    this.#draw();
  }

  /** The selected span, with any content that was fetched for it, or `null`. */
  get selected() {
    const span = this.#selectedSpan();
    return span ? this.#fetcher.merged(span, this.#turn) : null;
  }

  /** The open turn, or `null`. */
  get turn() {
    return this.#turn ?? null;
  }

  /** Show what `turns_of` returned. The last turn opens at first, and is followed while it is open. */
  show(turns) {
    const following = this.#turn === this.#turns.at(-1);
    const arrived = !this.#turns.some((turn) => turn.id === turns.at(-1)?.id);
    const same = turns.find((turn) => turn.id === this.#turn?.id);
    this.#turns = turns;
    this.#palette.learn(turns);
    const awaited = this.#numbered(this.#awaitedTurn);
    if (awaited) this.#awaitedTurn = undefined;
    this.#open(awaited ?? (same && !(following && arrived) ? same : turns.at(-1)));
  }

  /** Open the turn of this number, now or when it arrives. An item of `turns` is taken too. */
  openTurn(wanted) {
    const turn =
      typeof wanted === "object"
        ? this.#turns.find((each) => each.id === wanted?.id)
        : this.#numbered(wanted);
    this.#awaitedTurn = turn ? undefined : wanted;
    if (turn) this.#open(turn);
  }

  colourOf(actor) {
    return this.#palette.colour(actor);
  }

  focusSearch() {
    this.#search.focus();
    this.#search.select();
  }

  destroy() {
    this.show([]);
    this.#resizes.disconnect();
    this.#root.remove();
  }

  #listen() {
    this.#picker.addEventListener("change", () => this.#choose(this.#turns[this.#picker.selectedIndex]));
    this.#search.addEventListener("input", () => this.#refilter());
    this.#problems.addEventListener("change", () => this.#refilter());
    this.#search.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !event.isComposing) this.#nextMatch(event.shiftKey ? -1 : 1);
    });
    this.#found.addEventListener("click", (event) => {
      const id = event.target.closest("button")?.dataset.turn;
      if (id) this.#choose(this.#turns.find((turn) => turn.id === id));
    });
    this.#root.addEventListener("keydown", (event) => {
      if (event.target.matches('textarea, input:not([type="checkbox"])')) return;
      if (event.key === "Escape" && this.#details.node.contains(event.target)) this.#closeDetails();
      if (event.key === "/" && !event.ctrlKey && !event.metaKey) {
        event.preventDefault();
        this.focusSearch();
      }
    });
    this.#resizes = new ResizeObserver(() => this.#turn && this.#lists.forEach((list) => list.paint()));
    this.#resizes.observe(this.#root);
  }

  #numbered(wanted) {
    const turns = this.#turns.filter((turn) => wanted != null && turn.turn === Number(wanted));
    return turns.find((turn) => turn.session === this.#turn?.session) ?? turns[0];
  }

  #selectedSpan() {
    return this.#turn?.spans.find((span) => span.id === this.#selectedId);
  }

  #choose(turn) {
    if (turn === this.#turn) return;
    this.#awaitedTurn = undefined;
    this.#open(turn);
    this.#opened?.(turn);
  }

  #open(turn) {
    const moved = turn?.id !== this.#turn?.id;
    this.#turn = turn;
    if (moved) this.#selectedId = undefined;
    this.#draw({ fromTop: moved });
  }

  #refilter() {
    this.#filter.set(this.#search.value, this.#problems.checked);
    this.#draw({ fromTop: true });
  }

  #draw({ fromTop = false } = {}) {
    const [turn, turns] = [this.#turn, this.#turns];
    this.#frame.hidden = !turn;
    this.#nothing.hidden = Boolean(turn);
    if (!turn) return this.#showSelection();
    const passing = (each) =>
      each.spans.filter((span) => this.#filter.passes(this.#fetcher.merged(span, each), each));
    this.#passing = new Map(
      (this.#filter.active ? turns : [turn]).map((each) => [each, inOrder(passing(each))]),
    );
    const shown = this.#passing.get(turn);

    patch(
      this.#picker,
      turns.map((each) => el("option", {}, describe(each, turns))),
    );
    // The index is set only if it differs, since that moves the highlight in an open picker.
    if (this.#picker.selectedIndex !== turns.indexOf(turn)) this.#picker.selectedIndex = turns.indexOf(turn);
    patch(this.#summary, summaryOf(turn, turns));
    this.#showMatches();
    this.#overview.show(turn, turns);
    for (const list of this.#lists) {
      list.show(turn, new Set(shown), this.#filter.query);
      if (fromTop) list.box.scrollTop = 0;
    }
    const selected = this.#selectedSpan();
    if (!selected || (fromTop && !shown.includes(selected))) this.#selectedId = this.#firstOf(shown)?.id;
    this.#showSelection();
    if (fromTop) for (const list of this.#lists) list.reveal();
  }

  /** Among errors, a reply that says what went wrong tells more than the request that it answers. */
  #firstOf(spans) {
    return (this.#filter.onlyProblems && spans.find((span) => !span.echoed)) || spans[0];
  }

  #showMatches() {
    this.#found.hidden = !this.#filter.active;
    if (this.#found.hidden) return;
    const having = [...this.#passing].filter(([, spans]) => spans.length);
    const total = sum(having, ([, spans]) => spans.length);
    const words = total ? `Found in ${plural(total, "span")}` : "Nothing was found";
    if (this.#turns.length < 2) return write(this.#found, words);
    const links = having.slice(0, MAX_TURN_BUTTONS).map(([turn, spans]) => {
      const attributes = {
        type: "button",
        class: "tv-small",
        "data-turn": turn.id,
        "aria-pressed": turn === this.#turn,
      };
      return el("button", attributes, `${nameOf(turn, this.#turns)} (${number(spans.length)})`);
    });
    const more =
      having.length > links.length &&
      el("small", {}, `and ${plural(having.length - links.length, "more turn")}`);
    write(this.#found, el("span", {}, words, total ? ":" : " in any turn"), links, more);
  }

  #nextMatch(direction) {
    const matches = [...this.#passing].flatMap(([turn, spans]) => spans.map((span) => ({ turn, span })));
    if (!this.#filter.active || !matches.length) return;
    const index = matches.findIndex(({ turn, span }) => turn === this.#turn && span.id === this.#selectedId);
    const { turn, span } = matches.at(
      (index < 0 ? Math.min(direction, 0) : index + direction) % matches.length,
    );
    this.#choose(turn);
    this.#pick(span);
  }

  #pick(span) {
    if (!span) return;
    this.#selectedId = span.id;
    this.#frame.classList.add("tv-picked");
    this.#showSelection();
    for (const list of this.#lists) list.reveal();
  }

  #showSelection() {
    const [span, turn] = [this.#selectedSpan(), this.#turn];
    this.#fetcher.want(span, turn);
    if (span)
      this.#details.show(this.selected, turn, this.#fetcher.answerFor(span, turn), this.#filter.query);
    else this.#details.showNothing("Nothing in this turn matches the search or the filter.");
    if (turn) for (const each of [this.#overview, ...this.#lists]) each.select(this.#selectedId);
  }

  #setWide(wide) {
    this.#frame.classList.toggle("tv-wide", wide);
    this.#widen.textContent = wide ? "Shrink" : "Expand";
  }

  #closeDetails() {
    this.#setWide(false);
    this.#frame.classList.remove("tv-picked");
    const shown = this.#lists.filter((list) => list.spans.length);
    const holder = shown.find((list) => list.spans.some((span) => span.id === this.#selectedId));
    (holder?.box ?? this.#search).focus({ preventScroll: true });
  }
}
