// What the details say about a span, as plain data. The pane draws it, and the search reads it.
// A block is one thing to fold and copy: { title, role, folded, pieces: [{ label, text, prose }] }.

const PROMPT = "gen_ai.input.messages";
const RESPONSE = "gen_ai.output.messages";
const INSTRUCTIONS = "gen_ai.system_instructions";
const TOOLS = "gen_ai.tool.definitions";
const ARGUMENTS = "gen_ai.tool.call.arguments";
const PLAIN = {
  "weir.payload": "Payload, as delivered",
  [ARGUMENTS]: "Arguments",
  "gen_ai.tool.call.result": "Result",
};
const CONTENT = new Set([...Object.keys(PLAIN), PROMPT, RESPONSE, INSTRUCTIONS, TOOLS]);
const LONG_CHARS = 600;

const lacksContent = (span) =>
  (span.kind === "model" && span.facts[PROMPT] == null) ||
  (span.kind === "tool" && span.facts[ARGUMENTS] == null);
const attributesOf = (span) => Object.entries(span.facts).filter(([key]) => !CONTENT.has(key));

/** Sentences about how the span came about, each with its tone. */
function notesOf(span) {
  const fact = (key) => span.facts[key];
  const read = (who, names) => names && `${who} untrusted text from: ${names.join(", ")}`;
  const earlier = fact("weir.repeat_of") || fact("weir.result_of");
  const waits = span.waiting
    ? "This is waiting for a person."
    : "A step below this one is waiting for a person.";
  return [
    [span.trouble && span.error == null && troubleInWords(span), span.trouble?.[1]],
    [fact("weir.parked") && waits, "clipped"],
    [earlier && `This did not run. It was given the result of an earlier call: ${earlier}`, "spilled"],
    [
      fact("weir.inherited") && "The fork took this from its parent session, and did not run it again.",
      "faint",
    ],
    [
      fact("weir.replayed") &&
        !fact("weir.inherited") &&
        "This was replayed from the journal. The run that did the work, and its cost, are not in this trace.",
      "faint",
    ],
    [isCrossing(span) && read(`${sender(span)} had read`, span.carries), "clipped"],
    [
      read(isCrossing(span) ? `By its end, ${receiver(span)} had read` : "Influenced by", span.read),
      "clipped",
    ],
  ].filter(([words]) => words);
}

function troubleInWords(span) {
  const [word, tone] = span.trouble;
  if (word === "no guard") return "This irreversible effect ran with no guard.";
  if (tone !== "refused") return null;
  const who = span.kind === "reply" ? sender(span) : (actorOf(span) ?? "It");
  return `The work was not done: ${who} ${word.replace("failed: ", "stopped with ")}.`;
}

function figuresOf(span, turn) {
  const fact = (key) => span.facts[key];
  const counted = (key, unit = "") => fact(key) != null && number(fact(key)) + unit;
  const timed = !turn.untimed && !isOpen(span);
  const cut = fact("weir.verdict") !== "passed" || span.kind === "tool";
  const paid = span.kind === "model" && !isOpen(span) && !(fact("weir.replayed") && !fact("weir.attempts"));
  return [
    ["Path", fact("weir.path")],
    ["Size", isCrossing(span) && bytesOfCap(span)],
    ["Verdict", fact("weir.verdict")],
    ["Before any cut", cut && counted("weir.bytes_before", " B")],
    [
      "Queued",
      !turn.untimed &&
        span.kind === "request" &&
        fact("weir.queued_s") != null &&
        duration(Number(fact("weir.queued_s"))),
    ],
    [
      "Took",
      isOpen(span) ? "It has not ended yet." : timed && span.kind !== "reply" && duration(span.seconds),
    ],
    ["Of which it waited", timed && span.waited && duration(span.waited)],
    ["Answered by", fact("weir.answered_by")],
    ["Replayed", span.replays && `${plural(span.replays, "time")} from the journal, without running again`],
    ["Stop", fact("weir.stop") ?? fact("gen_ai.response.finish_reasons")],
    ["Replies sent back as over the cap", fact("weir.oversize_replies")],
    ["Effect", fact("weir.effect")],
    ["Guard", span.unguarded ? "none" : fact("weir.guard")],
    ["Context", counted("weir.context_chars", " characters")],
    ["Input tokens", counted("gen_ai.usage.input_tokens")],
    ["Read from the cache", counted("gen_ai.usage.cache_read.input_tokens")],
    ["Written to the cache", counted("gen_ai.usage.cache_creation.input_tokens")],
    ["Output tokens", counted("gen_ai.usage.output_tokens")],
    ["Attempts", fact("weir.attempts") > 1 && fact("weir.attempts")],
    [
      "Cost",
      paid && (counted("gen_ai.usage.input_tokens") ? dollars(fact("weir.dollars")) : "no usage reported"),
    ],
    ["Digest", isCrossing(span) && fact("weir.digest")],
  ].filter(([, value]) => value != null && value !== false);
}

