// A session's turns as a conversation: requests, files, decisions, pending questions and replies.

const IMAGE_TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const UNFINISHED = {
  interrupted: "This turn stopped when its process did. It goes on when its session is resumed.",
  diverged: "This turn cannot be resumed, because the code now does something other than what was recorded.",
};

const fileSize = (bytes) => (bytes < 1000 ? `${bytes} B` : bytes < 1e6 ? `${Math.round(bytes / 1000)} KB` : `${(bytes / 1e6).toFixed(1)} MB`);

/** A button that saves the file, with its picture if it is an image. */
function attachmentView(sessionId, file, signal) {
  const path = sessionPath(sessionId, "attachments", file.id);
  const problem = h("span", { class: "error-line" });
  const failed = (error) => signal.aborted || fill(problem, error.message);
  const words = h("span", {}, dotted(file.name, file.size != null && fileSize(file.size)));
  const node = button([words, problem], () => save(path, file.name).catch(failed), { class: "attachment", "aria-label": `Save ${file.name}` });
  if (IMAGE_TYPES.includes(file.media_type)) {
    download(path, { signal }).then((blob) => {
      const src = URL.createObjectURL(new Blob([blob], { type: file.media_type }));
      signal.addEventListener("abort", () => URL.revokeObjectURL(src));
      node.prepend(h("img", { src, alt: file.name, onerror: (event) => event.target.remove() }));
    }, failed);
  }
  return node;
}

function replyView(turn) {
  const gaveUp = turn.status === "failed" && !turn.error;
  const failure = turn.status === "failed" && h("b", { class: "failure-name" }, gaveUp ? "Gave up" : turn.error.type);
  const body = turn.error ? dataView(turn.error.message) : messageView(turn.reply);
  return h("div", { class: `bubble from-app ${failure ? "tone-bad" : ""}` }, h("span", { class: "unseen" }, "Reply: "), failure, body);
}

/**
 * The parts of one turn, for `sync`. `cardFor` gives the card of a pending question, and `actions` the
 * buttons beside the turn's number.
 */
function turnParts(session, turn, { signal, cardFor, actions = () => [] }) {
  const part = (name, data, draw) => [`${turn.number} ${name}`, data, draw];
  // A queued turn also shows as running, so the draft belongs to the oldest running turn.
  const draft = turn === session.turns.find((each) => each.status === "running") && session.draft;
  const head = () =>
    h(
      "div",
      { class: "turn-head" },
      h("h2", {}, `Turn ${turn.number}`),
      hint(dotted(moment(turn.began_at), turn.inherited && "from the parent")),
      turn.status !== "done" && statusPill(turn.status),
      h("span", { class: "turn-actions" }, actions(turn)),
    );
  const request = () =>
    h(
      "div",
      { class: "bubble from-user" },
      h("span", { class: "unseen" }, "Request: "),
      messageView(turn.request),
      turn.attachments.map((file) => attachmentView(session.id, file, signal)),
    );
  const working = () => (draft ? h("div", { class: "bubble from-app" }, dataView(draft)) : h("p", { class: "working" }, "Working…"));
  const pending = session.questions.filter((question) => question.turn === turn.number);
  return [
    part("head", [turn.status, turn.began_at], head),
    part("request", [turn.request, turn.attachments], request),
    ...turn.answers.map((answer, index) => part(`answer ${index}`, answer, () => answerView(answer))),
    ...pending.map((question) => part(question.id, question, () => cardFor(question, session.own || !question.to_user))),
    turn.status === "running" && part("working", draft, working),
    turn.status in UNFINISHED && part("unfinished", turn.status, () => h("p", { class: "callout tone-warn" }, UNFINISHED[turn.status])),
    (turn.error || turn.reply != null) && part("reply", [turn.status, turn.reply, turn.error], () => replyView(turn)),
  ];
}

/** What follows the last turn: questions of no turn that is listed, messages in line, and any problem. */
function closingParts(session, { cardFor }) {
  const strays = session.questions.filter((question) => !session.turns.some((turn) => turn.number === question.turn));
  const queued = `${plural(session.queued, "message")} in line`;
  return [
    ...strays.map((question) => [question.id, question, () => cardFor(question, session.own || !question.to_user)]),
    session.queued > 0 && ["queued", queued, () => h("p", { class: "working" }, queued)],
    session.problem && ["problem", session.problem, () => h("p", { class: "callout prose tone-bad", role: "alert" }, session.problem)],
  ];
}

/** Tell a screen reader of each turn that has ended, and of each new question, since the last state. */
function announceChanges(before, session) {
  if (!before) return;
  for (const turn of session.turns.filter(hasEnded)) {
    if (before.turns.some((old) => old.number === turn.number && hasEnded(old))) continue;
    announce(`Turn ${turn.number} ${turn.status === "done" ? "is done" : "failed"}. ${(turn.error?.message ?? wordsOf(turn.reply)).slice(0, 300)}`);
  }
  for (const question of session.questions) {
    if (!before.questions.some((old) => old.id === question.id)) announce(`${KINDS[question.kind]} waiting: ${question.subject}`);
  }
}
