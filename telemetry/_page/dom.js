// Changing the document without disturbing what a person has selected, focused or scrolled to.

/** Make the children of `parent` equal to `nodes`, and leave alone those that already are. */
function patch(parent, nodes) {
  const fresh = nodes.filter(Boolean);
  const present = [...parent.childNodes];
  fresh.forEach((node, index) => {
    const old = present[index];
    if (!old) parent.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (!old.isEqualNode(node)) patchNode(old, node);
  });
  for (const old of present.slice(fresh.length)) old.remove();
}

function patchNode(old, node) {
  if (old instanceof Text) {
    old.data = node.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!node.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of node.attributes) {
    if (old.getAttribute(name) === value) continue;
    // The content security policy forbids setting the attribute, and allows setting the property.
    if (name === "style") old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  patch(old, [...node.childNodes]);
}

const write = (parent, ...children) => patch(parent, [...el("div", {}, ...children).childNodes]);

function button(label, action, attributes = {}) {
  const node = el("button", { type: "button", class: "tv-small", ...attributes }, label);
  node.addEventListener("click", () => action(node));
  return node;
}

function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return node;
}

/** A part of the view that can be folded under its heading. */
function part(title, note, ...children) {
  const heading = el("summary", {}, el("h2", {}, title), " ", note);
  return el("details", { class: "tv-part", open: "" }, heading, ...children);
}

function copyButton(label, description, text) {
  const copy = async (node) => {
    node.textContent = (await toClipboard(text())) ? "Copied" : "Not copied";
    setTimeout(() => (node.textContent = label), 1500);
  };
  return button(label, copy, { "aria-label": description });
}

async function toClipboard(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // The clipboard API is missing on a page that is served over plain HTTP from another machine.
    const fill = (event) => {
      event.clipboardData.setData("text/plain", text);
      event.preventDefault();
    };
    document.addEventListener("copy", fill);
    const copied = document.execCommand("copy");
    document.removeEventListener("copy", fill);
    return copied;
  }
}
