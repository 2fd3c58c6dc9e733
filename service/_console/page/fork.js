// The dialog that forks a session at a turn or at a step.

/** The instructions of one agent at a time. `read` gives those that were edited, by agent. */
function instructionsEditor(sessionId, firstAgent) {
  const texts = new Map();
  const picker = h("select", { class: "entry" }, app.agents.map((name) => h("option", { value: name }, name)));
  const input = h("textarea", { class: "entry instructions", rows: 7, spellcheck: "false" });
  const state = h("p", { class: "aside-text", role: "status" });
  const edited = () => [...texts].filter(([, { own, text }]) => text !== (own ?? ""));

  function describe() {
    const names = edited().map(([name]) => name);
    const computed = texts.get(picker.value)?.own === null && "This agent computes its instructions. Text here replaces them. ";
    fill(state, computed, names.length > 0 && `Edited: ${names.join(", ")}.`);
  }

  async function show() {
    const agent = picker.value;
    let problem;
    if (!texts.has(agent)) {
      Object.assign(input, { value: "", readOnly: true });
      const answer = await get(`instructions?${query({ session: sessionId, agent })}`).catch((error) => void (problem = error));
      // A textarea turns every line break into \n, which must not count as an edit.
      const own = answer?.instructions?.replace(/\r\n?/g, "\n") ?? null;
      if (!texts.has(agent)) texts.set(agent, { own, text: own ?? "" });
    }
    if (picker.value !== agent) return;
    Object.assign(input, { value: texts.get(agent).text, readOnly: false });
    if (problem) fill(state, `Its instructions cannot be loaded, but text here still replaces them. ${problem.message}`);
    else describe();
  }

  input.addEventListener("input", () => {
    texts.get(picker.value).text = input.value;
    describe();
  });
  picker.addEventListener("change", show);
  if (app.agents.includes(firstAgent)) picker.value = firstAgent;
  show();
  return {
    node: [labelled("Agent", picker), labelled("Instructions", input), state],
    read: () => Object.fromEntries(edited().map(([name, { text }]) => [name, text])),
  };
}

/** Fork at the start of `turn`, or with a `span` at that step of it. */
function openForkDialog(session, turn, span) {
  const path = span?.facts["weir.path"];
  const model = h("select", { class: "entry" }, h("option", { value: "" }, "Unchanged"), app.models.map((name) => h("option", { value: name }, name)));
  const instructions = app.agents.length > 0 && instructionsEditor(session.id, span?.facts["gen_ai.agent.name"] ?? span?.facts["messaging.destination.name"]);
  const pins = pinInputs(app.pins, session.pins);
  const whole = !requestIsOnlyText();
  const request = !path && turn.actor === app.name && requestForm("Request", turn.request, whole);
  const untouched = request && request.read();
  const [error, title] = [errorLine(), h("h2", { id: newId() }, path ? "Fork at this step" : `Fork at turn ${turn.number}`)];
  const submitter = h("button", { class: "btn primary" }, "Run the fork");
  const keyFor = keyKeeper();

  async function submit(event) {
    event.preventDefault();
    if (submitter.ariaDisabled === "true") return;
    const body = {
      at: path ?? turn.number,
      model: model.value || null,
      instructions: instructions ? instructions.read() : {},
      pins: pins.read(),
      request: request && !sameData(request.read(), untouched) ? request.read() : null,
    };
    submitter.ariaDisabled = "true";
    error.say();
    try {
      const fork = await post(sessionPath(session.id, "fork"), body, keyFor(body));
      dialog.close();
      location.hash = pairHref(fork.session);
    } catch (failure) {
      error.say(failure.message);
      submitter.ariaDisabled = "false";
    }
  }

  const where = path ? ["the step ", h("code", {}, path)] : `turn ${turn.number}`;
  const form = h(
    "form",
    { onsubmit: submit },
    h("div", { class: "dialog-head" }, title, hint("A new session replays this one up to ", where, ", and runs live from there. This session is not changed.")),
    h(
      "div",
      { class: "dialog-body form-fields" },
      request && (whole ? group({ label: "Request", required: true }, request.node) : labelled("Request", request.node)),
      app.models.length > 0 && labelled("Model", model),
      instructions && instructions.node,
      app.pins.length > 0 && group({ label: "Pins", required: true, help: "A pin that is left empty keeps its value." }, pins.node),
    ),
    h(
      "div",
      { class: "dialog-foot" },
      h("p", { class: "callout tone-warn" }, "Tools really run in a fork. Every irreversible call first waits for an approval, which lists what this session has already done. Some other writes wait too."),
      error,
      h("div", { class: "action-row" }, button("Close", () => dialog.close()), submitter),
    ),
  );
  const dialog = h("dialog", { class: "fork-dialog", "aria-labelledby": title.id, onclose: () => dialog.remove() }, form);
  byId("view").append(dialog);
  dialog.showModal();
}

/** The `actions` of a TraceView, given a function that returns the session's latest state. */
function forkActions(latest) {
  return (span, traced) => {
    const fork = () => openForkDialog(latest(), latest().turns.find((turn) => turn.number === traced.turn), span);
    return span.facts["weir.path"] && span.kind !== "reply" ? [button("Fork here", fork, { class: "btn small" })] : [];
  };
}
