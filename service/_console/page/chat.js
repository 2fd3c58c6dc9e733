// The chat: a session's conversation beside its trace, or the start of a new one.

const NEAR_END_PX = 60;

/** Set when a new chat has been sent, so that the keyboard stays in the composer of its session. */
let justStarted;

function newChatView(root) {
  const composer = Composer.of(null, (id) => {
    justStarted = id;
    location.hash = sessionHref(id);
  });
  const opening = blank(`Talk to ${app.name}`, `${app.description} Your first message starts a session, which is kept in the journal.`.trim());
  const preview = blank("Watch it work", "Each message between actors, each model call and its cost appear here while the app runs.", h("a", { href: "#/map" }, "See the app's map"));
  fill(
    root,
    h(
      "div",
      { class: "chat-layout" },
      h("section", { class: "chat-column" }, h("div", { class: "chat-head" }, h("div", { class: "chat-title" }, pageHeading("New chat"))), h("div", { class: "chat-log" }, opening), composer.node),
      h("div", { class: "trace-pane" }, h("div", { class: "trace-placeholder" }, preview)),
    ),
  );
  composer.focus();
}

function chatView(root, signal, id) {
  let session, pollFailed;
  const [heading, error] = [pageHeading("Session ", h("span", { class: "ident", title: id }, shortId(id))), errorLine()];
  const [badge, facts, tools] = [h("span"), h("div"), h("div", { class: "action-row" })];
  const log = h("div", { class: "chat-log", tabindex: 0, role: "region", "aria-label": "Conversation" });
  const trace = new TracePane(id, signal, { label: "Trace", actions: forkActions(() => session) });
  const composer = Composer.of(id, () => {
    atEnd = true;
    refresh();
  });
  const closed = h("p", { class: "composer aside-text" }, "This session was not begun through the service, so it cannot take messages here. It can be forked.");
  const caseNote = h("div", { role: "status" });
  const head = h("div", { class: "chat-head" }, h("div", { class: "chat-title" }, heading, badge), facts, tools, caseNote, error);
  const foot = h("div", { class: "chat-foot" });
  const layout = h("div", { class: "chat-layout" }, h("section", { class: "chat-column" }, head, log, foot), trace.node);

  // The log follows what is new, unless the reader has scrolled up. An image that loads makes it longer too.
  let atEnd = true;
  function keepAtEnd() {
    if (!atEnd) return;
    // A form or a reply that is taller than the log is scrolled to its start, and not to its end.
    const last = log.lastElementChild;
    log.scrollTop = last?.offsetHeight > log.clientHeight ? last.offsetTop - 8 : log.scrollHeight;
  }
  log.addEventListener("scroll", () => (atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < NEAR_END_PX));
  log.addEventListener("load", keepAtEnd, { capture: true });
  const resizing = new ResizeObserver(keepAtEnd);
  resizing.observe(log);
  signal.addEventListener("abort", () => resizing.disconnect());

  const attempt = (work) => () => {
    error.say();
    work().then(refresh, (failure) => error.say(failure.message));
  };
  const small = { class: "btn small" };
  const link = (href, words) => h("a", { href, ...small }, words);
  const cancel = attempt(async () => {
    await post(sessionPath(id, "cancel"));
    heading.focus();
  });
  const saveCase = attempt(async () => {
    await save(sessionPath(id, "case"), `case-${shortId(id)}.json`);
    if (!session.turns.some((turn) => turn.attachments.length > 0)) return;
    const command = h("code", { class: "prose" }, `weir sessions ${id} --journal JOURNAL --save-case cases.yaml`);
    fill(caseNote, h("p", { class: "callout tone-warn" }, "The case needs its attachments, which this download lacks. To save both, run ", command));
  });
  const parts = {
    signal,
    cardFor: cardKeeper(() => refresh()),
    actions: (turn) => [
      button("Trace", () => trace.view.openTurn(turn.number), { class: "btn small quiet", "aria-label": `Trace of turn ${turn.number}` }),
      button("Fork", () => openForkDialog(session, turn), { class: "btn small quiet", "aria-label": `Fork at turn ${turn.number}` }),
    ],
  };

  function drawHead() {
    const origin = () => session.fork && h("span", {}, "fork of ", sessionLink(session.fork.parent));
    const terms = () => [dataView({ id, ...session.labels }), Object.keys(session.pins).length > 0 && [h("b", {}, "Pins"), dataView(session.pins)]];
    const unfinished = session.queued > 0 || !session.turns.every(hasEnded);
    sync(badge, [["status", [session.status, session.turns.map((turn) => turn.status)], () => sessionPills(session)]]);
    sync(facts, [
      ["spent", session.spent, () => hint(dotted(moment(session.created), spending(session), origin()))],
      ["terms", [session.pins, session.labels], () => h("details", { class: "fold session-terms" }, h("summary", {}, "Id, labels and pins"), terms())],
    ]);
    sync(tools, [
      ["new", 0, () => link("#/chat", "New chat")],
      session.fork && ["pair", 0, () => link(pairHref(id), "Side by side")],
      session.turns.length > 0 && ["case", 0, () => button("Save as a case", saveCase, small)],
      unfinished && session.can_send && ["cancel", 0, () => button("Cancel", cancel, { class: "btn small danger", title: "Stop every message that has not ended" })],
    ]);
  }

  function changed(latest, before) {
    session = latest;
    const arriving = !layout.isConnected;
    if (arriving) fill(root, layout);
    drawHead();
    sync(log, [...session.turns.flatMap((turn) => turnParts(session, turn, parts)), ...closingParts(session, parts)]);
    sync(foot, [["foot", session.can_send, () => (session.can_send ? composer.node : closed)]]);
    if (!sameData(before, session) || arriving) keepAtEnd();
    trace.follow(session);
    announceChanges(before, session);
    if (pollFailed) error.say();
    pollFailed = false;
    if (arriving) (justStarted === id && session.can_send ? composer : heading).focus();
    justStarted = null;
  }

  function failed(failure) {
    pollFailed = true;
    if (layout.isConnected && failure.status !== 404) return error.say(failure.status ? failure.message : "");
    showFailure(root, "This session", failure);
  }

  fill(root, blank("Loading the session…"));
  const refresh = watchSession(id, signal, { changed, failed });
}

/** Fill a whole view with its failure. The same failure again changes nothing, so it is announced once. */
function showFailure(root, what, error) {
  const state = failedState(what, error);
  state.append(h("a", { href: "#/sessions" }, "See all sessions"));
  if (root.textContent !== state.textContent) fill(root, state);
}
