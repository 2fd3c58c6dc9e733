// Requests to the server, the state of the connection, and polling.

const TOKEN_KEY = `weir-token:${location.pathname}`;
const REQUEST_TIMEOUT_MS = 60_000;
const RETRY_MS = 1500;

/** The server's answer to `api/app`, once the caller has been let in. */
let app;

/** Fires `refused` when the caller must sign in, and `reconnected` when the server answers again. */
const server = new EventTarget();

class ApiError extends Error {
  /** A `status` of 0 means that the server was not reached. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

let connected = true;

function setConnected(now) {
  if (now === connected) return;
  connected = now;
  const words = "The server cannot be reached, so what you see may be out of date. The console keeps trying.";
  fill(byId("connection"), !now && h("p", {}, h("b", {}, "Disconnected. "), words));
  document.body.classList.toggle("disconnected", !now);
  if (!now) return;
  announce("The server is back.");
  server.dispatchEvent(new Event("reconnected"));
}

/** Integers too large for a double keep their digits, since an approval covers exactly what it shows. */
function parseJson(text) {
  if (!JSON.rawJSON || !/\d{16}/.test(text)) return JSON.parse(text);
  const isHuge = (value, source) => typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
  return JSON.parse(text, (key, value, { source }) => (isHuge(value, source) ? JSON.rawJSON(source) : value));
}

/** The body of a successful answer, as a blob. Anything else is thrown as an `ApiError`. */
async function download(path, { signal, headers, ...options } = {}) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  let response, body;
  try {
    response = await fetch(`api/${path}`, {
      ...options,
      cache: "no-store",
      headers: { ...headers, ...(token && { Authorization: `Bearer ${token}` }) },
      signal: AbortSignal.any([AbortSignal.timeout(REQUEST_TIMEOUT_MS), signal].filter(Boolean)),
    });
    body = await response.blob();
  } catch {
    signal?.throwIfAborted();
  }
  const error = body && !response.ok && (await body.text().then((text) => JSON.parse(text).error).catch(() => null));
  // A proxy answers with one of these, and not in the API's format, when the server behind it is down.
  const reached = Boolean(body) && (Boolean(error) || ![502, 503, 504].includes(response.status));
  setConnected(reached);
  if (!reached) throw new ApiError(0, "The server cannot be reached.");
  if (response.ok) return body;
  const failure = new ApiError(response.status, error?.message ?? `The server answered with status ${response.status}.`);
  if (response.status === 401 || (response.status === 403 && ["app", "inbox"].includes(path))) {
    server.dispatchEvent(new CustomEvent("refused", { detail: failure }));
  }
  throw failure;
}

async function get(path, signal) {
  const text = await (await download(path, { signal })).text();
  signal?.throwIfAborted();
  return parseJson(text);
}

async function post(path, body = {}, key = undefined) {
  const headers = { "Content-Type": "application/json", ...(key && { "Idempotency-Key": key }) };
  return parseJson(await (await download(path, { method: "POST", headers, body: JSON.stringify(body) })).text());
}

const sessionPath = (id, ...rest) => ["sessions", id, ...rest].map(encodeURIComponent).join("/");
const query = (values) => new URLSearchParams(Object.entries(values).filter(([, value]) => value)).toString();

/**
 * Makes a function that returns the same idempotency key until the body changes, so that a retry does nothing
 * twice.
 */
function keyKeeper() {
  let last, key;
  return (body) => {
    const text = JSON.stringify(body);
    if (text !== last) [last, key] = [text, crypto.getRandomValues(new Uint32Array(4)).join("-")];
    return key;
  };
}

/** Save a file. Its type is dropped, so that a browser never opens it in the console's origin. */
async function save(path, name) {
  const url = URL.createObjectURL(new Blob([await download(path)], { type: "application/octet-stream" }));
  h("a", { href: url, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(url), 10_000);
}

/**
 * Run `work` until `signal` aborts, one run at a time, and only while the tab is visible. It returns the
 * milliseconds until its next run, or nothing to rest. An `ApiError` goes to `failed`, and is tried again.
 * The function that is returned asks for a run at once.
 */
function poll(signal, work, failed) {
  let timer, busy, again;
  async function run() {
    clearTimeout(timer);
    if (signal.aborted || document.hidden) return;
    if (busy) return void (again = true);
    [busy, again] = [true, false];
    let delay = RETRY_MS;
    try {
      delay = await work();
    } catch (error) {
      if (signal.aborted) return;
      if (error instanceof ApiError) failed(error);
      else reportError(error);
    }
    busy = false;
    if (again || delay != null) timer = setTimeout(run, again ? 0 : delay);
  }
  document.addEventListener("visibilitychange", run, { signal });
  server.addEventListener("reconnected", run, { signal });
  queueMicrotask(run);
  return run;
}

/** What a view shows when it has nothing yet and its request has failed. */
function failedState(what, error) {
  if (!error.status) return blank("Waiting for the server", `${what} will be shown as soon as it answers.`);
  const state = blank(`${what} cannot be shown`, error.message);
  state.classList.add("tone-bad");
  state.setAttribute("role", "alert");
  return state;
}
