// Forms built from a JSON Schema. Each field is a `node`, and a `read` that gives its value or undefined.
// The browser checks what it can before a form is submitted, and the server checks the rest.

const MAX_FORM_DEPTH = 8;

/** With `secret`, all text is hidden as it is typed, since a schema does not say which field holds the secret. */
function schemaForm(schema, { label, value, secret = false }) {
  return fieldFor(schema ?? {}, { root: schema ?? {}, label, value, secret, required: true, depth: 0 });
}

function resolved(schema, root) {
  for (let hops = 0; isRecord(schema) && hops < MAX_FORM_DEPTH; hops++) {
    const { $ref, allOf, ...own } = schema;
    const step = (node, part) => node?.[part.replaceAll("~1", "/").replaceAll("~0", "~")];
    const target = $ref ? $ref.split("/").slice(1).reduce(step, root) : allOf?.length === 1 && allOf[0];
    if (!target) return schema;
    schema = { ...target, ...own };
  }
  return {};
}

const choicesOf = (schema) => ("const" in schema ? [schema.const] : schema.enum);

/** The fields of an object that can have only one value, such as a message's tag. */
function constantsOf(schema, root = schema) {
  const fields = Object.entries(resolved(schema, root).properties ?? {}).map(([name, each]) => [name, choicesOf(resolved(each, root))]);
  return Object.fromEntries(fields.filter(([, choices]) => choices?.length === 1).map(([name, [only]]) => [name, only]));
}

function fieldFor(given, place) {
  const schema = resolved(given, place.root);
  const { anyOf, oneOf, ...own } = schema;
  const options = anyOf ?? oneOf ?? (Array.isArray(schema.type) && schema.type.map((type) => ({ type })));
  // A class's docstring is written for models and programmers, so only a field's own description is help.
  place = { ...place, help: given.description ?? place.help, value: place.value === undefined ? schema.default : place.value };
  if (place.depth > MAX_FORM_DEPTH) return jsonField(schema, place);
  if (options) return unionField(options.map((option) => ({ ...own, description: undefined, ...resolved(option, place.root) })), place);
  if (choicesOf(schema)) return choiceField(choicesOf(schema), place);
  if (schema.type === "boolean") return choiceField([true, false], place);
  if (schema.type === "string") return textField(schema, place);
  if (schema.type === "integer" || schema.type === "number") return numberField(schema, place);
  if (schema.type === "array") return (schema.prefixItems ? tupleField : listField)(schema, place);
  if (schema.properties) return (place.required ? objectField : optionalField)(schema, place);
  if (schema.type === "object") return mappingField(schema, place);
  return jsonField(schema, place);
}

const inside = (place, more) => ({ root: place.root, secret: place.secret, depth: place.depth + 1, required: true, ...more });
const caption = (place) => [place.label, !place.required && h("span", { class: "optional" }, " (optional)")];
const simpleField = (control, place, read) => ({ node: labelled(caption(place), control, place.help), read });

function group(place, ...children) {
  return h("fieldset", { class: "form-group" }, h("legend", {}, caption(place)), place.help && hint(place.help), children);
}

function textField(schema, place) {
  const hidden = place.secret || schema.format === "password" || schema.writeOnly || /password|secret/i.test(place.label);
  const type = hidden ? "password" : { date: "date", email: "email", uri: "url" }[schema.format];
  const limits = { required: place.required, minlength: schema.minLength, maxlength: schema.maxLength };
  const example = { "date-time": "2030-01-31T09:00:00Z", time: "09:00:00", duration: "PT90S" }[schema.format];
  const input = type
    ? h("input", { class: "entry", type, autocomplete: "off", ...limits })
    : h("textarea", { class: "entry", rows: 1, placeholder: example, onkeydown: submitOnEnter, ...limits });
  input.value = typeof place.value === "string" ? place.value : "";
  // An emptied field must not fall back to a default that the person has just deleted.
  return simpleField(input, place, () => input.value || (schema.default ? "" : undefined));
}

/** Enter submits and Shift+Enter breaks the line. An Enter that ends an input method's composition does neither. */
function submitOnEnter(event) {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  event.target.form.requestSubmit();
}

