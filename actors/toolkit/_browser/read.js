// A document as lines of text, in which each control has a ref.

const MAX_CHARS = 2_000_000;
const MAX_NAME_CHARS = 300;
const FEW_OPTIONS_CHARS = 200;
const MANY_LINKS = 8;
const FEW_SHAPES = 12;
const CONTROLS = "a[href], button, input, select, textarea, summary, [role], [onclick]";
const HOLDERS = `ul, ol, dialog, [role=dialog], [role=listbox], [role=menu], [role=menubar],
  [role=tablist], [role=tree]`;
const HANDLERS = ["onclick", "onmousedown", "ondblclick", "onmouseover", "onmouseenter"];
const REGIONS = [
  ["dialog", "dialog, [role=dialog], [role=alertdialog], [aria-modal=true]"],
  ["message", "[role=alert], [role=status], [aria-live=assertive], .alert, .toast, .flash"],
  ["main", "main, [role=main]"],
  ["navigation", "nav, [role=navigation], [role=menubar]"],
  ["sidebar", "aside:not(main *, [role=main] *, article *), [role=complementary]"],
  ["header", "header:not(main *, [role=main] *, article *, section *), [role=banner]"],
  ["footer", "footer:not(main *, [role=main] *, article *, section *), [role=contentinfo]"],
];
const ANY_REGION = REGIONS.map(([, selector]) => selector).join();

const documentId = Math.random().toString(36);
const refs = new WeakMap();
const elements = new Map();

function elementOf(ref) {
  const element = elements.get(ref)?.deref();
  return element?.isConnected ? element : null;
}

const hasHandler = (element) =>
  listening.has(element) || HANDLERS.some((name) => element[name]) || element.draggable === true;

/** A simple drawing that takes the pointer has its shapes listed, as places to aim or drop at. */
function isSketch(svg) {
  const shapes = Array.from(svg.querySelectorAll(SHAPES));
  return shapes.length <= FEW_SHAPES && [svg, ...shapes].some(hasHandler);
}

/** A list often has one handler for all its items, as when they are sorted by dragging. */
const isHandledByList = (element) =>
  element.localName === "li" &&
  element.parentElement?.matches("ul, ol") &&
  hasHandler(element.parentElement) &&
  !element.querySelector(CONTROLS);

/** A hidden checkbox or file field is worked through its label. */
function standsFor(element) {
  const field = element.localName === "label" && element.control;
  return field && /checkbox|radio|file/.test(field.type) && !isShown(field) ? field : null;
}

class Reader {
  constructor(nextRef, wanted) {
    Object.assign(this, { nextRef, wanted, lines: [], regions: [], controls: {}, chars: 0 });
    this.target = document.querySelector(":target");
    this.hasMain = Array.from(document.querySelectorAll("main, [role=main]")).some(isShown);
    this.line = { text: "" };
    this.lists = [];
  }

  read() {
    const region = this.region(this.hasMain ? "other" : "main", "");
    const [root, within] = [document.body ?? document.documentElement, { region, cursor: "auto" }];
    if (root.isContentEditable) this.control(root, "textbox", within); // a rich text editor's frame
    else this.children(root, within);
    this.end();
    this.lists.forEach((list) => this.list(...list));
    const { lines, regions, controls, nextRef } = this;
    const status = performance.getEntriesByType("navigation")[0]?.responseStatus ?? 0;
    const [title, cut] = [withRefs(inert(squeezed(document.title))), this.chars > MAX_CHARS];
    return { id: documentId, title, status, lines, regions, controls, nextRef, cut };
  }

  region(kind, name) {
    return this.regions.push({ kind, name: withRefs(inert(squeezed(name))) }) - 1;
  }

  ref(element) {
    if (!refs.has(element)) {
      refs.set(element, `e${this.nextRef++}`);
      elements.set(refs.get(element), new WeakRef(element));
    }
    return refs.get(element);
  }

  write(text, within) {
    const { line } = this;
    if (/^ ?$/.test(line.text.slice(-1)) && !within.pre) text = text.trimStart();
    if (!text) return;
    line.text += text.slice(0, Math.max(MAX_CHARS - this.chars, 0)).toWellFormed();
    this.chars += text.length;
    this.afterMark = false;
    if (text.trim()) this.lastLink = "";
    line.region ??= within.region;
    line.level ||= within.level;
  }

