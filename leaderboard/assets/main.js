// The page: the overview, a tab for each table, and the theme.

const read = (id) => JSON.parse(byId(id).textContent);
let board = read("board");

/** The choices that were last made in each table, for when the reader returns to its tab. */
const leftTables = new Map();

function provenanceCard(table) {
  const details = ({ provenance, command }) => {
    const code = h("code", {}, command);
    const onclick = async () => {
      getSelection().selectAllChildren(code);
      copy.textContent = await Promise.resolve()
        .then(() => navigator.clipboard.writeText(command))
        .then(() => "Copied", () => "Selected");
    };
    const copy = h("button", { onclick }, "Copy");
    const facts = Object.entries(provenance).map(([fact, value]) => [h("dt", {}, fact), h("dd", {}, value)]);
    return [h("div", { class: "command" }, code, copy), h("dl", {}, facts)];
  };
  const runs = table.rows.map((row) => fold(`made-${row.name}`, wrapping(row.name), () => details(row)));
  return card("Provenance", "How each run was made, and the commands that repeat its figures.", null, runs);
}

function reportedSection(table) {
  const papers = board.reported.filter((paper) => paper.task === table.task && !table.user);
  if (!papers.length) return null;
  const summary = ["Figures reported in the papers ", h("span", { class: "badge caution" }, "Not ranked")];
  const tables = () => h("div", { class: "panels" }, papers.map((paper) => panel(paper.panel)));
  const section = fold("reported", summary, tables, "reported" in document.body.dataset);
  section.classList.add("reported");
  return section;
}

function tableView(table) {
  const view = makeView(table);
  const trusted = ["official", "custom"].includes(table.origin);
  const [breaks, others] = [table.panels.slice(0, table.leading_panels), table.panels.slice(table.leading_panels)];
  return [
    h(
      "div",
      { class: "about" },
      h("h2", {}, table.title),
      h("span", { class: trusted ? "badge" : "badge caution" }, table.origin_label),
      h("p", { class: "muted" }, `${count(table.dialogues, "dialogue")}, ${count(table.turns, "turn")}: ${table.data}.`),
    ),
    rankingCard(view),
    breaks.map(panel),
    table.rows.some((row) => Object.values(row.cells).some((cell) => cell.by_round.length)) && plotCard(view),
    table.contests.map(pairwiseCard),
    others.length > 0 && h("div", { class: "panels" }, others.map(panel)),
    reportedSection(table),
    transcriptCards(view, read(`transcripts-${board.tables.indexOf(table)}`)),
    provenanceCard(table),
  ];
}

function openTable({ key }) {
  const [left, theme] = [choices().get("table"), choices().get("theme")];
  if (key === left) return;
  leftTables.set(left, choices());
  choose({ table: key, theme }, leftTables.get(key) ?? new URLSearchParams(), "pushState");
  drawBoard();
}

function tab(table, index, selected) {
  const onkeydown = (event) => {
    const next = { ArrowLeft: index - 1, ArrowRight: (index + 1) % board.tables.length, Home: 0, End: -1 }[event.key];
    if (next === undefined) return;
    event.preventDefault();
    openTable(board.tables.at(next));
    byId(`tab-${board.tables.at(next).key}`).focus();
  };
  const onclick = () => {
    openTable(table);
    byId(`tab-${table.key}`).focus();
  };
  const state = { "aria-selected": String(selected), "aria-controls": "view", tabindex: selected ? 0 : -1 };
  const about = h("small", {}, `${table.origin_label} · ${count(table.dialogues, "dialogue")}`);
  return h("button", { role: "tab", id: `tab-${table.key}`, ...state, onclick, onkeydown }, table.title, about);
}

function drawBoard() {
  const { tables, overview } = board;
  if (!tables.length) return put(byId("view"), card("No runs yet", "Each one appears here when it is done.", null));
  const named = choices().get("table");
  const table = tables.find(({ key }) => key === named) ?? tables.find(({ task }) => task === named) ?? tables[0];
  choose({ table: table.key });
  put(byId("overview"), overview && panel(overview));
  put(byId("tabs"), tables.map((one, index) => tab(one, index, one === table)));
  byId("view").setAttribute("aria-labelledby", `tab-${table.key}`);
  put(byId("view"), tableView(table));
}

function setUpTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const { dataset } = document.documentElement;
  const dark = () => (dataset.theme ? dataset.theme === "dark" : system.matches);
  const apply = (theme) => {
    if (theme) {
      dataset.theme = theme;
      choose({ theme });
    }
    byId("theme").textContent = dark() ? "Light theme" : "Dark theme";
  };
  byId("theme").addEventListener("click", () => apply(dark() ? "light" : "dark"));
  system.addEventListener("change", () => apply());
  addEventListener("popstate", () => apply(dataset.theme ?? choices().get("theme"))); // Back keeps it
  apply(choices().get("theme"));
}

setUpTheme();
addEventListener("popstate", drawBoard);
drawBoard();