/** The error, the payload, or a tool's arguments and result. */
function plainBlocks(span) {
  const texts = Object.entries(PLAIN).map(([key, title]) => [title, span.facts[key]]);
  return [[span.facts["error.type"] ?? "Error", span.error, "error"], ...texts]
    .filter(([, text]) => text != null)
    .map(([title, text, role]) => ({ title, role, pieces: [{ text: indented(String(text)) }] }));
}

const responseBlocks = (span) => messageBlocks(span.facts[RESPONSE], "Response");

/** `toolNames` are those of the agent, for a trace that has no definitions of its tools. */
function promptBlocks(span, toolNames) {
  if (span.facts[PROMPT] == null && span.facts[INSTRUCTIONS] == null) return [];
  const parts = listIn(span.facts[INSTRUCTIONS]) ?? [
    { type: "text", content: span.facts[INSTRUCTIONS] ?? "" },
  ];
  const instructions = {
    title: "Instructions",
    role: "system",
    pieces: parts.map(pieceOf).filter((piece) => piece.text),
  };
  const messages = messageBlocks(span.facts[PROMPT], "Messages");
  for (const block of messages.slice(1, -1))
    block.folded = sum(block.pieces, (piece) => piece.text.length) > LONG_CHARS;
  return [instructions, toolsBlock(span.facts[TOOLS], toolNames), ...messages].filter(
    (block) => block?.pieces.length,
  );
}

function toolsBlock(definitions, names) {
  const tools = listIn(definitions);
  if (!tools && definitions != null)
    return { title: "Tools", role: "system", folded: true, pieces: [{ text: String(definitions) }] };
  if (!tools) {
    if (!Array.isArray(names) || !names.length) return null;
    const label = "This trace has only their names";
    return { title: `Tools (${names.length})`, role: "system", pieces: [{ label, text: names.join(", ") }] };
  }
  const pieces = tools.flatMap((tool) => [
    { label: tool.name, text: String(tool.description ?? ""), prose: true },
    { text: asText(tool.parameters) },
  ]);
  const preview = tools.map((tool) => tool.name).join(", ");
  return { title: `Tools (${tools.length})`, role: "system", folded: true, preview, pieces };
}

/** Text that is not a list of messages, such as one that a limit has cut, is shown as it is. */
function messageBlocks(recorded, otherwise) {
  if (recorded == null) return [];
  const messages = listIn(recorded);
  if (!messages?.every((message) => isListOfObjects(message.parts))) {
    return [{ title: otherwise, pieces: [{ text: indented(String(recorded)) }] }];
  }
  const called = new Map();
  return messages.flatMap(({ role, parts }) => {
    const blocks = [];
    for (const each of parts) {
      if (each.type === "tool_call") called.set(each.id, each.name);
      if (each.type === "tool_call_response") {
        const title = `Result of ${called.get(each.id) ?? "a tool"}`;
        blocks.push({ title, role: "tool", pieces: [{ text: asText(each.response) }] });
      } else if (blocks.length && blocks.at(-1).role === role) blocks.at(-1).pieces.push(pieceOf(each));
      else
        blocks.push({
          title: String(role).replace(/^./, (first) => first.toUpperCase()),
          role,
          pieces: [pieceOf(each)],
        });
    }
    return blocks;
  });
}

function pieceOf({ type, ...rest }) {
  if (type === "tool_call") return { label: `Calls ${rest.name}`, text: asText(rest.arguments) };
  if (type === "file")
    return { label: "File", text: [rest.mime_type, rest.file_id].filter(Boolean).join(", ") };
  if (type !== "text" && type !== "reasoning")
    return { label: String(type), text: Object.keys(rest).length ? asText(rest) : "" };
  const text = asText(rest.content);
  return { label: type === "reasoning" && "Reasoning", text, prose: text === rest.content };
}

const asText = (value) => indented(typeof value === "string" ? value : (JSON.stringify(value) ?? ""));
const isListOfObjects = (value) =>
  Array.isArray(value) && value.every((item) => item && typeof item === "object");

function listIn(text) {
  // A number keeps its digits where the browser allows it, since parsing would round a long one.
  const exact = (key, value, read) =>
    typeof value === "number" && JSON.rawJSON ? JSON.rawJSON(read.source) : value;
  try {
    const value = JSON.parse(text, exact);
    return isListOfObjects(value) ? value : null;
  } catch {
    return null;
  }
}

const textOfBlock = (block) =>
  block.pieces
    .flatMap((piece) => [piece.label, piece.text])
    .filter(Boolean)
    .join("\n");
const textOfBlocks = (blocks) =>
  blocks.map((block) => `## ${block.title}\n${textOfBlock(block)}`).join("\n\n");

/** The names of the tools of the agent that made this call. Spans are in the order of their tree. */
function toolNamesOf(span, turn) {
  let depth = span.depth;
  for (let index = turn.spans.findIndex((each) => each.id === span.id); index >= 0; index--) {
    const above = turn.spans[index];
    if (above.depth >= depth) continue;
    if (above.kind === "request") return above.facts["weir.tools"];
    depth = above.depth;
  }
  return undefined;
}