function numberField(schema, place) {
  const whole = schema.type === "integer";
  const min = schema.minimum ?? (schema.exclusiveMinimum == null ? null : schema.exclusiveMinimum + Number(whole));
  const max = schema.maximum ?? (schema.exclusiveMaximum == null ? null : schema.exclusiveMaximum - Number(whole));
  const input = h("input", { class: "entry", type: "number", step: whole ? 1 : "any", min, max, required: place.required });
  input.value = place.value == null ? "" : JSON.stringify(place.value);
  const exact = (text) => (/^-?[1-9]\d*$/.test(text) ? parseJson(text) : Number(text));
  return simpleField(input, place, () => (input.value ? exact(input.value) : undefined));
}

function choiceField(choices, place) {
  const name = (choice) => (typeof choice === "boolean" ? (choice ? "Yes" : "No") : typeof choice === "string" ? choice : JSON.stringify(choice));
  const select = h(
    "select",
    { class: "entry", required: place.required },
    h("option", { value: "" }, place.required ? "Choose…" : "Not set"),
    choices.map((choice, index) => h("option", { value: index }, name(choice))),
  );
  select.selectedIndex = choices.findIndex((choice) => sameData(choice, place.value)) + 1;
  return simpleField(select, place, () => choices[select.selectedIndex - 1]);
}

function jsonField(schema, place) {
  const attributes = { class: "entry", required: place.required, spellcheck: "false", autocomplete: "off" };
  const input = place.secret ? h("input", { type: "password", ...attributes }) : h("textarea", { rows: 2, ...attributes });
  input.value = place.value == null ? "" : JSON.stringify(place.value);
  const help = [place.help, "Write JSON. Anything else is sent as a string."].filter(Boolean).join(" ");
  return simpleField(input, { ...place, help }, () => (input.value.trim() ? pinValue(input.value) : undefined));
}

function objectField(schema, place) {
  const constants = constantsOf(schema, place.root);
  const fields = Object.entries(schema.properties)
    .filter(([name]) => !Object.hasOwn(constants, name))
    .map(([name, each]) => {
      const required = schema.required?.includes(name) ?? false;
      return [name, fieldFor(each, inside(place, { label: name, required, value: place.value?.[name] }))];
    });
  const nodes = fields.map(([, field]) => field.node);
  const values = () => fields.map(([name, field]) => [name, field.read()]).filter(([, value]) => value !== undefined);
  return {
    node: place.depth && !place.bare ? group(place, nodes) : h("div", { class: "form-fields" }, nodes),
    read: () => ({ ...constants, ...Object.fromEntries(values()) }),
  };
}

/** An object that can be left out. Its fields are built only when it is wanted, since its type may hold itself. */
function optionalField(schema, place) {
  const [box, slot] = [h("input", { type: "checkbox", checked: place.value != null }), h("div", { class: "form-group" })];
  let field;
  function show() {
    if (box.checked) field ??= objectField(schema, { ...place, bare: true });
    slot.hidden = !box.checked;
    fill(slot, box.checked && field.node);
  }
  box.addEventListener("change", show);
  show();
  return {
    node: h("div", { class: "form-field" }, h("label", {}, box, " ", caption(place)), place.help && hint(place.help), slot),
    read: () => (box.checked ? field.read() : undefined),
  };
}

function unionField(options, place) {
  const kinds = options.filter((option) => option.type !== "null");
  if (kinds.length && kinds.length < options.length) {
    const field = unionField(kinds, { ...place, required: false });
    const empty = place.required || place.value != null ? null : undefined;
    return { node: field.node, read: () => field.read() ?? empty };
  }
  if (kinds.length < 2) return fieldFor(kinds[0] ?? {}, { ...place, value: place.value ?? null });
  if (kinds.every(choicesOf)) return choiceField(kinds.flatMap(choicesOf), place);

  const names = kinds.map((kind, index) => kind.title ?? kind.type ?? `Option ${index + 1}`);
  const given = kinds.findIndex((kind) => fits(place.value, kind, place.root));
  const picker = choiceField(names, { ...place, value: names[given] });
  const [select, slot, fields] = [picker.node.querySelector("select"), h("div", { class: "form-group" }), []];
  const chosen = () => select.selectedIndex - 1;
  function show() {
    const index = chosen();
    const value = index === given ? place.value : null;
    if (index >= 0) fields[index] ??= fieldFor(kinds[index], inside(place, { label: names[index], value, bare: true }));
    slot.hidden = index < 0;
    fill(slot, fields[index]?.node);
  }
  select.addEventListener("change", show);
  show();
  picker.node.append(slot);
  return { node: picker.node, read: () => fields[chosen()]?.read() };
}

