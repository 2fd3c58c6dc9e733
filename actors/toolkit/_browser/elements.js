// What an element is called, what it holds, and whether a pointer can reach it.

const ROLES = new Set(
  `button checkbox combobox link menuitem menuitemcheckbox menuitemradio option radio searchbox
  slider spinbutton switch tab textbox treeitem`.split(/\s+/),
);
const TYPED_IN = new Set(["combobox", "searchbox", "slider", "spinbutton", "textbox"]);
const INPUT_ROLES = {
  button: "button", checkbox: "checkbox", file: "file", image: "button", number: "spinbutton",
  radio: "radio", range: "slider", reset: "button", search: "searchbox", submit: "button",
};
const UNSEEN = new Set("script style template noscript head title desc defs".split(" "));
const SHAPES = "svg :is(circle, ellipse, line, path, polygon, polyline, rect, text)";
const POINTS = [[0.5, 0.5], [0.15, 0.15], [0.85, 0.15], [0.15, 0.85], [0.85, 0.85]];

const squeezed = (text) => (text ?? "").replace(/\s+/g, " ").trim();
// While a line is built, a NUL stands for "[ref=". A page's own text has its NULs removed and its
// "[ref=" altered, so it cannot pose as a control.
const inert = (text) => text.replaceAll("\0", "").toWellFormed();
const withRefs = (text) => text.replaceAll("[ref=", "[ref =").replaceAll("\0", "[ref=");
const quoted = (text) => JSON.stringify(inert(text));
const isShown = (element) => element.checkVisibility({ visibilityProperty: true });
const isInline = (style) => /^(inline|contents|ruby)/.test(style.display);
// A form's own properties are hidden by fields of the same name, such as "action" or "id".
const attribute = (element, name) => Element.prototype.getAttribute.call(element, name);

function childrenOf(element) {
  const slotted = element.assignedNodes?.() ?? [];
  return slotted.length ? slotted : (element.shadowRoot ?? element).childNodes;
}

function roleOf(element) {
  const tag = element.localName;
  if (tag === "input") return INPUT_ROLES[element.type] ?? "textbox";
  if (tag === "select") return element.multiple ? "listbox" : "combobox";
  if (ROLES.has(attribute(element, "role"))) return attribute(element, "role");
  if (tag === "a" && attribute(element, "href") !== null) return "link";
  if (tag === "button" || tag === "summary") return "button";
  const editor = element.isContentEditable && !element.parentElement?.isContentEditable;
  return tag === "textarea" || editor ? "textbox" : "";
}

/** The words that a reader sees in it, without the values of any fields. */
function wordsIn(node) {
  if (node.nodeType === Node.TEXT_NODE) return node.data;
  if (node.nodeType !== Node.ELEMENT_NODE || UNSEEN.has(node.localName)) return "";
  const style = getComputedStyle(node);
  if (style.display === "none" || node.matches("select, textarea")) return "";
  const words = Array.from(childrenOf(node), wordsIn).join("");
  if (words.trim()) return isInline(style) ? words : ` ${words} `;
  return ` ${attribute(node, "alt") ?? attribute(node, "aria-label") ?? ""} `;
}

/** All of an element's names, beginning with the one that a screen reader would say. */
function namesOf(element, role) {
  const root = element.getRootNode();
  const labellers = (attribute(element, "aria-labelledby") ?? "").split(/\s+/);
  const pressed = element.localName === "input" && role === "button";
  const names = [
    labellers.map((id) => root.getElementById(id)?.textContent ?? "").join(" "),
    attribute(element, "aria-label"),
    Array.from(element.labels ?? [], wordsIn).join(" "),
    TYPED_IN.has(role) ? "" : wordsIn(element),
    pressed ? element.value || (element.type === "image" ? "" : element.type) : "",
    attribute(element, "title"),
    attribute(element, "placeholder"),
  ];
  return [...new Set(names.map(squeezed).filter(Boolean))];
}

