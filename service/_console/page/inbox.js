// The inbox of everything that waits for a person. One question is open at a time, and only the reader changes
// which. So an update of the list can never put another approval under the pointer.

const INBOX_OPEN_MS = 2000;
const INBOX_CLOSED_MS = 5000;

/** One poll serves the count in the navigation and, through `listener`, the view. */
const inbox = { latest: null, failure: null, listener: null, refresh: () => {} };

function watchInbox(signal) {
  async function look() {
    const latest = await get("inbox", signal);
    Object.assign(inbox, { latest, failure: null });
    const count = byId("inbox-count");
    count.hidden = !latest.questions.length;
    fill(count, number(latest.questions.length), latest.more && "+", h("span", { class: "unseen" }, " waiting"));
    inbox.listener?.();
    return inbox.listener ? INBOX_OPEN_MS : INBOX_CLOSED_MS;
  }
  function failed(failure) {
    inbox.failure = failure;
    inbox.listener?.();
  }
  Object.assign(inbox, { latest: null, failure: null, refresh: poll(signal, look, failed) });
}

/** The request that led to a question, which whoever decides will want to read. */
function questionContext(question, signal) {
  const request = h("div");
  const node = h("div", { class: "inbox-context" }, hint(`Turn ${question.turn} of session `, sessionLink(question.session)), request);
  get(sessionPath(question.session), signal).then(
    ({ turns }) => {
      const turn = turns.find((each) => each.number === question.turn);
      fill(request, turn && h("div", { class: "bubble from-user" }, messageView(turn.request), turn.attachments.map((file) => attachmentView(question.session, file, signal))));
    },
    (error) => signal.aborted || fill(request, hint(`Its request cannot be shown. ${error.message}`)),
  );
  return node;
}

function inboxView(root, signal) {
  const keyOf = (question) => `${question.session}-${question.id}`;
  const decisions = new Map();
  let open;

  const list = h("div", { class: "inbox-list", role: "listbox", tabindex: 0, "aria-label": "Waiting, oldest first" });
  const detail = h("div", { class: "inbox-detail", tabindex: -1, role: "region", "aria-label": "The open question" });
  const [body, summary, error] = [h("div", { class: "inbox-body" }), hint(), errorLine()];
  const panes = h("div", { class: "inbox-panes" }, list, detail);
  const cardFor = cardKeeper((decision, card) => {
    decisions.set(keyOf(card.question), decision);
    inbox.refresh();
  });

  function choose(question) {
    if (!question) return;
    open = question;
    draw();
    list.querySelector('[aria-selected="true"]')?.scrollIntoView({ block: "nearest" });
  }

  const row = (question, chosen) =>
    h(
      "div",
      { id: `waiting-${keyOf(question)}`, role: "option", "aria-selected": String(chosen), onclick: () => choose(question) },
      h("div", { class: "question-head" }, kindPill(question), hint(dotted(question.actor, moment(question.asked_at)))),
      h("b", {}, question.subject),
      hint(detailsOf(question) || (question.input != null && JSON.stringify(question.input).slice(0, 200))),
    );

  function outcome(more) {
    const decision = decisions.get(keyOf(open));
    const title = decision ? `${DECISIONS[decision][0]} by ${app.caller || "you"}` : "This no longer waits";
    const words = decision ? "The session goes on." : "Someone else has answered it, or it has expired or been withdrawn.";
    const next = () => {
      choose(inbox.latest.questions[0]);
      detail.querySelector("form")?.focus();
    };
    const actions = [more && button("Next question", next, { class: "btn primary" }), h("a", { class: "btn", href: sessionHref(open.session) }, "Open the session")];
    return blank(title, more ? words : `${words} Nothing else waits.`, h("div", { class: "action-row" }, actions));
  }

  function draw() {
    const { latest, failure } = inbox;
    if (!latest) return sync(body, [["none", failure?.message, () => (failure ? failedState("The inbox", failure) : blank("Loading the inbox…"))]]);
    const { questions, more } = latest;
    error.say(failure?.status ? failure.message : "");
    fill(summary, questions.length > 0 && (more ? `The oldest ${number(questions.length)} of those that wait` : `${number(questions.length)} waiting, oldest first`));
    open ??= questions[0];
    if (!open) return sync(body, [["empty", 0, () => blank("Nothing waits", "Approvals, questions and effects in doubt appear here, from every session.")]]);

    const pending = questions.find((question) => keyOf(question) === keyOf(open));
    sync(body, [["panes", 0, () => panes]]);
    sync(list, questions.map((question) => [keyOf(question), question === pending, () => row(question, question === pending)]));
    list.hidden = !questions.length;
    if (pending) list.setAttribute("aria-activedescendant", `waiting-${keyOf(pending)}`);
    else list.removeAttribute("aria-activedescendant");
    sync(detail, [
      pending && ["context", keyOf(open), () => questionContext(open, signal)],
      pending && [keyOf(open), pending, () => cardFor(pending, true)],
      !pending && ["outcome", [keyOf(open), questions.length > 0, decisions.get(keyOf(open))], () => outcome(questions.length > 0)],
    ]);
  }

  list.addEventListener("keydown", (event) => {
    const { questions } = inbox.latest;
    if (event.key === "Enter") detail.querySelector("form")?.focus();
    choose(arrowTarget(event, questions, questions.find((question) => keyOf(question) === keyOf(open))));
  });
  fill(root, h("div", { class: "page-layout" }, h("div", { class: "page-head" }, pageHeading("Inbox"), summary, error), body));
  signal.addEventListener("abort", () => (inbox.listener = null));
  // The last poll may be seconds old, and its first question must not be opened if that has since been answered.
  Object.assign(inbox, { latest: null, listener: draw });
  draw();
  inbox.refresh();
}
