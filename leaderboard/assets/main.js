// The page: a tab for each table, and the theme.

const read = (id) => JSON.parse(byId(id).textContent);
const board = read("board");

const ORIGINS = {
  official: "Official data",
  unverified: "Unverified data",
  unofficial: "Stand-in data",
  sample: "Sample data",
  custom: "Custom data",
};
const PICKED_AT_FIRST = 4;

/** What the reader chose for one table. Each part of the page watches the fields that it shows. */
function makeView(table) {
  const watchers = [];
  const models = table.rows.filter((row) => !row.references);
  const first = (models.length ? models : table.rows).slice(0, PICKED_AT_FIRST);
  return {
    table,
    column: table.columns.find((column) => column.name === table.ranked_by),
    reversed: false,
    byName: false,
    query: "",
    picked: SHAPES.map((_, slot) => first[slot] ?? null),
    watch(fields, draw) {
      watchers.push({ fields, draw });
      draw();
    },
    update(changes) {
      const focused = document.activeElement?.id;
      Object.assign(this, changes);
      for (const { fields, draw } of watchers) if (fields.some((field) => field in changes)) draw();
      // The control that was used may have been drawn anew.
      if (focused) byId(focused)?.focus({ preventScroll: true });
    },
  };
}

function provenanceCard(table) {
  const run = ({ name, provenance, command }) => {
    const code = h("code", {}, command);
    const onclick = async () => {
      getSelection().selectAllChildren(code);
      copy.textContent = await Promise.resolve()
        .then(() => navigator.clipboard.writeText(command))
        .then(() => "Copied", () => "Selected");
    };
    const copy = h("button", { onclick }, "Copy");
    const facts = Object.entries(provenance).map(([fact, value]) => [h("dt", {}, fact), h("dd", {}, value)]);
    return h("details", {}, h("summary", {}, name), h("div", { class: "command" }, code, copy), h("dl", {}, facts));
  };
  return card("Provenance", "How each run was made, and the command that repeats it.", null, table.rows.map(run));
}

function reportedSection(table) {
  const papers = board.reported.filter((paper) => paper.task === table.task && !table.user);
  const summary = h("summary", {}, "Figures reported in the papers ", h("span", { class: "badge caution" }, "Not ranked"));
  const open = "reported" in document.body.dataset;
  return papers.length > 0 && h("details", { class: "reported", open }, summary, h("div", { class: "panels" }, papers.map((paper) => panel(paper.panel))));
}

function tableView(table, index) {
  const view = makeView(table);
  const trusted = ["official", "custom"].includes(table.origin);
  return [
    h(
      "div",
      { class: "about" },
      h("h2", {}, table.title),
      h("span", { class: trusted ? "badge" : "badge caution" }, ORIGINS[table.origin]),
      h("p", { class: "muted" }, `${count(table.dialogues, "dialogue")}, ${count(table.turns, "turn")}: ${table.data}.`),
    ),
    rankingCard(view),
    table.rows.some((row) => Object.values(row.cells).some((cell) => cell.by_round.length)) && plotCard(view),
    table.contests.map(pairwiseCard),
    table.panels.length > 0 && h("div", { class: "panels" }, table.panels.map(panel)),
    reportedSection(table),
    transcriptCard(view, read(`transcripts-${index}`)),
    provenanceCard(table),
  ];
}

function setUpTabs() {
  const main = byId("view");
  if (!board.tables.length) return put(main, card("No runs yet", "Each one appears here when it is done.", null));
  const select = (chosen) => {
    tabs.forEach((tab, index) => {
      tab.setAttribute("aria-selected", index === chosen);
      tab.tabIndex = index === chosen ? 0 : -1;
    });
    main.setAttribute("aria-labelledby", tabs[chosen].id);
    put(main, tableView(board.tables[chosen], chosen));
  };
  const tabs = board.tables.map((table, index) => {
    const onclick = () => (location.hash = `table-${index + 1}`);
    const onkeydown = (event) => {
      const next = { ArrowLeft: index - 1, ArrowRight: (index + 1) % tabs.length, Home: 0, End: -1 }[event.key];
      if (next === undefined) return;
      event.preventDefault();
      tabs.at(next).focus();
      tabs.at(next).click();
    };
    const about = `${ORIGINS[table.origin]} · ${count(table.dialogues, "dialogue")}`;
    return h("button", { role: "tab", id: `tab-${index}`, "aria-controls": "view", onclick, onkeydown }, table.title, h("small", {}, about));
  });
  put(byId("tabs"), tabs);
  const follow = () => select(Math.max(0, tabs.findIndex((_, index) => location.hash === `#table-${index + 1}`)));
  addEventListener("hashchange", follow);
  follow();
}

function setUpTheme() {
  const button = byId("theme");
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const dark = () => (root.dataset.theme ? root.dataset.theme === "dark" : system.matches);
  const label = () => (button.textContent = dark() ? "Light theme" : "Dark theme");
  button.addEventListener("click", () => {
    root.dataset.theme = dark() ? "light" : "dark";
    label();
  });
  system.addEventListener("change", label);
  label();
}

setUpTheme();
setUpTabs();
