// The sequence diagram and the timeline.

const LEAST_LANE_PX = 64;

class Sequence extends List {
  constructor(palette, pick) {
    super({ title: "Sequence", label: "Sequence of messages", name: "sequence", rowPx: 32, pick });
    this.palette = palette;
  }

  show(turn, passing, query) {
    const crossings = turn.spans.filter(isCrossing);
    const actors = [...new Set(crossings.flatMap((span) => [sender(span), receiver(span)]))];
    this.turn = turn;
    this.lanes = new Map(actors.map((actor, lane) => [actor, lane]));
    patch(
      this.head,
      actors.map((actor) => this.#lane(actor)),
    );
    this.box.style.setProperty("--lanes", actors.length);
    for (const each of [this.head, this.body]) each.style.minWidth = `${actors.length * LEAST_LANE_PX}px`;
    this.list(inOrder(crossings), passing, query);
  }

  /** A narrow lane breaks its name after the last dot, so that the part that differs is whole. */
  #lane(actor) {
    const cut = actor.lastIndexOf(".") + 1;
    const attributes = { class: "tv-lane", title: actor, style: { borderColor: this.palette.colour(actor) } };
    return el(
      "div",
      attributes,
      cut && el("span", { class: "tv-owner" }, actor.slice(0, cut)),
      el("span", {}, actor.slice(cut)),
    );
  }

  draw(span) {
    const [from, to] = [sender(span), receiver(span)].map((actor) => this.lanes.get(actor));
    const left = (Math.min(from, to) + 0.5) / this.lanes.size;
    const width = (Math.abs(to - from) || 0.3) / this.lanes.size;
    // If a reply reports the failure, only the reply is drawn as failed, and not its request.
    const tone = `tv-${(!span.echoed && span.trouble?.[1]) || "passed"}`;
    const stopped = span.facts["weir.verdict"] === "refused";
    const classes = ["tv-arrow", `tv-${span.kind}`, tone, to < from && "tv-back", stopped && "tv-stopped"];
    const arrow = el("div", {
      class: classes.filter(Boolean).join(" "),
      style: { left: percent(left), width: percent(width) },
    });

    // The label's box reaches the nearer edge, so it is centred if it fits and else grows inwards.
    const middle = left + width / 2;
    const place = { [middle < 0.5 ? "left" : "right"]: 0, width: percent(2 * Math.min(middle, 1 - middle)) };
    const cap = span.facts["weir.cap"];
    const gauge =
      cap &&
      el(
        "span",
        { class: "tv-gauge" },
        el("i", { style: { width: percent(Math.min(size(span) / cap, 1)) } }),
      );
    const ends =
      this.lanes.size > 8 &&
      Math.abs(to - from) > 3 &&
      el("small", {}, `${elided(sender(span))} → ${elided(receiver(span))}`);
    const words = [
      ends,
      el("b", {}, span.facts["weir.type"]),
      !span.echoed && flag(span),
      gauge,
      el("small", {}, bytesOfCap(span)),
    ];
    return [
      arrow,
      el(
        "div",
        { class: `tv-label ${tone}`, style: place },
        words,
        marks(span, this.turn),
        untrusted(span.carries),
      ),
    ];
  }
}

class Timeline extends List {
  constructor(palette, pick) {
    super({ title: "Timeline", label: "Timeline", name: "timeline", rowPx: 22, pick });
    this.palette = palette;
  }

  show(turn, passing, query) {
    this.turn = turn;
    this.length = most(turn.spans, (span) => span.until) || 1e-9;
    const axis = turn.untimed
      ? el("div", { class: "tv-tick" }, "Order only: no times were kept")
      : this.#ticks();
    patch(this.head, [
      el("div", { class: "tv-name" }),
      el("div", { class: "tv-track" }, axis, this.#folds()),
    ]);
    this.list(
      turn.spans.filter((span) => span.kind !== "reply"),
      passing,
      query,
    );
  }

  /** A tick gives the time that the turn had worked, which leaves out the waits that are certain. */
  #ticks() {
    return [0, 1, 2, 3].map((quarter) => {
      const at = (this.length * quarter) / 4;
      const passed = this.turn.folds.filter((fold) => fold.until <= at);
      const seconds = at + sum(passed, (fold) => (fold.certain ? 0 : fold.seconds) - (fold.until - fold.at));
      const crowded = this.turn.folds.some((fold) => fold.until > at && fold.at < at + this.length / 6);
      const attributes = {
        class: `tv-tick${quarter % 2 ? " tv-minor" : ""}`,
        style: { left: percent(quarter / 4) },
      };
      return !crowded && this.length > 1e-6 && el("div", attributes, duration(seconds));
    });
  }

  #folds() {
    return this.turn.folds.map((fold) => {
      const title = `${duration(fold.seconds)} ${fold.certain ? "of waiting for a person" : "in a step that can wait for a person"}, not drawn to scale`;
      return el("div", { class: "tv-fold", title, style: this.#place(fold) });
    });
  }

  #place({ at, until }) {
    return { left: percent(at / this.length), width: percent((until - at) / this.length) };
  }

  draw(span) {
    const indent = { paddingLeft: `${8 + Math.min(span.depth, 12) * 9}px` };
    const timed = !this.turn.untimed && !span.facts["weir.parked"] && !span.facts["weir.replayed"];
    const took = timed && el("small", {}, duration(Math.max(span.seconds - (span.waited ?? 0), 0)));
    const name = el("div", { class: "tv-name", style: indent }, el("span", {}, span.name), flag(span), took);

    const queued = this.turn.untimed
      ? 0
      : Math.min((span.facts["weir.queued_s"] ?? 0) / (span.until - span.at || 1), 1);
    const background =
      span.trouble?.[1] === "refused" ? "var(--refused)" : this.palette.colour(actorOf(span));
    const classes = `tv-bar tv-${span.kind}${span.facts["weir.replayed"] || span.facts["weir.inherited"] ? " tv-replayed" : ""}`;
    const bar = el(
      "div",
      { class: classes, style: { ...this.#place(span), background } },
      el("i", { style: { width: percent(queued) } }),
    );

    const side = { justifyContent: span.at > this.length - span.until ? "start" : "end" };
    const said = el("div", { class: "tv-marks", style: side }, marks(span, this.turn), untrusted(span.read));
    return [name, el("div", { class: "tv-track" }, bar, this.#folds(), said)];
  }
}
