// Finding text, and highlighting it. Case and all white space are ignored, because the pane indents
// JSON and a search box drops the line breaks of what is pasted into it.

const MAX_HIGHLIGHTS = 300;

const squeezed = (text) => text.replace(UNSAFE, escape).replace(/\s+/g, "").toLowerCase();

/** A span's text for searching: first as the details show it, and then as it was recorded. */
function searchable(span, turn) {
  const blocks = [...plainBlocks(span), ...responseBlocks(span), ...promptBlocks(span)];
  const payload = String(span.facts["weir.payload"] ?? "");
  const shown = [
    heading(span),
    ...notesOf(span).map(([words]) => words),
    ...figuresOf(span, turn).flat(),
    ...blocks.flatMap((block) => [block.title, textOfBlock(block)]),
  ];
  const others = [
    span.name,
    spoken(span, turn),
    payload.replace(/\\(.)/g, (_, char) => ("nrt".includes(char) ? " " : char)),
  ];
  // No query has a line break left, so none can match across two of these.
  return [shown.join(""), ...others, ...Object.values(span.facts).map(String)].map(squeezed).join("\n");
}

class Filter {
  query = "";
  onlyProblems = false;
  #texts = new Map();

  set(query, onlyProblems) {
    Object.assign(this, { query: squeezed(query), onlyProblems });
    if (!this.query) this.#texts.clear();
  }

  get active() {
    return Boolean(this.query) || this.onlyProblems;
  }

  passes(span, turn) {
    if (this.onlyProblems && !span.trouble) return false;
    if (!this.query) return true;
    // Fresh data has new objects for the same spans, and reading every prompt again would be slow.
    const key = `${turn.id} ${span.id}`;
    const stamp = [
      span.seconds,
      span.trouble,
      span.replays,
      ...Object.values(span.facts).map((fact) => String(fact).length),
    ].join();
    if (this.#texts.get(key)?.stamp !== stamp) this.#texts.set(key, { stamp, text: searchable(span, turn) });
    return this.#texts.get(key).text.includes(this.query);
  }
}

/** Wrap each match below `root` in a mark, also one that runs through several elements. */
function highlight(root, query) {
  if (!query) return [];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const nodes = [];
  while (walker.nextNode()) {
    if (!walker.currentNode.parentElement.closest("button, summary small, .tv-actions"))
      nodes.push(walker.currentNode);
  }
  const whole = nodes.map((node) => squeezed(node.data)).join("");
  const matches = [];
  for (
    let at = whole.indexOf(query);
    at >= 0 && matches.length < MAX_HIGHLIGHTS;
    at = whole.indexOf(query, at + query.length)
  ) {
    matches.push(at);
  }
  const made = [];
  let [position, next] = [0, 0];
  for (const node of nodes) {
    if (next === matches.length) break;
    const ranges = new Map();
    for (const { 0: char, index } of node.data.matchAll(/\S/gu)) {
      if (position >= matches[next]) ranges.set(next, [ranges.get(next)?.[0] ?? index, index + char.length]);
      position += char.toLowerCase().length;
      if (position >= matches[next] + query.length) next++;
    }
    made.push(
      ...[...ranges.values()]
        .reverse()
        .map(([start, end]) => wrap(node, start, end))
        .reverse(),
    );
  }
  return made;
}

function wrap(node, start, end) {
  const [range, mark] = [new Range(), el("mark")];
  range.setStart(node, start);
  range.setEnd(node, end);
  range.surroundContents(mark);
  return mark;
}

function removeHighlights(root) {
  for (const mark of root.querySelectorAll("mark")) mark.replaceWith(...mark.childNodes);
  root.normalize();
}
