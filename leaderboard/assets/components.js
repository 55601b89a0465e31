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

function count(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

/** A wide table scrolls on its own, also from the keyboard. */
function scroller(label, content) {
  return h("div", { class: "scroll", role: "region", tabindex: 0, "aria-label": label }, content);
}

function plainTable(label, columns, rows) {
  const line = ([name, ...cells]) =>
    h("tr", {}, h("th", { scope: "row" }, name), cells.map((text) => h("td", {}, figure(text))));
  const head = h("tr", {}, columns.map((name) => h("th", { scope: "col" }, name)));
  return scroller(label, h("table", {}, h("thead", {}, head), h("tbody", {}, rows.map(line))));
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
