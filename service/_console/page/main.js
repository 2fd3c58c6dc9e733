// Signing in, and choosing the view that the address names.

/** Each route has its pattern, its place in the navigation, its title and its view. The last is the default. */
const ROUTES = [
  [/^\/sessions\/([^/]+)\/parent$/, "chat", "Side by side", pairView],
  [/^\/sessions\/([^/]+)$/, "chat", "Session", chatView],
  [/^\/sessions$/, "sessions", "Sessions", sessionsView],
  [/^\/inbox$/, "inbox", "Inbox", inboxView],
  [/^\/map$/, "map", "Map", mapView],
  [/^/, "chat", "New chat", newChatView],
];

/** `visit` lasts while the caller is signed in, and `showing` while one view is shown. */
let [visit, showing] = [new AbortController(), new AbortController()];

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}

function route() {
  if (!app) return;
  showing.abort();
  showing = new AbortController();
  const [, path, search] = /^#?([^?]*)\??(.*)$/.exec(location.hash);
  const [pattern, place, title, view] = ROUTES.find(([each]) => each.test(path));
  const id = pattern.exec(path)[1];
  for (const link of byId("places").children) link.ariaCurrent = link.id === `to-${place}` ? "page" : null;
  // Chat leads back to the conversation that was left, as from a visit to the inbox.
  if (place === "chat") byId("to-chat").href = id ? `#${path}` : "#/chat";
  document.title = `${title} · ${app.name} · Weir console`;
  const root = byId("view");
  view(root, showing.signal, id ? decoded(id) : new URLSearchParams(search));
  if (!root.contains(document.activeElement)) root.querySelector("h1")?.focus();
}

function drawMasthead() {
  function signOut() {
    sessionStorage.removeItem(TOKEN_KEY);
    location.reload();
  }
  const simulated = /simulated/i.test(app?.model ?? "");
  byId("places").hidden = !app;
  fill(byId("app-name"), app?.name ?? "console");
  fill(
    byId("standing"),
    app?.model && h("span", { id: "model", class: `pill tone-${simulated ? "warn" : "plain"}`, title: app.model }, `Model: ${app.model}`),
    app?.caller && h("span", { id: "caller" }, app.caller),
    app && sessionStorage.getItem(TOKEN_KEY) && button("Sign out", signOut, { class: "btn small quiet" }),
  );
}

function leave() {
  visit.abort();
  showing.abort();
  app = undefined;
  drawMasthead();
}

function showSignIn({ detail: refusal }) {
  if (visit.signal.aborted) return;
  const tried = sessionStorage.getItem(TOKEN_KEY);
  sessionStorage.removeItem(TOKEN_KEY);
  leave();
  // A header can hold only these characters, and a request with others would fail as if the server were down.
  const input = h("input", { class: "entry", type: "password", required: true, autocomplete: "off", pattern: "[ -~]+", title: "A token has only ASCII characters." });
  const error = errorLine();
  function submit(event) {
    event.preventDefault();
    sessionStorage.setItem(TOKEN_KEY, input.value.trim());
    enter();
  }
  const fields = [labelled("Token", input, "It is kept in this tab only, until you close it."), error, h("button", { class: "btn primary" }, "Sign in")];
  fill(byId("view"), h("form", { class: "sign-in form-fields", onsubmit: submit }, pageHeading("Sign in"), h("p", {}, "The console shows every session, so it needs the token of a member of staff."), fields));
  document.title = "Sign in · Weir console";
  error.say(refusal.status === 403 ? refusal.message : tried && "That token was not accepted.");
  input.focus();
}

/** Ask who the caller is and what the app is, and again after a disconnection, since the code may have changed. */
function enter() {
  visit.abort();
  const { signal } = (visit = new AbortController());
  async function load() {
    const before = app;
    app = await get("app", signal);
    if (sameData(app, before)) return;
    drawMasthead();
    if (!before) watchInbox(signal);
    if (!before || location.hash === "#/map") route();
  }
  poll(signal, load, (error) => {
    const state = failedState("The console", error);
    if (!app && byId("view").textContent !== state.textContent) fill(byId("view"), state);
  });
}

server.addEventListener("refused", showSignIn);
addEventListener("hashchange", route);
drawMasthead();
enter();
