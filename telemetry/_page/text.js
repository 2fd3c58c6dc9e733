"use strict";
// Text from a trace reaches the page only as text nodes, through `el`.

const UNSAFE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

const escape = (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`;
const number = (n) => Number(n ?? 0).toLocaleString("en");
const dollars = (n) => (n == null ? "unknown" : `$${Number(n).toFixed(n < 1 ? 4 : 2)}`);
const elided = (name) => (String(name).length > 20 ? `${name.slice(0, 7)}…${name.slice(-12)}` : name);
const plural = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;
const percent = (share) => `${share * 100}%`;
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const most = (items, of) => items.reduce((top, item) => Math.max(top, of(item)), 0);

function duration(seconds) {
  if (seconds < 1) return `${Number((seconds * 1000).toPrecision(3))} ms`;
  if (seconds < 60) return `${seconds.toFixed(2)} s`;
  const whole = Math.round(seconds);
  const [minutes, hours, days] = [60, 3600, 86400].map((unit) => Math.floor(whole / unit));
  if (!hours) return `${minutes} min ${whole % 60} s`;
  return days ? `${days} d ${hours % 24} h` : `${hours} h ${minutes % 60} min`;
}

function el(tag, { style = {}, ...attributes } = {}, ...children) {
  const node = document.createElement(tag);
  Object.assign(node.style, style);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat()) {
    if (child) node.append(child instanceof Node ? child : String(child).replace(UNSAFE, escape));
  }
  return node;
}

/** Indent JSON without parsing it into numbers, which would round large ones. */
function indented(text) {
  try {
    if (typeof JSON.parse(text) !== "object") return text;
  } catch {
    return text;
  }
  let depth = 0;
  const line = () => `\n${"  ".repeat(Math.min(depth, 20))}`;
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{}|\[]|[{}[\],:]/g, (token) => {
    if (token === "{" || token === "[") return (depth++, token + line());
    if (token === "}" || token === "]") return (depth--, line() + token);
    return token === "," ? token + line() : token === ":" ? ": " : token;
  });
}

function table(pairs) {
  const known = pairs.filter(([, value]) => value != null && value !== false);
  return el(
    "dl",
    {},
    known.flatMap(([name, value]) => [el("dt", {}, name), el("dd", {}, String(value))]),
  );
}

/** A mark with the first of these untrusted sources. The details have them all. */
function untrusted(sources) {
  const more = sources?.length > 1 ? ` +${sources.length - 1}` : "";
  return sources && el("span", { class: "untrusted" }, `untrusted: ${elided(sources[0])}${more}`);
}
