// Following one session as it changes, and its trace in the shared views.

const LIVE_MS = 400;
const RESTING_MS = 2000;

const isLive = (session) => session.status === "running" || session.queued > 0;

/** Call `changed` with each state of the session and the one before it. Returns a function that asks again at once. */
function watchSession(id, signal, { changed, failed }) {
  let last;
  async function look() {
    const [before, session] = [last, await get(sessionPath(id), signal)];
    changed((last = session), before);
    if (before && !sameData(before.questions, session.questions)) inbox.refresh();
    return isLive(session) ? LIVE_MS : RESTING_MS;
  }
  return poll(signal, look, (error) => failed(error, last));
}

/** A session's TraceView. It has a poll of its own, so that a slow replay does not hold up the conversation. */
class TracePane {
  constructor(id, signal, { label, actions }) {
    Object.assign(this, { id, signal, turns: [], from: 0, error: errorLine() });
    this.notice = h("p", { class: "callout tone-warn", hidden: true });
    this.box = h("div", { class: "trace-box", hidden: true });
    this.placeholder = h("div", { class: "trace-placeholder" }, blank("Loading the trace…"));
    this.node = h("section", { class: "trace-pane", "aria-label": label }, this.notice, this.error, this.placeholder, this.box);
    const content = async (span) => (await get(`${sessionPath(id, "content")}?${query({ path: span.facts["weir.path"] })}`)).facts;
    this.view = new TraceView(this.box, { content, actions });
    this.refresh = poll(signal, () => this.load(), (error) => this.fail(error));
    signal.addEventListener("abort", () => this.view.destroy());
  }

  /** To be called with each state of the session. */
  follow(session) {
    const stale = isLive(session) || !this.session || isLive(this.session) || session.version !== this.session.version;
    this.session = session;
    if (stale) this.refresh();
  }

  async load() {
    const { session, from } = this;
    if (!session) return;
    const { turns, notice } = await get(`${sessionPath(this.id, "trace")}?from=${from}`, this.signal);
    this.turns = [...this.turns.filter((turn) => turn.turn < from), ...turns];
    // A turn that had ended before this request was made will not change, so it is not fetched again.
    const settled = (turn) => hasEnded(turn) && this.turns.some((traced) => traced.turn === turn.number);
    this.from = (session.turns.find((turn) => !settled(turn)) ?? session.turns.at(-1))?.number ?? 0;
    this.error.say();
    if (this.notice.textContent !== (notice ?? "")) fill(this.notice, notice);
    this.notice.hidden = !notice;
    this.draw();
  }

  draw() {
    this.box.hidden = !this.turns.length;
    this.placeholder.hidden = !this.box.hidden;
    if (this.box.hidden) return fill(this.placeholder, blank("Nothing has run yet", "The diagram appears when the first turn begins."));
    this.view.show(this.turns);
  }

  fail(error) {
    if (this.box.hidden) fill(this.placeholder, failedState("The trace", error));
    else this.error.say(error.status ? `The trace cannot be updated. ${error.message}` : "");
  }
}
