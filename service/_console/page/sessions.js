// The journal's sessions, filtered, searched and paged by the server.

const PAGE_SIZE = 50;
const SEARCH_PAUSE_MS = 200;
const LIST_MS = 3000;

/** A session's labels, without those that every listed session shares. */
function tellingLabels(item, items) {
  const telling = ([name, value]) => name !== "fork_of" && items.some((other) => other.labels[name] !== value);
  return Object.entries(item.labels).filter(telling).map(([name, value]) => `${name}: ${value}`);
}

function sessionRow(item, labels) {
  const notes = dotted(item.parent && `fork of ${shortId(item.parent)}`, item.questions > 0 && plural(item.questions, "question"), labels);
  const open = (event) => event.target.closest("a") || !getSelection().isCollapsed || (location.hash = sessionHref(item.id));
  return h(
    "tr",
    { onclick: open },
    h("td", {}, sessionLink(item.id)),
    h("td", {}, statusPill(item.status)),
    h("td", {}, excerpt(item.request)),
    h("td", { class: "aside-text" }, notes),
    h("td", { class: "figure" }, number(item.turns)),
    h("td", { class: "figure aside-text" }, moment(item.updated)),
  );
}

function sessionsView(root, signal, given) {
  // The cursors of the pages so far are in the history, so that Back returns to the same page.
  let cursors = history.state?.cursors ?? [];
  let next, pause;
  const search = h("input", { class: "entry", type: "search", "aria-label": "Search sessions", placeholder: "Search ids, labels, first requests and questions" });
  const options = Object.entries(STATUSES).map(([value, [words]]) => h("option", { value }, words));
  const status = h("select", { class: "entry", "aria-label": "Status" }, h("option", { value: "" }, "Any status"), options);
  search.value = given.get("q") ?? "";
  status.value = given.get("status") in STATUSES ? given.get("status") : "";

  const filters = () => ({ status: status.value, q: search.value.trim() });
  const wanted = () => `sessions?${query({ ...filters(), cursor: cursors.at(-1), limit: PAGE_SIZE })}`;
  const [rows, state, error, range] = [h("tbody"), h("div", { class: "session-state" }), errorLine(), h("p", { class: "aside-text", role: "status" })];
  const columns = ["Session", "Status", "First request", "Notes", "Turns", "Updated"];
  const grid = h("table", { class: "session-table", hidden: true }, h("thead", {}, h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)))), rows);
  const scroller = h("div", { class: "page-scroll", tabindex: -1 }, grid, state);
  const newer = button("Previous", () => cursors.length && go(cursors.slice(0, -1)), { "aria-disabled": "true" });
  const older = button("Next", () => next && go([...cursors, next]), { "aria-disabled": "true" });

  function go(pages) {
    [cursors, next] = [pages, null];
    const filtered = query(filters());
    history.replaceState({ cursors }, "", `#/sessions${filtered && "?"}${filtered}`);
    scroller.scrollTop = 0;
    refresh();
  }

  function emptyState() {
    if (next) return blank("No match so far", "The search has not reached the oldest sessions. Next carries it on.");
    if (cursors.length) return blank("There are no more sessions");
    if (!query(filters())) return blank("No sessions yet", "Every run that uses this journal is listed here, whichever process ran it.", h("a", { href: "#/chat" }, "Start a chat"));
    const clear = () => {
      search.value = status.value = "";
      search.focus();
      go([]);
    };
    return blank("No session matches", "Try other words, or another status.", button("Clear the filters", clear));
  }

  let shown;
  async function load() {
    const path = wanted();
    const page = await get(path, signal);
    if (path !== wanted()) return LIST_MS;
    [next, shown] = [page.next, path];
    const words = `${next || cursors.length ? `Page ${cursors.length + 1}: ` : ""}${plural(page.items.length, "session")}`;
    if (range.textContent !== words) fill(range, words);
    grid.hidden = !page.items.length;
    const listed = page.items.map((item) => [item, tellingLabels(item, page.items)]);
    sync(rows, listed.map(([item, labels]) => [item.id, [item, labels], () => sessionRow(item, labels)]));
    sync(state, [grid.hidden && ["empty", [path, next], emptyState]]);
    newer.ariaDisabled = !cursors.length;
    older.ariaDisabled = !next;
    error.say();
    return LIST_MS;
  }

  function failed(failure) {
    if (shown === wanted()) return error.say(failure.status ? failure.message : "");
    // The rows of the previous search must not be mistaken for the results of this one.
    [grid.hidden, shown] = [true, null];
    fill(range);
    sync(state, [["failed", failure.message, () => failedState("The sessions", failure)]]);
  }

  search.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(() => signal.aborted || go([]), SEARCH_PAUSE_MS);
  });
  search.addEventListener("keydown", (event) => event.key === "ArrowDown" && rows.querySelector("a")?.focus());
  status.addEventListener("change", () => go([]));
  rows.addEventListener("keydown", (event) => arrowTarget(event, [...rows.querySelectorAll("a")], event.target)?.focus());

  const head = h("div", { class: "page-head" }, pageHeading("Sessions"), h("div", { class: "session-filters", role: "search" }, search, status));
  fill(root, h("div", { class: "page-layout" }, head, h("div", { class: "page-foot" }, range, error, newer, older), scroller));
  sync(state, [["loading", 0, () => blank("Loading the sessions…")]]);
  const refresh = poll(signal, load, failed);
}