/** For an icon or a field with no name, the best clue that its markup gives. */
function clueTo(element) {
  const icon = element.querySelector("[class]:not(svg *, input, [tabindex])");
  const clues = ["name", "href", "class", "id"].map((name) => attribute(element, name));
  // A long clue is skipped rather than cut, since half a secret could not be found and hidden.
  const short = (each) => each && each !== "#" && each.length <= 80;
  const clue = [icon && attribute(icon, "class"), ...clues].find(short);
  const kind = !clue || element.matches(SHAPES) ? element.localName : "";
  return inert(squeezed(`${kind} ${clue ?? ""}`));
}

/** A computed colour as #rrggbb, or nothing unless it is opaque. */
function hexOf(colour) {
  const parts = /^rgb\((\d+), (\d+), (\d+)\)$/.exec(colour)?.slice(1);
  return parts && `#${parts.map((part) => Number(part).toString(16).padStart(2, "0")).join("")}`;
}

/** What tells apart the shapes of a drawing, or swatches that are nothing but a colour. */
function looksOf(element, role, name) {
  if (role === "drawing") return [`${element.clientWidth}×${element.clientHeight}`];
  if (element.matches(SHAPES) && element.ownerSVGElement) {
    const box = element.getBoundingClientRect();
    const whole = element.ownerSVGElement.getBoundingClientRect();
    const size = [box.width, box.height].map(Math.round).join("×");
    const centre = [box.x + box.width / 2 - whole.x, box.y + box.height / 2 - whole.y];
    const fill = hexOf(getComputedStyle(element).fill);
    return [fill, `${size} centred at ${centre.map(Math.round)}`].filter(Boolean);
  }
  if (name || element.firstElementChild || !/clickable|button|link/.test(role)) return [];
  const { backgroundColor, backgroundImage } = getComputedStyle(element);
  const plain = backgroundImage === "none" && getComputedStyle(element, ":before").content;
  return plain === "none" && hexOf(backgroundColor) ? [hexOf(backgroundColor)] : [];
}

/** The placeholder for each field that was given a secret, which the page may have respelled. */
const secretFields = new WeakMap();

function valueOf(element, role) {
  if (element.type === "password") return "•".repeat(element.value ? 6 : 0);
  if (secretFields.get(element)) return secretFields.get(element);
  if (element.type === "file") return Array.from(element.files, (file) => file.name).join(", ");
  if (!TYPED_IN.has(role)) return "";
  const announced = attribute(element, "aria-valuetext") ?? attribute(element, "aria-valuenow");
  return String(element.value ?? announced ?? element.innerText).trim();
}

const isDisabled = (element) =>
  element.matches(":disabled") || Boolean(element.closest("[aria-disabled=true]"));
const isChecked = (element) => element.checked === true || element.ariaChecked === "true";

function statesOf(element) {
  const open = element.localName === "summary" && element.parentElement.open;
  const expanded = element.localName === "summary" ? String(open) : element.ariaExpanded;
  const states = [
    /^(date|time|month|week|color|password)/.test(element.type ?? "") && element.type,
    element.type === "range" && `${element.min || 0} to ${element.max || 100}`,
    isChecked(element) && "checked",
    (element.ariaSelected === "true" || element.ariaPressed === "true") && "selected",
    { true: "expanded", false: "collapsed" }[expanded],
    element.required === true && "required",
    element.readOnly === true && "read-only",
    isDisabled(element) && "disabled",
    element.matches(":user-invalid")
      ? `invalid: ${inert(element.validationMessage)}`
      : element.ariaInvalid === "true" && "invalid",
  ];
  return states.filter(Boolean);
}

/**
 * Finds a point where a click would reach the element or its label. Returns the `part` to click and
 * the point's offset from its corner, or else the `cover` that is in the way.
 */