  mark(text, within) {
    const joins = /[^\s(\[“‘]/.test(this.line.text.slice(-1));
    this.write(joins ? ` ${text}` : text, within);
    this.afterMark = true;
  }

  end(within) {
    if (within?.row) return this.write(" ", within);
    const text = withRefs(this.line.text.trimEnd());
    if (/[^\s|]/.test(text) || this.line.frame) {
      this.lines.push({ ...this.line, text });
      this.line = { text: "" };
    } else {
      this.line = { text: "", target: this.line.target };
    }
  }

  children(element, within) {
    const closed = element.localName === "details" && !element.open;
    for (const child of childrenOf(element)) {
      if (this.chars > MAX_CHARS) return;
      if (closed && child.localName !== "summary") continue;
      if (child.nodeType === Node.TEXT_NODE) this.text(child, within);
      else if (child.nodeType === Node.ELEMENT_NODE) this.element(child, within);
    }
  }

  text(node, within) {
    if (within.named || within.hidden) return;
    const rows = within.pre ? node.data.split("\n") : [node.data.replace(/\s+/g, " ")];
    for (const [number, row] of rows.entries()) {
      if (number) this.end();
      const joins = this.afterMark && /^[\p{L}\p{N}(\[]/u.test(row);
      this.write(inert(joins ? ` ${row}` : row), within);
      if (this.wanted && node.parentElement && row.toLowerCase().includes(this.wanted)) {
        this.line.near ??= this.ref(node.parentElement);
      }
    }
  }

  element(element, outer) {
    const tag = element.localName;
    if (UNSEEN.has(tag)) return;
    const style = getComputedStyle(element);
    if (style.display === "none") return;
    const within = this.enter(element, style, outer);
    const cell = style.display === "table-cell" && outer.row;
    const inline = cell || (isInline(style) && !(outer.inDrawing && element.matches(SHAPES)));
    const breaks = tag === "br" || !inline || within.region !== outer.region;
    if (breaks) this.end(outer);
    if (cell && element.previousElementSibling) this.write(" | ", outer);
    if (element === this.target) this.line.target = true;
    if (within.hidden) this.children(element, within);
    else this.content(element, style, outer, within);
    if (breaks) this.end(outer);
  }

  /** The state that the element's descendants inherit, such as their region and heading level. */
  enter(element, style, outer) {
    const heading = attribute(element, "role") === "heading" ? (element.ariaLevel ?? 2) : 0;
    // A row is one line, unless the table is there for layout.
    const row = style.display === "table-row" && wordsIn(element).length < 1_000;
    return {
      ...outer,
      region: this.regionOf(element, outer.region),
      cursor: style.cursor,
      hidden: style.visibility !== "visible",
      pre: /^pre|break-spaces/.test(style.whiteSpace),
      level: parseInt(/^h(\d)$/.exec(element.localName)?.[1] ?? heading) || outer.level,
      row: outer.row || row,
    };
  }

  regionOf(element, outer) {
    const around = this.regions[outer].kind;
    let kind = element.matches(ANY_REGION) && REGIONS.find(([, s]) => element.matches(s))[0];
    if (!kind && element.localName === "ul" && (around === "other" || !this.hasMain)) {
      const links = Array.from(element.querySelectorAll("a[href]"), (a) => squeezed(a.textContent));
      const mostly = links.join(" ").length > 0.9 * squeezed(element.textContent).length;
      kind = links.length >= MANY_LINKS && mostly && "navigation";
    }
    const inContent = around === "main" || around === "other";
    const opens = inContent ? kind : /dialog|message|main/.test(kind) && around !== "dialog";
    return opens ? this.region(kind, attribute(element, "aria-label")) : outer;
  }

  content(element, style, outer, within) {
    const field = standsFor(element);
    const role = roleOf(field ?? element) || this.roleByLook(element, style, outer);
    if (element.matches("iframe, frame")) {
      this.end();
      this.line = { text: "", region: within.region, frame: this.ref(element) };
      return this.end();
    }
    if (role) {
      const whole = this.control(field ?? element, role, within);
      if (TYPED_IN.has(role) && !element.querySelector(CONTROLS)) return;
      if (element.localName === "select") return;
      if (role === "drawing") within = { ...within, inDrawing: true, inSketch: isSketch(element) };
      else within = { ...within, named: within.named || whole, inControl: true };
    } else if (element.localName === "label" && element.control && isShown(element.control)) {
      const [name] = namesOf(element.control, roleOf(element.control));
      within = { ...within, named: name?.includes(squeezed(wordsIn(element))) };
    } else if (element.localName === "img" && element.alt && !within.named) {
      this.mark(`img ${quoted(squeezed(element.alt))}`, within);
    } else if (/auto|scroll/.test(style.overflowY) && element.scrollHeight > element.clientHeight) {
      this.mark(`scrollable \0${this.ref(element)}]`, within);
    }
    this.children(element, within);
  }

  /** An element with no role can still be seen to take the pointer. */
  roleByLook(element, style, outer) {
    const alone = !(outer.inControl || outer.inDrawing);
    if (element.matches("canvas, svg") && alone && element.clientWidth > 48) return "drawing";
    if (element.localName === "label" && element.control) return "";
    const pointed = /pointer|move|grab|resize/.test(style.cursor) && style.cursor !== outer.cursor;
    if (pointed) return outer.inControl && !hasHandler(element) ? "" : "clickable";
    const handles =
      element.localName === "img" // which is draggable by default
        ? listening.has(element) || element.onclick
        : hasHandler(element) || isHandledByList(element);
    if (!handles) return outer.inSketch && element.matches(SHAPES) ? "shape" : "";
    // A handler on a list, a dialog or a large container is there for the elements inside it.
    const holds = element.matches(HOLDERS) || squeezed(element.textContent).length > MAX_NAME_CHARS;
    return holds ? "" : "clickable";
  }

  /** Writes a control. Returns whether its name includes all the words inside it. */
  control(element, role, within) {
    const names = role === "drawing" ? [] : namesOf(element, role);
    const words = names.length && !TYPED_IN.has(role) ? squeezed(wordsIn(element)) : "";
    const long = words.length > MAX_NAME_CHARS;
    const name = names[0] === words && long ? "" : (names[0] ?? "");
    const label = `${role} ${name ? quoted(name) : `(${clueTo(element)})`}`;
    const isLink = element.localName === "a" && typeof element.href === "string";
    const address = isLink ? element.href : "";
    // A picture and its caption often make the same link twice.
    const leads = isLink && /^https?:/.test(address) && !attribute(element, "href").endsWith("#");
    if (leads && this.lastLink === label + address) return true;

    const ref = this.ref(element);
    const states = [...looksOf(element, role, name), ...statesOf(element)];
    let mark = `${label} \0${ref}]${states.length ? ` (${states.join(", ")})` : ""}`;
    if (element.localName === "select") mark += this.choices(element, ref, name);
    else if (valueOf(element, role)) mark += ` = ${quoted(valueOf(element, role))}`;
    this.mark(mark, within);
    this.lastLink = label + address;
    // A box that is named by the buttons inside it is not one of them.
    const isBox = role === "clickable" && element.querySelector(CONTROLS);
    const pressable = /^(button|link|clickable|menuitem|tab)$/.test(role) && !isBox;
    const posts = postsTo(element);
    this.controls[ref] = { label, names: pressable ? names.map(inert) : [], address, posts };
    return !long && name.includes(words);
  }

  choices(select, ref, name) {
    const labels = (options) => Array.from(options, (option) => quoted(labelOf(option)));
    const [all, chosen] = [labels(select.options), labels(select.selectedOptions)];
    const few = all.join().length <= FEW_OPTIONS_CHARS;
    if (!few) this.lists.push([ref, name, all]);
    const offered = few && all.length ? all.join(", ") : `${all.length} options`;
    return ` = ${chosen.join(", ") || "nothing chosen"} of ${offered}`;
  }

  list(ref, name, options) {
    const within = { region: this.region("options", name) };
    for (const option of this.chars > MAX_CHARS ? [] : options) {
      this.write(this.line.text ? `, ${option}` : `options of \0${ref}]: ${option}`, within);
      if (this.line.text.length > FEW_OPTIONS_CHARS) this.end();
    }
    this.end();
  }
}

/** The address to which this button's form is posted, if it is. */
function postsTo(element) {
  if (!element.form || !/submit|image|button/.test(element.type)) return "";
  const given = (name) => attribute(element, `form${name}`) ?? attribute(element.form, name) ?? "";
  const address = URL.parse(given("action") || location.href, document.baseURI);
  return given("method").toLowerCase() === "post" && address ? address.href : "";
}
