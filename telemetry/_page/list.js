// A list that keeps only its visible rows in the document, so a long run costs no more to draw.

const MOVES = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity };

/** The span to which a key moves the selection, or `undefined` for any other key. */
function stepTo(event, spans, selectedId, moves = MOVES) {
  if (!Object.hasOwn(moves, event.key) || event.altKey || event.metaKey) return undefined;
  event.preventDefault();
  const index = spans.findIndex((span) => span.id === selectedId) + moves[event.key];
  return spans[Math.min(Math.max(index, 0), spans.length - 1)];
}

/** A subclass gives `draw(span)`, and fills `head`. */
class List {
  spans = [];
  #prefix = `tv-${Math.random().toString(36).slice(2)}`;
  #selectedId;
  #query = "";

  constructor({ title, label, name, rowPx, pick }) {
    this.rowPx = rowPx;
    this.head = el("div", { class: "tv-head", "aria-hidden": true });
    this.body = el("div", { class: "tv-body" });
    this.none = el("p", { class: "tv-none" });
    this.count = el("small", { class: `tv-${name}-count` });
    this.box = el(
      "div",
      { class: `tv-list tv-${name}`, tabindex: 0, role: "listbox", "aria-label": label },
      this.head,
      this.body,
    );
    this.node = part(title, this.count, this.box, this.none);
    this.box.addEventListener("scroll", () => this.paint());
    this.box.addEventListener("keydown", (event) => pick(stepTo(event, this.spans, this.#selectedId)));
    this.body.addEventListener("click", (event) => {
      const row = event.target.closest(".tv-row");
      if (row) pick(this.spans[row.getAttribute("aria-posinset") - 1]);
    });
  }

  /** `all` are the spans that belong in this list, and `passing` those that the filter lets by. */
  list(all, passing, query) {
    this.spans = all.filter((span) => passing.has(span));
    this.#query = query;
    this.body.style.height = `${this.spans.length * this.rowPx}px`;
    write(
      this.count,
      this.spans.length < all.length && `${number(this.spans.length)} of `,
      number(all.length),
    );
    write(this.none, all.length ? "Nothing here matches." : "There is nothing of this kind in this turn.");
    this.none.hidden = this.spans.length > 0;
    this.box.hidden = !this.spans.length;
  }

  select(id) {
    this.#selectedId = id;
    this.paint();
  }

  /** Scroll to the selected row. */
  reveal() {
    const index = this.spans.findIndex((span) => span.id === this.#selectedId);
    if (index < 0) return;
    const top = index * this.rowPx;
    const least = top + this.rowPx + this.head.offsetHeight - this.box.clientHeight;
    this.box.scrollTop = Math.min(Math.max(this.box.scrollTop, least), top);
    this.paint();
    const row = this.body.querySelector('[aria-selected="true"]');
    const label = row?.querySelector(".tv-label");
    if (label) {
      const middle = label.offsetLeft + label.offsetWidth / 2 - this.box.scrollLeft;
      if (middle < 80 || middle > this.box.clientWidth - 80)
        this.box.scrollLeft += middle - this.box.clientWidth / 2;
    }
    if (document.activeElement === this.box) row?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }

  paint() {
    const first = Math.max(Math.floor(this.box.scrollTop / this.rowPx) - 5, 0);
    const visible = this.spans.slice(first, first + Math.ceil(innerHeight / this.rowPx) + 10);
    const rows = visible.map((span, offset) => this.#row(span, first + offset));
    const active = rows.find((row) => row.getAttribute("aria-selected") === "true");
    if (active) this.box.setAttribute("aria-activedescendant", active.id);
    else this.box.removeAttribute("aria-activedescendant");
    patch(this.body, rows);
  }

  #row(span, index) {
    const attributes = {
      id: `${this.#prefix}-${index}`,
      class: "tv-row",
      role: "option",
      "aria-label": spoken(span, this.turn),
      "aria-selected": span.id === this.#selectedId,
      "aria-posinset": index + 1,
      "aria-setsize": this.spans.length,
      style: { top: `${index * this.rowPx}px`, height: `${this.rowPx}px` },
    };
    const row = el("div", attributes, this.draw(span));
    highlight(row, this.#query);
    return row;
  }
}
