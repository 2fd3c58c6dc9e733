// Where a message is written: its text or form, its files and, for a new chat, its pins.

/** The composers that hold something unsent, by session, so that a visit to the inbox loses nothing. */
const unsent = new Map();

function base64Of(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.slice(reader.result.lastIndexOf(",") + 1));
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Remove it, and attach it again.`));
    reader.readAsDataURL(file);
  });
}

class Composer {
  /** The composer of a session, or with a null id of a new chat. `sent` gets the session's id. */
  static of(sessionId, sent) {
    return Object.assign(unsent.get(sessionId) ?? new Composer(sessionId), { sent });
  }

  constructor(sessionId) {
    Object.assign(this, { sessionId, whole: !app.text_field, error: errorLine(), slot: h("div", { class: "composer-fields" }) });
    this.chips = h("ul", { class: "file-chips", "aria-label": "Files to send" });
    this.pins = !sessionId && app.open_pins.length > 0 && pinInputs(app.open_pins);
    this.sender = h("button", { class: "btn primary" }, "Send");
    const picker = h("input", { type: "file", multiple: true, hidden: true });
    picker.addEventListener("change", () => {
      this.attach(picker.files);
      picker.value = "";
    });
    this.node = h(
      "form",
      { class: "composer", "aria-label": "New message", onsubmit: (event) => this.submit(event), oninput: () => unsent.set(sessionId, this) },
      this.slot,
      this.chips,
      this.pins && h("details", { class: "fold" }, h("summary", {}, "Pins"), this.pins.node),
      this.error,
      h(
        "div",
        { class: "action-row" },
        app.attachments && [picker, button("Attach", () => picker.click())],
        app.text_field && !requestIsOnlyText() && button("All fields", (event) => this.toggle(event.target), { "aria-pressed": "false" }),
        this.sender,
      ),
    );
    if (app.attachments) this.acceptDroppedFiles();
    this.clear();
  }

  acceptDroppedFiles() {
    const take = (event, { files }) => {
      if (!files.length) return;
      event.preventDefault();
      this.attach(files);
    };
    this.node.addEventListener("dragover", (event) => event.dataTransfer.types.includes("Files") && event.preventDefault());
    this.node.addEventListener("drop", (event) => take(event, event.dataTransfer));
    this.node.addEventListener("paste", (event) => take(event, event.clipboardData));
  }

  clear() {
    Object.assign(this, { files: [], keyFor: keyKeeper() });
    this.showField();
    this.showFiles();
    unsent.delete(this.sessionId);
  }

  showField(value) {
    this.field = requestForm("Message", value, this.whole);
    if (!this.whole) this.field.node.placeholder = `Message ${app.name}. Shift+Enter adds a line.`;
    fill(this.slot, this.field.node);
  }

  /**
   * Switch between the text box and the whole form. Only the text is carried over, so that nothing is sent
   * from a hidden field.
   */
  toggle(toggler) {
    toggler.ariaPressed = this.whole = !this.whole;
    this.showField({ [app.text_field]: this.field.read()[app.text_field] });
    this.focus();
  }

  focus() {
    (this.slot.querySelector("textarea, input, select") ?? this.sender).focus();
  }

  attach(files) {
    this.files.push(...files);
    unsent.set(this.sessionId, this);
    this.showFiles();
  }

  showFiles() {
    const remove = (file) => {
      this.files = this.files.filter((each) => each !== file);
      this.showFiles();
      this.focus();
    };
    const remover = (file) => button("×", () => remove(file), { class: "btn small quiet", "aria-label": `Remove ${file.name}` });
    fill(this.chips, this.files.map((file) => h("li", {}, h("span", {}, dotted(file.name, fileSize(file.size))), remover(file))));
  }

  async submit(event) {
    event.preventDefault();
    if (this.busy) return;
    this.setBusy(true);
    this.error.say();
    try {
      const request = this.field.read();
      const attachments = await Promise.all(this.files.map(async (file) => ({ name: file.name, data: await base64Of(file) })));
      const body = { request, attachments, ...(this.pins && { pins: this.pins.read() }) };
      const { session } = await post(this.sessionId ? sessionPath(this.sessionId, "messages") : "sessions", body, this.keyFor(body));
      const hadFocus = this.node.contains(document.activeElement);
      this.clear();
      if (hadFocus) this.focus();
      this.sent(session);
    } catch (error) {
      this.error.say(error.status === 0 ? "The server cannot be reached. Send again when it is back: the message will not run twice." : error.message);
    } finally {
      this.setBusy(false);
    }
  }

  setBusy(busy) {
    this.busy = busy;
    this.sender.setAttribute("aria-disabled", busy);
    for (const input of this.slot.querySelectorAll("textarea, input")) input.readOnly = busy;
  }
}
