// The pieces that every view is built from.

const byId = (id) => document.getElementById(id);

/** `el`, with listeners as `onclick` and the like, and without attributes that are null or false. */
function h(tag, attributes = {}, ...children) {
  const given = Object.entries(attributes).filter(([, value]) => value != null && value !== false);
  const isListener = ([name]) => name.startsWith("on");
  const node = el(tag, Object.fromEntries(given.filter((each) => !isListener(each))), ...children.flat(Infinity));
  for (const [name, listener] of given.filter(isListener)) node.addEventListener(name.slice(2), listener);
  return node;
}

const fill = (node, ...children) => node.replaceChildren(...h("div", {}, children).childNodes);
const button = (label, onclick, attributes = {}) => h("button", { type: "button", class: "btn", onclick, ...attributes }, label);
const hint = (...children) => h("p", { class: "aside-text" }, children);
const pageHeading = (...children) => h("h1", { tabindex: -1 }, children);

let idsGiven = 0;
const newId = () => `console-${++idsGiven}`;

/** A control under its label, with a line of help that a screen reader also gets. */
function labelled(label, control, help) {
  control.id ||= newId();
  const note = help && h("p", { class: "aside-text", id: newId() }, help);
  if (note) control.setAttribute("aria-describedby", note.id);
  return h("div", { class: "form-field" }, h("label", { for: control.id }, label), control, note);
}

/** What a view shows in place of its content: that it is empty, is loading or has failed. */
function blank(title, words, ...actions) {
  return h("div", { class: "blank-state" }, h("h2", {}, title), words && h("p", {}, words), actions);
}

function announce(words) {
  const region = byId("announcer");
  region.append(h("p", {}, words));
  if (region.children.length > 3) region.firstChild.remove();
}

/** A line for an error. It is in the document while empty, so that a screen reader notices it. */
function errorLine() {
  const node = h("p", { class: "error-line", role: "alert" });
  const say = (words) => node.textContent === (words ?? "") || fill(node, words);
  return Object.assign(node, { say });
}

const drawn = new WeakMap();

/**
 * Make `parent` hold these parts, each given as `[key, data, draw]`. A part is drawn again only when its
 * data has changed, so that polling disturbs no focus, selection, fold or half-typed answer.
 */
function sync(parent, parts) {
  const [before, after] = [drawn.get(parent) ?? new Map(), new Map()];
  let refocus;
  for (const [key, data, draw] of parts.filter(Boolean)) {
    const [old, signature] = [before.get(key), JSON.stringify(data)];
    const node = old && old.signature === signature ? old.node : draw();
    if (old && old.node !== node && old.node.contains(document.activeElement)) {
      refocus = node.querySelectorAll("a, button")[[...old.node.querySelectorAll("a, button")].indexOf(document.activeElement)];
    }
    after.set(key, { signature, node });
  }
  drawn.set(parent, after);
  const nodes = new Set([...after.values()].map((part) => part.node));
  const hadFocus = parent.contains(document.activeElement);
  for (const child of [...parent.children]) if (!nodes.has(child)) child.remove();
  [...nodes].forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
  if (hadFocus && !parent.contains(document.activeElement)) {
    (refocus ?? parent.closest("[tabindex]"))?.focus({ preventScroll: true });
  }
}

/** The item that an arrow key, Home or End moves to from `current`, if the key is one of those. */
function arrowTarget(event, items, current) {
  const move = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: Infinity, Home: -Infinity }[event.key];
  if (!move || event.altKey || event.metaKey) return undefined;
  event.preventDefault();
  return items[Math.min(Math.max(items.indexOf(current) + move, 0), items.length - 1)];
}

// Words for statuses and times

const STATUSES = {
  running: ["Running", "busy"],
  waiting: ["Waiting", "warn"],
  in_doubt: ["In doubt", "warn"],
  interrupted: ["Interrupted", "warn"],
  diverged: ["Diverged", "bad"],
  done: ["Done", "good"],
  failed: ["Failed", "bad"],
};

const pill = (words, tone = "plain") => h("span", { class: `pill tone-${tone}` }, words);
const statusPill = (status) => pill(...(STATUSES[status] ?? [status]));
const hasEnded = (turn) => turn.status === "done" || turn.status === "failed";
/** The end of an id, since all of one caller's ids begin alike. */
const shortId = (id) => (id.length > 12 ? id.slice(-8) : id);
const sessionHref = (id) => `#/sessions/${encodeURIComponent(id)}`;
const pairHref = (id) => `${sessionHref(id)}/parent`;
const sessionLink = (id) => h("a", { class: "ident", href: sessionHref(id), title: id }, shortId(id));

/** A session whose turns gave up or failed can still be done, which alone would read as a success. */
function sessionPills({ status, turns }) {
  const failed = turns.filter((turn) => turn.status === "failed").length;
  return h("span", { class: "action-row" }, statusPill(status), status === "done" && failed > 0 && pill(`${plural(failed, "turn")} failed`, "bad"));
}

const TIME_FORMATS = {
  today: new Intl.DateTimeFormat(undefined, { timeStyle: "short" }),
  other: new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" }),
};

function moment(seconds) {
  const date = new Date(seconds * 1000);
  if (seconds == null || Number.isNaN(date.getTime())) return null;
  const format = TIME_FORMATS[date.toDateString() === new Date().toDateString() ? "today" : "other"];
  return h("time", { datetime: date.toISOString(), title: date.toLocaleString() }, format.format(date));
}

/** Join the parts that are not empty, with a dot between them. */
const dotted = (...parts) => parts.flat().filter(Boolean).flatMap((part, index) => (index ? [" · ", part] : [part]));

/** A fork is not charged for the calls that it copied, though its trace shows them. */
function spending({ spent, fork }) {
  const { model_calls: calls, tokens, dollars: cost, ...others } = spent ?? {};
  const parts = [
    calls != null && plural(calls, "model call"),
    tokens != null && plural(tokens, "token"),
    cost != null && dollars(cost),
    ...Object.entries(others).map(([meter, amount]) => `${number(amount)} ${meter.replaceAll("_", " ")}`),
  ].filter(Boolean);
  return parts.length > 0 && `${parts.join(" · ")}${fork ? " since it was forked" : ""}`;
}
