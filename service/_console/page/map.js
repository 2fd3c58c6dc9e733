// The app's actors as a diagram. It is drawn as a tree from left to right, so that no lines cross: an actor
// that several others call is drawn in full once, and named again at each of its other edges.

/** Trees of `{name, edge, again, children}`. Breadth first, so each actor is in full where it is nearest the user. */
function actorTrees(edges) {
  const [placed, roots] = [new Set(), []];
  const called = new Set(edges.map((edge) => edge.receiver));
  const senders = edges.map((edge) => edge.sender).sort((a, b) => called.has(a) - called.has(b));
  for (const name of senders) {
    if (placed.has(name)) continue;
    placed.add(name);
    const queue = [{ name, children: [] }];
    roots.push(queue[0]);
    for (const node of queue) {
      for (const edge of edges.filter(({ sender }) => sender === node.name)) {
        const child = { name: edge.receiver, edge, again: placed.has(edge.receiver), children: [] };
        node.children.push(child);
        placed.add(child.name);
        if (!child.again) queue.push(child);
      }
    }
  }
  return roots;
}

function edgeView(edge, position) {
  const cap = (bytes) => h("span", { class: "map-cap" }, bytes == null ? "" : `≤ ${number(bytes)} B`);
  const unseen = (words) => h("span", { class: "unseen" }, words);
  const reply = edge.reply ? [unseen("and gets back "), h("i", { "aria-hidden": "true" }, "← "), edge.reply, " ", cap(edge.max_reply_bytes)] : "no reply";
  return h(
    "div",
    { class: `map-edge ${position}` },
    h("p", { class: "map-request" }, unseen(`${edge.sender} sends `), h("b", {}, edge.request), " ", cap(edge.max_request_bytes)),
    h("p", { class: "map-reply" }, reply, unseen(" from")),
  );
}

function diagram(edges, exposed) {
  const cells = [];
  const rowsOf = (node) => (node.rows ??= sum(node.children, rowsOf) || 1);
  function place(node, row, depth, position) {
    const put = (cell, column) => {
      cell.style.gridArea = `${row} / ${column} / span ${rowsOf(node)}`;
      cells.push(cell);
    };
    const kind = !node.edge ? "outside" : app.agents.includes(node.name) ? "agent" : "code";
    const words = node.again ? "also drawn elsewhere" : { outside: "", agent: "agent", code: "code" }[kind];
    const box = h("div", { class: `map-actor is-${kind} ${node.again ? "is-again" : ""}` }, h("b", {}, node.name), hint(words), exposed.has(node.name) && pill("no guard", "bad"));
    if (node.edge) put(edgeView(node.edge, position), 2 * depth);
    put(h("div", { class: `map-stop ${node.children.length ? "calls" : ""}` }, box), 2 * depth + 1);
    let top = row;
    node.children.forEach((child, index) => {
      place(child, top, depth + 1, `${index ? "joins-up" : ""} ${index < node.children.length - 1 ? "joins-down" : ""}`);
      top += rowsOf(child);
    });
  }
  let row = 1;
  for (const tree of actorTrees(edges)) {
    place(tree, row, 0);
    row += rowsOf(tree);
  }
  return h("div", { class: "map-scroll", tabindex: 0, role: "group", "aria-label": "Actors and the messages between them" }, h("div", { class: "map-grid" }, cells));
}

function toolsView([agent, tools]) {
  const marks = (tool) => [tool.irreversible && pill("can be irreversible", "bad"), tool.approval && pill("approval"), tool.untrusted && pill("reads untrusted text")];
  const items = tools.map((tool) => h("li", {}, h("code", {}, tool.subject), marks(tool)));
  return tools.length > 0 && h("section", {}, h("h3", {}, agent), h("ul", {}, items));
}

function unguardedView({ source, way, effect, remedy }) {
  const steps = [source, ...way, effect].flatMap((name, index) => [index > 0 && " → ", h("code", {}, name)]);
  return h("li", { class: "callout tone-bad" }, h("p", {}, steps), h("p", {}, remedy));
}

function mapView(root) {
  const { edges, unguarded_paths: paths } = app;
  const actors = new Set(edges.map((edge) => edge.receiver));
  const exposed = new Set(paths.map((path) => path.way.at(-1)));
  const legend = "Each edge has its request above the line and its reply below, with the most bytes that may cross.";
  const content = [
    diagram(edges, exposed),
    Object.values(app.tools).some((tools) => tools.length) && [h("h2", {}, "Tools"), h("div", { class: "map-tools" }, Object.entries(app.tools).map(toolsView))],
    h("h2", {}, "Unguarded paths"),
    hint(paths.length ? "On each of these, untrusted text can lead to an irreversible effect that nothing guards." : "None. No untrusted source that the app declares leads to an irreversible effect without a guard."),
    h("ul", { class: "unguarded-paths" }, paths.map(unguardedView)),
  ];
  fill(
    root,
    h(
      "div",
      { class: "page-layout" },
      h("div", { class: "page-head" }, pageHeading("Map"), hint(`${plural(actors.size, "actor")}. ${legend}`)),
      h("div", { class: "page-scroll padded" }, edges.length ? content : blank("This app has no boundaries to draw")),
    ),
  );
}
