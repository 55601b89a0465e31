// The board's small parts: markers, figures, plain tables and cards.

const MISSING = "–";

// One slot for each model that is picked. Colour and shape both differ, so neither has to be seen.
const SHAPES = [
  "M-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0-9 0z",
  "M-4-4h8v8h-8z",
  "M0-5.2 5.2 4H-5.2z",
  "M0-5.5 5.5 0 0 5.5-5.5 0z",
  "M0 5.2 5.2-4H-5.2z",
  "M-1.8-5h3.6v3.2H5v3.6H1.8V5h-3.6V1.8H-5v-3.6h3.2z",
];

function marker(slot) {
  const attributes = { class: `marker slot-${slot}`, viewBox: "-7 -7 14 14", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: SHAPES[slot] }));
}

/** A figure's text with real minus signs. Never for names. */
function figure(text) {
  return text === "-" ? MISSING : text.replace(/(^|[\s(])-(?=\d)/g, "$1−");
}

/** A name that may wrap after its separators, so that it need not break inside a word. */
function wrapping(name) {
  return name.split(/(?<=[/_@:=,])/).map((piece, index) => [index > 0 && h("wbr"), piece]);
}

function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** A wide table scrolls on its own, also from the keyboard. */
function scroller(label, content) {
  return h("div", { class: "scroll", role: "region", tabindex: 0, "aria-label": label }, content);
}

/** A cell's text, with any interval in small type under the value. */
function stacked(text) {
  const [, value, interval] = figure(text).match(/^(.*?)(?: \((\S+ to \S+)\))?$/s);
  return [value, interval && h("small", {}, interval)];
}

function plainTable(label, columns, rows) {
  const line = ([name, ...cells]) =>
    h("tr", {}, h("th", { scope: "row" }, h("span", {}, typeof name === "string" ? wrapping(name) : name)), cells.map((text) => h("td", {}, stacked(text))));
  const head = h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)));
  return scroller(label, h("table", {}, h("thead", {}, head), h("tbody", {}, rows.map(line))));
}

/** A part that opens on demand. Its content is built only then, which keeps a large board quick. */
function fold(id, summary, content, open = false) {
  const body = h("div", {}, open && content());
  const ontoggle = () => body.hasChildNodes() || put(body, content());
  return h("details", { id, open, ontoggle }, h("summary", { id: `open-${id}` }, summary), body);
}

/** Run `draw`, and give the reader back their focus, open parts and scrolled tables. */
function keepingPlace(draw) {
  const { id, selectionStart, selectionEnd } = document.activeElement;
  const folds = [...document.querySelectorAll("details")].map((part) => [part.id, part.open]);
  const scrollers = () => [...document.querySelectorAll(".scroll")];
  const scrolled = new Map(scrollers().map((part) => [part.ariaLabel, [part.scrollLeft, part.scrollTop]]));
  draw();
  for (const [name, open] of folds) {
    const part = byId(name);
    if (part) part.open = open;
    if (open) part?.dispatchEvent(new Event("toggle")); // at once, or the page would jump
  }
  for (const part of scrollers()) part.scrollTo(...(scrolled.get(part.ariaLabel) ?? [0, 0]));
  if (!id || document.activeElement.id === id) return;
  byId(id)?.focus({ preventScroll: true });
  if (selectionStart != null) byId(id)?.setSelectionRange(selectionStart, selectionEnd);
}

function card(title, note, controls, ...content) {
  const heading = h("div", {}, h("h3", {}, title), note && h("p", { class: "muted" }, note));
  const tools = controls && h("div", { class: "tools" }, controls);
  return h("section", { class: "card" }, h("div", { class: "card-head" }, heading, tools), content);
}

function panel({ title, note, columns, rows }) {
  const node = card(title, note, null, plainTable(title, columns, rows));
  node.classList.toggle("wide", columns.length > 4);
  return node;
}
