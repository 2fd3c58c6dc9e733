// A fork beside its parent: what was changed, where they diverge, how each went on, and both traces.

function forkChanges(fork, parent) {
  const pin = ([name, value]) => [`Pin ${name}`, [name in (parent?.pins ?? {}) && `${JSON.stringify(parent.pins[name])} → `, JSON.stringify(value)]];
  const instructions = ([agent, text]) => [
    "Instructions",
    h("details", { class: "fold" }, h("summary", {}, `New for ${agent}`), h("p", { class: "prose question-input" }, text)),
  ];
  const changes = [
    fork.model && ["Model", fork.model],
    fork.request_changed && ["Request", `Another request in turn ${fork.turn}`],
    ...Object.entries(fork.pins ?? {}).map(pin),
    ...Object.entries(fork.instructions ?? {}).map(instructions),
  ].filter(Boolean);
  const where = fork.step ? [`Turn ${fork.turn}, at `, h("code", {}, fork.step)] : `The start of turn ${fork.turn}`;
  const rows = [["They part at", where], ...(changes.length ? changes : [["Changed", "Nothing. The fork runs again as it was."]]), fork.by && ["Forked by", fork.by]];
  return h("dl", {}, rows.filter(Boolean).map(([name, value]) => h("div", {}, h("dt", { class: "aside-text" }, name), h("dd", {}, value))));
}

/** How the forked turn ended in the fork, compared with the parent. */
function replyVerdict(fork, parent) {
  const [ours, theirs] = [fork, parent].map((session) => session?.turns.find((turn) => turn.number === fork.fork.turn));
  if (!ours || !theirs || !hasEnded(ours) || !hasEnded(theirs)) return null;
  return sameData([ours.reply, ours.error], [theirs.reply, theirs.error]) ? "Same reply" : "Different reply";
}

/** One column of the view. Its three nodes are rows of a grid that it shares with the other column. */
class Side {
  constructor(role, id, signal, changed) {
    Object.assign(this, { role, id, head: h("div", { class: "side-head" }), error: errorLine() });
    this.log = h("div", { class: "side-log", tabindex: -1 });
    this.trace = new TracePane(id, signal, { label: `Trace of the ${role.toLowerCase()}`, actions: forkActions(() => this.session) });
    this.node = h("section", { class: `pair-side is-${role.toLowerCase()}`, "aria-label": role }, h("div", {}, this.head, this.error), this.log, this.trace.node);
    const refresh = watchSession(id, signal, {
      changed: (session, before) => {
        this.session = session;
        this.error.say();
        announceChanges(before, session);
        changed();
      },
      failed: (error) => {
        this.failure = error;
        if (this.session) this.error.say(error.status ? error.message : "");
        else changed();
      },
    });
    this.parts = { signal, cardFor: cardKeeper(refresh) };
  }

  draw(parting, verdict) {
    const { session, failure } = this;
    const title = () => h("div", { class: "chat-title" }, h("h2", {}, `${this.role} `, sessionLink(this.id)), session && sessionPills(session), verdict && pill(verdict));
    sync(this.head, [
      ["title", [session?.status, session?.turns.map((turn) => turn.status), verdict], title],
      session && ["spent", [session.turns.length, session.spent], () => hint(dotted(plural(session.turns.length, "turn"), spending(session)))],
    ]);
    this.trace.node.hidden = !session;
    if (!session) return sync(this.log, [["none", failure?.message, () => (failure ? failedState(`The ${this.role.toLowerCase()}`, failure) : blank("Loading…"))]]);
    const shared = session.turns.filter((turn) => turn.number < parting).length;
    sync(this.log, [
      shared > 0 && ["shared", shared, () => hint(`After ${plural(shared, "turn")} that both share`)],
      ...session.turns.slice(shared).flatMap((turn) => turnParts(session, turn, this.parts)),
      ...closingParts(session, this.parts),
    ]);
    if (!this.trace.session) this.trace.view.openTurn(parting);
    if (this.trace.session !== session) this.trace.follow(session);
  }
}

function pairView(root, signal, id) {
  const [heading, changes] = [pageHeading("Side by side"), h("div", { class: "fork-changes" })];
  let parent;

  function draw() {
    const { session, failure } = fork;
    if (!session) return failure && showFailure(root, "This fork", failure);
    if (!session.fork) {
      const state = blank("This session is not a fork", "Fork one of its turns or steps to see the two side by side.", h("a", { href: sessionHref(id) }, "Open the session"));
      return root.textContent === state.textContent || fill(root, state);
    }
    if (!parent) {
      parent = new Side("Parent", session.fork.parent, signal, draw);
      const head = h("div", { class: "page-head" }, heading, h("a", { class: "btn small pushed", href: sessionHref(id) }, "Carry on in the fork"));
      fill(root, h("div", { class: "page-layout" }, head, h("div", { class: "page-scroll" }, changes, h("div", { class: "pair-sides" }, parent.node, fork.node))));
      heading.focus();
    }
    sync(changes, [["changes", [session.fork, parent.session?.pins], () => forkChanges(session.fork, parent.session)]]);
    parent.draw(session.fork.turn);
    fork.draw(session.fork.turn, replyVerdict(session, parent.session));
  }

  fill(root, blank("Loading the fork…"));
  const fork = new Side("Fork", id, signal, draw);
}
