// What a span says, in the words and colours that all the views use.

const isCrossing = (span) => span.kind === "request" || span.kind === "reply";
const isOpen = (span) => Boolean(span.facts["weir.running"] || span.facts["weir.parked"]);
const sender = (span) => String(span.facts["weir.sender"]);
const receiver = (span) => String(span.facts["messaging.destination.name"]);
const size = (span) => span.facts["messaging.message.body.size"];
const actorOf = (span) => span.facts["gen_ai.agent.name"] ?? span.facts["messaging.destination.name"];
const context = (span) => Number(span.facts["weir.context_chars"] ?? 0);
const inOrder = (spans) => spans.toSorted((a, b) => a.at - b.at);
const problemsOf = (turn) => turn.spans.filter((span) => span.trouble && !span.echoed).length;

function bytesOfCap(span) {
  const cap = span.facts["weir.cap"];
  return size(span) != null && `${number(size(span))}${cap == null ? "" : ` / ${number(cap)}`} B`;
}

function heading(span) {
  if (!isCrossing(span)) return [actorOf(span), span.name].filter(Boolean).join(": ");
  return [`${sender(span)} → ${receiver(span)}`, span.facts["weir.type"]].filter(Boolean).join(": ");
}

function flag(span) {
  const [word, tone] = span.trouble ?? [];
  return word && el("span", { class: `tv-verdict tv-${tone}` }, word);
}

/** How the span came about, as pairs of a few words and their tone. */
function marksOf(span, turn) {
  const fact = (key) => span.facts[key];
  const waited = turn.untimed ? "waited" : `waited ${duration(span.waited ?? 0)}`;
  return [
    [fact("weir.parked") && (span.waiting ? "waiting for a person" : "waiting"), "clipped"],
    [fact("weir.running") && !fact("weir.parked") && "running", "passed"],
    [span.waited && !fact("weir.parked") && waited, "clipped"],
    [fact("weir.answered_by") && `answered by ${fact("weir.answered_by")}`, "spilled"],
    [(fact("weir.repeat_of") || fact("weir.result_of")) && "result of an earlier call", "spilled"],
    [fact("weir.inherited") && "inherited", "faint"],
    [fact("weir.replayed") && !fact("weir.inherited") && "replayed", "faint"],
  ].filter(([words]) => words);
}

const marks = (span, turn) =>
  marksOf(span, turn).map(([words, tone]) => el("span", { class: `tv-mark tv-${tone}` }, words));

/** All that a row shows, for a screen reader. */
function spoken(span, turn) {
  const said = marksOf(span, turn).map(([words]) => words);
  const influenced = (span.carries ?? span.read) && "after untrusted text";
  return [heading(span), span.trouble?.[0], ...said, influenced].filter(Boolean).join(", ");
}

// None is red, which means a failure.
const COLOURS = [
  "#3b7dd8",
  "#e0802b",
  "#3a9d5d",
  "#a262c9",
  "#1fa5b5",
  "#d870ad",
  "#b3a11c",
  "#96694a",
  "#6258d6",
  "#84b83c",
];
const NO_COLOUR = "#7c8794";
const SEED = 6168; // with which the roles of the shop get the most distinct colours

/** A role's name picks its colour, so two views agree unless other roles took that colour first. */
class Palette {
  #colours = new Map([["user", NO_COLOUR]]);
  #taken = new Set();

  learn(turns) {
    for (const span of turns.flatMap((turn) => turn.spans)) this.colour(actorOf(span));
  }

  colour(actor) {
    if (actor == null) return NO_COLOUR;
    if (!this.#colours.has(actor)) {
      if (this.#taken.size === COLOURS.length) this.#taken.clear();
      let index = [...String(actor)].reduce((hash, char) => (hash * 33 + char.codePointAt(0)) % 65521, SEED);
      while (this.#taken.has(index % COLOURS.length)) index++;
      this.#taken.add(index % COLOURS.length);
      this.#colours.set(actor, COLOURS[index % COLOURS.length]);
    }
    return this.#colours.get(actor);
  }

  dot(actor) {
    return el("span", { class: "tv-dot", style: { background: this.colour(actor) } });
  }
}
