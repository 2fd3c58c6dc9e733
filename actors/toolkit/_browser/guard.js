// Stops the events that would work a committing control, before the page's own handlers see them.

const PRESSES = "pointerdown mousedown pointerup mouseup click dblclick keydown keyup".split(" ");

let guarded = new Set();
let stopped = null;
let held = null; // the stopped press that `takeStopped` last reported

function stop(event, control, pressed) {
  event.preventDefault();
  event.stopImmediatePropagation();
  stopped ??= { control, pressed };
}

function stopPress(event) {
  const control = guarded.size && event.composedPath().find((each) => guarded.has(each));
  if (!control || (event.key && !["Enter", " "].includes(event.key))) return;
  // The browser will refuse such a form by itself, and say what is wrong with it.
  const { form, formNoValidate, type } = control;
  const checked = type === "submit" && form && !(form.noValidate || formNoValidate);
  if (!(checked && form.matches(":invalid") && postsTo(control))) stop(event, control, control);
}

function stopSubmit(event) {
  const isItsButton = ({ form, type }) => form === event.target && /submit|image|button/.test(type);
  const control = [...guarded].find(isItsButton);
  if (control) stop(event, control, event.submitter ?? event.target);
}

for (const type of PRESSES) listen.call(window, type, stopPress, true);
listen.call(window, "submit", stopSubmit, true);

function guard(list) {
  guarded = new Set(list.map(elementOf).filter(Boolean));
}

/** The ref of the control that was stopped since this was last asked, and what its form holds. */
function takeStopped() {
  if (!stopped) return null;
  const { control } = (held = stopped);
  stopped = null;
  const entries = control.form ? [...new FormData(control.form)] : [];
  const fields = entries.map(([name, value]) => [name, value.name ?? value]);
  return { ref: refs.get(control), fields };
}

const isHolding = () => Boolean(held?.pressed.isConnected);

/** Lift the guard, and give what is to be clicked. A form with no button is submitted here. */
function release() {
  guarded = new Set();
  if (held.pressed.localName !== "form") return held.pressed;
  HTMLFormElement.prototype.requestSubmit.call(held.pressed);
  return null;
}