function aim(element) {
  const parts = [element, ...(element.labels ?? []), ...Array.from(element.children).slice(0, 5)];
  let [cover, inner] = [null, null];
  // Only scrolling brings a frame into view in the pages around it.
  for (const scrolled of window === top ? [false, true] : [true]) {
    for (const part of parts) {
      if (scrolled) part.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
      for (const box of part.getClientRects()) {
        for (const [across, down] of box.width && box.height ? POINTS : []) {
          const [x, y] = [box.left + box.width * across, box.top + box.height * down];
          const hit = part.getRootNode().elementFromPoint(x, y);
          // A link inside a label, or a button inside a row, would take the click for itself.
          const taker = hit?.closest("a[href], button");
          const diverted = taker && taker !== element && part.contains(taker);
          if (diverted && scrolled) inner ??= taker;
          if (hit && holds(part, hit) && !diverted) {
            const whole = part.getBoundingClientRect();
            return { part, x: x - whole.left - part.clientLeft, y: y - whole.top - part.clientTop };
          }
          if (scrolled && hit && !diverted && !hit.contains(part)) cover = hit;
        }
      }
    }
  }
  // A tab or a list item is often nothing but the link inside it.
  const isWrapper = inner && squeezed(wordsIn(inner)) === squeezed(wordsIn(element));
  return isWrapper ? aim(inner) : { cover: cover ?? inner };
}

/**
 * Whether `hit` is inside `part`. That includes what is shown through a slot, which is inside it on
 * the screen but not in the document.
 */
function holds(part, hit) {
  const slots = Array.from(part.querySelectorAll("slot"), (slot) => slot.assignedNodes());
  const slotted = slots.flat().some((node) => node.contains(hit) || node.parentNode === hit);
  return part.contains(hit) || slotted;
}

/** What is in the way of a frame at this point of the window, if anything is. */
function coverOver(x, y) {
  const hit = document.elementFromPoint(x, y);
  return hit && !hit.shadowRoot && !hit.matches("iframe, frame") ? describeCover(hit) : "";
}

/**
 * The text that Control+c would copy. A secret is never copied, since it could then be pasted at
 * any origin.
 */
function selectedText() {
  const field = document.activeElement;
  const hidden = field?.type === "password" || secretFields.get(field);
  return hidden ? "" : getSelection().toString().toWellFormed();
}

function labelOf(option) {
  const group = option.closest("optgroup")?.label;
  return squeezed(group ? `${group}: ${option.label}` : option.label);
}

function describeCover(cover) {
  let named = cover.closest("dialog, [role=dialog], [role=alertdialog]") ?? cover;
  if (!squeezed(wordsIn(named))) named = document.querySelector("dialog[open]") ?? named;
  const words = squeezed(wordsIn(named));
  return `<${named.localName}> ${words ? quoted(words) : `(${clueTo(named)})`}`;
}

/**
 * Returns the `Facts` of elements.py for a ref. `pointing` also aims at the element, and `typing`
 * or `keys` gives it the focus.
 */
function inspect(ref, { pointing, typing, keys, passive, secret }) {
  const element = elementOf(ref);
  if (!element) return null;
  const role = roleOf(element);
  const facts = {
    role,
    name: namesOf(element, role)[0] ?? "",
    type: element.localName === "input" ? element.type : element.localName,
    checked: isChecked(element),
    limit: element.maxLength ?? -1,
    options: Array.from(element.localName === "select" ? element.options : [], (option) => [
      labelOf(option).toWellFormed(),
      squeezed(option.label).toWellFormed(),
      option.value.toWellFormed(),
      option.matches(":disabled"),
    ]),
    problem: isDisabled(element) && !passive ? "is disabled" : "",
  };
  if (pointing) {
    const { part, x, y, cover } = aim(element);
    facts.point = part && { x, y };
    aimedAt = part;
    if (!part) facts.problem ||= cover ? `is covered by ${describeCover(cover)}` : "is not visible";
  }
  if (typing || keys) {
    element.focus();
    if (typing && element.readOnly) facts.problem ||= "is read-only";
    // Keys would go to whatever else has the focus.
    const why = typing ? "is hidden, or behind a dialog" : "cannot take keys. Use click on it";
    if (!element.matches(":focus, :focus-within")) facts.problem ||= why;
    if (typing && !facts.problem) secretFields.set(element, secret);
  }
  return facts;
}

let aimedAt = null;
