// Requests, replies and other data, shown as text.

const isRecord = (value) => value != null && typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON?.(value);
const sameData = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** All of a value: an object as its fields, a string as it reads, and anything else as JSON. */
function dataView(value, depth = 0) {
  if (typeof value === "string" && value.trim()) return h("span", { class: "prose" }, value);
  if (isRecord(value) && Object.keys(value).length && depth < 2) {
    const rows = Object.entries(value).map(([name, each]) => [h("dt", {}, name), h("dd", {}, dataView(each, depth + 1))]);
    return h("dl", { class: "data-fields" }, rows);
  }
  const json = JSON.stringify(value ?? null);
  return h("code", { class: "data-json" }, json.length > 60 ? JSON.stringify(value, null, 2) : json);
}

/** The name of the field that holds a message's main text, as in Text, GiveUp, Outcome and Report. */
function wordsField(message) {
  const names = isRecord(message) ? [app.text_field, "text", "summary", "reason"] : [];
  return names.find((name) => name && typeof message[name] === "string" && message[name]);
}

const wordsOf = (message) => (typeof message === "string" ? message : (message?.[wordsField(message)] ?? JSON.stringify(message)));

/** A message as its words, with any other fields folded away. One without words is shown as its fields. */
function messageView(message) {
  const field = wordsField(message);
  if (!field) return dataView(message);
  const { [field]: words, ...rest } = message;
  const more = Object.entries(rest).some(([name, value]) => name !== "type" && value != null);
  return [dataView(words), more && h("details", { class: "fold" }, h("summary", {}, "Other fields"), dataView(rest))];
}

/** Extract the text from the start of a request's JSON, which may be truncated anywhere. */
function excerpt(json) {
  const strings = [...(json ?? "").matchAll(/"([^"\\]*)"\s*:\s*"((?:[^"\\]|\\u[\da-fA-F]{4}|\\[^u])*)("?)/g)];
  const [, , words, closed] = strings.find(([, name]) => name === (app.text_field ?? "text")) ?? [];
  try {
    return words ? JSON.parse(`"${words}"`) + (closed ? "" : "…") : json;
  } catch {
    return json;
  }
}

/** A pin as it was typed: JSON if it reads as that, as on the command line, and otherwise a string. */
function pinValue(text) {
  try {
    return parseJson(text);
  } catch {
    return text;
  }
}

/** An input for each of these pins. `read` gives those that were filled in. */
function pinInputs(names, current = {}) {
  const placeholder = (name) => (name in current ? JSON.stringify(current[name]) : null);
  const inputs = names.map((name) => [name, h("input", { class: "entry", autocomplete: "off", placeholder: placeholder(name) })]);
  const typed = () => inputs.filter(([, input]) => input.value.trim());
  return {
    node: h("div", { class: "pin-inputs" }, inputs.map(([name, input]) => labelled(name, input))),
    read: () => Object.fromEntries(typed().map(([name, input]) => [name, pinValue(input.value.trim())])),
  };
}
