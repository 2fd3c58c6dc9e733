// The card on which a person decides a pending question, and the display of a decision that has been made.

const KINDS = { approval: "Approval", question: "Question", doubt: "Effect in doubt" };
const DECISIONS = {
  approve: ["Approved", "good"],
  answer: ["Answered", "good"],
  deny: ["Denied", "bad"],
  happened: ["Marked as done", "good"],
  did_not_happen: ["Marked as not done", "plain"],
  withdrawn: ["Withdrawn", "plain"],
};
const RESEND_AFTER_MS = 4000;

const kindPill = (question) => pill(KINDS[question.kind] ?? question.kind, question.kind === "question" ? "busy" : "warn");

const detailsOf = (question) => (question.details === question.subject ? "" : question.details);

function questionBody(question) {
  const shown = question.input != null && !sameData(question.input, {});
  return [
    detailsOf(question) && h("p", { class: "prose question-details" }, question.details),
    shown && h("div", { class: "question-input" }, dataView(question.input)),
  ];
}

class QuestionCard {
  /** `decided` is called with the decision, once the server has taken it. */
  constructor(question, { answerable = true, decided }) {
    Object.assign(this, { question, decided, error: errorLine(), problem: errorLine(), state: hint() });
    const title = h("h3", { id: newId(), class: question.kind === "question" ? "prose" : "ident" }, question.subject);
    const expiry = question.expires_at && h("span", {}, "expires ", moment(question.expires_at));
    this.node = h(
      "form",
      { class: `question-card kind-${question.kind}`, "aria-labelledby": title.id, tabindex: -1, onsubmit: (event) => this.submit(event) },
      h("div", { class: "question-head" }, kindPill(question), hint(dotted(question.actor, moment(question.asked_at), expiry))),
      title,
      questionBody(question),
      this.problem,
      answerable ? this.controls() : hint("This is for the session's own user to answer, and not for staff."),
      this.error,
      this.state,
    );
    this.update(question);
  }

  controls() {
    const { kind, schema, secret } = this.question;
    // The second click of a double click could land on the next question, which nobody has read.
    const choice = (label, decision, more = "") => button(label, (event) => event.detail > 1 || this.send(decision), { class: `btn ${more}` });
    const actions = (...buttons) => h("div", { class: "action-row" }, buttons);
    // Enter in the note submits nothing: an effect is approved or settled only by its own button.
    this.note = h("input", { class: "entry", autocomplete: "off", onkeydown: (event) => event.key === "Enter" && event.preventDefault() });
    // Below a question's own fields, a field labelled only "Note" would look like a part of the answer.
    const note = labelled(caption({ label: kind === "question" ? "Note on your decision" : "Note" }), this.note);
    if (kind === "approval") return [note, actions(choice("Approve", "approve", "primary"), choice("Deny", "deny"))];
    if (kind === "question") {
      this.field = schemaForm(schema, { label: "Answer", secret });
      return [this.field.node, note, actions(h("button", { class: "btn primary" }, "Answer"), choice("Decline", "deny"))];
    }
    this.field = jsonField({}, { label: "Its result, if it happened" });
    return [
      h("p", {}, "This call began, but its end was never recorded. Check the system that it acts on, and say what you found."),
      this.field.node,
      note,
      actions(choice("It happened", "happened"), choice("It did not happen", "did_not_happen")),
    ];
  }

  submit(event) {
    event.preventDefault();
    if (this.question.kind === "question") this.send("answer");
  }

  async send(decision) {
    if (this.busy) return;
    const { session, id } = this.question;
    const value = ["answer", "happened"].includes(decision) ? this.field.read() : undefined;
    this.setBusy("Sending…");
    this.error.say();
    try {
      await post(sessionPath(session, "questions", id), { decision, value, note: this.note.value });
    } catch (error) {
      this.setBusy();
      return this.error.say(error.status ? error.message : "The server cannot be reached. Try again when it is back.");
    }
    this.setBusy("Sent.");
    // Enable the card again after a while. If an answer is refused for the same reason as the last, the
    // question comes back unchanged, so the card is not redrawn.
    this.timer = setTimeout(() => this.setBusy(), RESEND_AFTER_MS);
    announce(`${DECISIONS[decision][0]}: ${this.question.subject}`);
    this.decided(decision, this);
  }

  /** The buttons are not really disabled, since that would drop the keyboard's focus. */
  setBusy(words) {
    clearTimeout(this.timer);
    this.busy = Boolean(words);
    for (const each of this.node.querySelectorAll(".action-row button")) each.setAttribute("aria-disabled", this.busy);
    fill(this.state, words);
  }

  update(question) {
    if (question.problem !== this.question.problem || !this.node.isConnected) this.setBusy();
    this.question = question;
    this.problem.say(question.problem);
    return this.node;
  }
}

/** Gives one card for each question, so that what was typed is still there when an answer is refused. */
function cardKeeper(decided) {
  const cards = new Map();
  return (question, answerable) => {
    const key = `${question.session} ${question.id}`;
    if (!cards.has(key)) cards.set(key, new QuestionCard(question, { answerable, decided }));
    return cards.get(key).update(question);
  };
}

function answerView({ question, decision, value, note, by, at }) {
  const [words, tone] = DECISIONS[decision] ?? [decision, "plain"];
  const verb = decision === "deny" && question.kind === "question" ? "Declined" : words;
  const summary = h(
    "summary",
    {},
    h("b", {}, verb, by && ` by ${by}`),
    " · ",
    dotted(h("span", { class: question.kind === "question" ? null : "ident" }, question.subject), moment(at)),
  );
  const said = [value != null && !question.secret && dataView(value), note && h("p", { class: "prose" }, `Note: ${note}`)];
  return h("div", { class: `decision tone-${tone}` }, h("details", {}, summary, hint(`Asked by ${question.actor}`), questionBody(question)), said);
}