function fits(value, schema, root) {
  if (value == null) return false;
  if (Array.isArray(value)) return schema.type === "array";
  if (!isRecord(value)) return schema.type === typeof value || (schema.type === "integer" && Number.isInteger(value));
  return schema.type === "object" && Object.entries(constantsOf(schema, root)).every(([name, only]) => value[name] === only);
}

function tupleField(schema, place) {
  const fields = schema.prefixItems.map((each, index) =>
    fieldFor(each, inside(place, { label: `${place.label} ${index + 1}`, required: place.required, value: place.value?.[index] })),
  );
  function read() {
    const values = fields.map((field) => field.read());
    return values.some((value) => value !== undefined) ? values : undefined;
  }
  return { node: group(place, fields.map((field) => field.node)), read };
}

/** Fields that can be added and removed. `make` gets a label and any first value. */
function rowsField(place, values, make, max = Infinity) {
  const [rows, box] = [new Set(), h("div", { class: "form-fields" })];
  const adder = button("Add", () => add().querySelector("input, textarea, select, button").focus(), {
    class: "btn small",
    "aria-label": `Add to ${place.label}`,
  });
  let made = 0;
  function add(value) {
    const label = `${place.label} ${++made}`;
    const field = make(label, value);
    function remove() {
      rows.delete(field);
      node.remove();
      adder.hidden = false;
      adder.focus();
    }
    const node = h("div", { class: "form-row" }, field.node, button("Remove", remove, { class: "btn small quiet", "aria-label": `Remove ${label}` }));
    rows.add(field);
    box.append(node);
    adder.hidden = rows.size >= max;
    return node;
  }
  values.forEach((value) => add(value));
  const wanted = () => rows.size || place.required || values.length;
  return { node: group(place, box, adder), read: () => (wanted() ? [...rows].map((field) => field.read()) : undefined) };
}

function listField(schema, place) {
  const least = Array.from({ length: place.required ? Math.min(schema.minItems ?? 0, 20) : 0 });
  const make = (label, value) => fieldFor(schema.items ?? {}, inside(place, { label, value }));
  return rowsField(place, Array.isArray(place.value) ? place.value : least, make, schema.maxItems);
}

function mappingField(schema, place) {
  const entry = { type: "object", properties: { key: { type: "string" }, value: schema.additionalProperties ?? {} }, required: ["key", "value"] };
  const entries = Object.entries(isRecord(place.value) ? place.value : {}).map(([key, value]) => ({ key, value }));
  const rows = rowsField(place, entries, (label, value) => fieldFor(entry, inside(place, { label, value })));
  return { node: rows.node, read: () => rows.read() && Object.fromEntries(rows.read().map(({ key, value }) => [key, value])) };
}

/** Whether the app's request has nothing to fill in but its text. */
function requestIsOnlyText() {
  const [schema, constants] = [resolved(app.request_schema, app.request_schema), constantsOf(app.request_schema)];
  return Boolean(app.text_field) && Object.keys(schema.properties ?? {}).every((name) => name === app.text_field || name in constants);
}

/** The app's request, as a form of all its fields if `whole`, and otherwise as one box for its text. */
function requestForm(label, value, whole) {
  if (whole) return schemaForm(app.request_schema, { label, value });
  const input = h("textarea", { class: "entry", rows: 2, required: true, "aria-label": label, onkeydown: submitOnEnter });
  input.value = value?.[app.text_field] ?? "";
  return { node: input, read: () => ({ ...constantsOf(app.request_schema), ...value, [app.text_field]: input.value }) };
}
