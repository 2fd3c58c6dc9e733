// Runs before the page's own scripts, to learn what takes the pointer and when the page is at rest.

const POINTER_EVENTS =
  /^(click|dblclick|contextmenu|dragstart|drop|(mouse|pointer)(down|over|enter))$/;
const CAUSES = `click contextmenu keydown input change mouseover mouseup wheel scroll
  load`.split(/\s+/);
const QUIET_MS = 80;
const SOON_MS = 150;
const LONGEST_MS = 1_000;

const listening = new WeakSet();
const timers = new Map();
const { addEventListener: listen } = EventTarget.prototype;
const { setTimeout: later, clearTimeout: cancel, open: openWindow } = window;
let [causedAt, changedAt, busyUntil] = [0, 0, 0];

const expectWithin = (ms) => (busyUntil = Math.max(busyUntil, performance.now() + ms));

EventTarget.prototype.addEventListener = function (type, ...rest) {
  if (this instanceof Element && POINTER_EVENTS.test(type)) listening.add(this);
  return listen.call(this ?? window, type, ...rest);
};

// A short timer that an action has set, such as a debounce, is a part of that action. A clock that
// sets its timer again and again is not, and stops counting a moment after the action.
window.setTimeout = (callback, ms = 0, ...rest) => {
  const [id, now] = [later(callback, ms, ...rest), performance.now()];
  if (now - causedAt < SOON_MS && ms <= LONGEST_MS) timers.set(id, now + Number(ms) + QUIET_MS);
  return id;
};
window.clearTimeout = (id) => {
  timers.delete(id);
  cancel(id);
};

// A navigation or a new tab takes a while to become a request that can be waited for.
window.open = (...given) => {
  expectWithin(2 * LONGEST_MS);
  return openWindow(...given);
};
window.navigation?.addEventListener("navigate", ({ destination }) => {
  if (!destination.sameDocument) expectWithin(LONGEST_MS / 2);
});
for (const type of ["click", "submit"]) {
  listen.call(window, type, ({ target, defaultPrevented }) => {
    const opens = target.closest?.(type === "click" ? "a[target=_blank]" : "[target=_blank]");
    if (opens && !defaultPrevented) expectWithin(2 * LONGEST_MS);
  });
}

// All sessions share Chromium's clipboard, so nothing may be pasted from it.
function refusePaste(event) {
  if (!event.isTrusted) return;
  event.preventDefault();
  event.stopImmediatePropagation();
}
listen.call(window, "paste", refusePaste, true);

for (const type of CAUSES) {
  const note = ({ isTrusted }) => {
    if (isTrusted || type === "change") causedAt = performance.now();
  };
  listen.call(window, type, note, { capture: type !== "load", passive: true });
}
new MutationObserver(() => (changedAt = performance.now())).observe(document, {
  subtree: true,
  childList: true,
  characterData: true,
  attributes: true,
});

/**
 * Whether the page is still changing. `waited` is the milliseconds since the network fell silent. A
 * page that never stops changing counts as settled after `LONGEST_MS` of that.
 */
function isBusy(waited) {
  const now = performance.now();
  for (const [id, due] of timers) if (due < now) timers.delete(id);
  const moves = ({ playState, effect }) =>
    playState === "running" && effect?.getComputedTiming().endTime <= LONGEST_MS;
  const changing = now - changedAt < QUIET_MS || document.getAnimations().some(moves);
  return (
    document.readyState !== "complete" ||
    now < Math.max(busyUntil, causedAt + QUIET_MS) ||
    timers.size > 0 ||
    (changing && waited < LONGEST_MS)
  );
}
