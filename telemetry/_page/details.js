// The pane that shows the selected span, and the fetching of content that its trace lacks.

const MAX_SHOWN_CHARS = 200_000;
const FETCH_DELAY_MS = 150;
const MAX_FETCHED = 100;

const note = (tone, ...children) => el("p", { class: `tv-note tv-${tone}` }, ...children);

/** Asks the page for a span's content once the selection has rested on it, and keeps the answers. */
class Fetcher {
  #answers = new Map();
  #merged = new WeakMap();
  #wanted;
  #timer;

  constructor(content, changed) {
    Object.assign(this, { content, changed });
  }

  // A call that has ended has more to show than it had while it ran.
  #key = (span, turn) => JSON.stringify([turn.id, span.id, isOpen(span)]);

  /** `{ facts }`, `{ error }`, `{}` while it loads, or `undefined` if there is nothing to fetch. */
  answerFor(span, turn) {
    return this.content && lacksContent(span) ? (this.#answers.get(this.#key(span, turn)) ?? {}) : undefined;
  }

  merged(span, turn) {
    const facts = this.#answers.size && this.answerFor(span, turn)?.facts;
    if (!facts) return span;
    if (!this.#merged.has(span)) this.#merged.set(span, { ...span, facts: { ...span.facts, ...facts } });
    return this.#merged.get(span);
  }

  want(span, turn) {
    const key = span && this.answerFor(span, turn) && this.#key(span, turn);
    if (key === this.#wanted) return;
    this.stop();
    this.#wanted = key;
    if (key && !this.#answers.has(key))
      this.#timer = setTimeout(() => this.#fetch(key, span, turn), FETCH_DELAY_MS);
  }

  retry() {
    this.stop();
    this.changed();
  }

  /** A failure is forgotten once the selection leaves it, so that coming back tries again. */
  stop() {
    clearTimeout(this.#timer);
    if (this.#answers.get(this.#wanted)?.error) this.#answers.delete(this.#wanted);
    this.#wanted = undefined;
  }

  async #fetch(key, span, turn) {
    if (this.#answers.size >= MAX_FETCHED) this.#answers.delete(this.#answers.keys().next().value);
    this.#answers.set(key, {});
    try {
      this.#answers.set(key, { facts: (await this.content(span, turn)) ?? {} });
    } catch (error) {
      if (key === this.#wanted)
        this.#answers.set(key, { error: String(error?.message ?? error) || "No reason was given." });
      else this.#answers.delete(key);
    }
    this.changed();
  }
}

class Details {
  #title = el("h2");
  #pane = el("div", { class: "tv-detail", tabindex: 0, role: "region", "aria-label": "Details" });
  #place;
  #signature;
  #query = "";

  constructor({ actions, retry, buttons }) {
    Object.assign(this, { actions, retry });
    this.node = el(
      "div",
      { class: "tv-details" },
      el("div", { class: "tv-title" }, this.#title, buttons),
      this.#pane,
    );
  }

  showNothing(reason) {
    this.#place = this.#signature = undefined;
    write(this.#title, "Nothing is selected");
    write(this.#pane, el("p", {}, el("small", {}, reason)));
  }

  /** It is drawn again only if it would read differently, so that selected text stays selected. */
  show(span, turn, answer, query) {
    const toolNames = span.kind === "model" ? toolNamesOf(span, turn) : undefined;
    const facts = isOpen(span) ? { ...span.facts, "weir.waited_s": null } : span.facts;
    const place = JSON.stringify([turn.id, span.id]);
    const state = [answer && Object.keys(answer), answer?.error];
    const signature = JSON.stringify([
      place,
      span.name,
      span.error,
      facts,
      notesOf(span),
      figuresOf(span, turn),
      toolNames,
      state,
    ]);
    const [moved, changed, sought] = [
      place !== this.#place,
      signature !== this.#signature,
      query !== this.#query,
    ];
    [this.#place, this.#signature, this.#query] = [place, signature, query];
    if (changed) this.#draw(span, turn, answer, toolNames, moved);
    if (changed || sought) this.#highlight(moved || sought);
  }

  #draw(span, turn, answer, toolNames, moved) {
    const pane = this.#pane;
    const folds = () => [...pane.querySelectorAll("details")];
    const controls = () => [...pane.querySelectorAll("button, summary, a")];
    const wasOpen = new Map(folds().map((fold) => [fold.dataset.key, fold.open]));
    const [top, focused] = [pane.scrollTop, controls().find((control) => control === document.activeElement)];
    const actions = this.actions?.(span, turn)?.filter(Boolean) ?? [];
    const [response, prompt] = [responseBlocks(span), promptBlocks(span, toolNames)];
    const children = [
      actions.length && el("div", { class: "tv-actions" }, actions),
      ...notesOf(span).map(([words, tone]) => note(tone, words)),
      table(figuresOf(span, turn)),
      ...(span.kind === "model" ? [] : origin(span)),
      ...drawBlocks(plainBlocks(span), "plain"),
      response.length && el("div", { class: "tv-caption" }, el("h3", {}, "Response")),
      ...drawBlocks(response, "response"),
      prompt.length && this.#promptCaption(prompt),
      ...(span.kind === "model" ? origin(span) : []),
      ...drawBlocks(prompt, "prompt"),
      this.#absence(span, answer),
      el(
        "details",
        { class: "tv-attributes", "data-key": "attributes" },
        el("summary", {}, "All attributes"),
        table(attributesOf(span)),
      ),
    ];
    write(this.#title, heading(span));
    pane.replaceChildren(...children.filter(Boolean));
    if (!moved) for (const fold of folds()) fold.open = wasOpen.get(fold.dataset.key) ?? fold.open;
    pane.scrollTop = moved ? 0 : top;
    if (focused)
      (controls().find((control) => control.isEqualNode(focused)) ?? pane).focus({ preventScroll: true });
  }

  #promptCaption(prompt) {
    const foldAll = (open) => () => {
      for (const fold of this.#pane.querySelectorAll('[data-key^="prompt"]')) fold.open = open;
    };
    const buttons = [button("Unfold all", foldAll(true)), button("Fold all", foldAll(false))];
    return el(
      "div",
      { class: "tv-caption" },
      el("h3", {}, "Prompt"),
      buttons,
      copyButton("Copy", "Copy the whole prompt", () => textOfBlocks(prompt)),
    );
  }

  #absence(span, answer) {
    if (!lacksContent(span)) return null;
    if (answer?.error)
      return note(
        "refused",
        `Its content could not be loaded: ${answer.error}`,
        button("Try again", this.retry),
      );
    if (answer && !answer.facts)
      return el("p", { class: "tv-note tv-faint", role: "status" }, "Loading its content…");
    if (Object.keys(span.facts).some((key) => CONTENT.has(key))) return null;
    if (answer) return el("p", {}, el("small", {}, "Its content is not available."));
    return el("p", {}, el("small", {}, whyUnrecorded(span)));
  }

  #highlight(reveal) {
    const made = [this.#title, this.#pane].flatMap((root) => {
      removeHighlights(root);
      return highlight(root, this.#query);
    });
    if (!reveal) return;
    // The attributes repeat much of the rest, so they unfold only for a match that is nowhere else.
    const elsewhere = made.filter((mark) => !mark.closest(".tv-attributes"));
    const wanted = elsewhere.length ? elsewhere : made;
    for (const mark of wanted) mark.closest("details")?.setAttribute("open", "");
    if (!this.#pane.contains(wanted[0] ?? null)) return;
    const below = wanted[0].getBoundingClientRect().top - this.#pane.getBoundingClientRect().top;
    if (below < 0 || below > this.#pane.clientHeight - 40)
      this.#pane.scrollTop += below - this.#pane.clientHeight / 3;
  }
}

/** Why a call has no content. A tool that ran always has a digest of its arguments. */
function whyUnrecorded({ kind, error, facts }) {
  if (facts["weir.parked"]) return "A trace has the content of a call only once the call has ended.";
  if (kind === "tool" && error != null && !facts["weir.arguments_digest"]) {
    return "The tool did not run, so the trace has no arguments or result.";
  }
  return "To see its content, run with --record prompts.";
}

function origin({ facts }) {
  return [
    facts["weir.changed"] && note("clipped", el("b", {}, "Warning: "), facts["weir.changed"]),
    facts["weir.rebuilt"] &&
      note("faint", "This content was not recorded. It was rebuilt by replaying the session."),
  ];
}

function drawBlocks(blocks, group) {
  return blocks.map((block, index) => {
    const preview = block.preview ?? textOfBlock(block).slice(0, 200);
    const pieces = block.pieces.flatMap(({ label, text, prose }) => [
      label && el("h4", {}, label),
      text && el("pre", prose ? { class: "tv-prose" } : {}, text.slice(0, MAX_SHOWN_CHARS)),
      text.length > MAX_SHOWN_CHARS &&
        el("p", {}, el("small", {}, "This is only its start. Copy gives the whole text.")),
    ]);
    const fold = el(
      "details",
      { "data-key": `${group} ${index}` },
      el("summary", {}, block.title, el("small", {}, preview)),
      pieces,
    );
    fold.open = !block.folded;
    const copy = copyButton("Copy", `Copy: ${block.title}`, () => textOfBlock(block));
    return el("div", { class: "tv-block", ...(block.role && { "data-role": block.role }) }, fold, copy);
  });
}
