// The sortable, filterable table. Its ticks choose the models of the plot and the transcripts.

const ROOMY_COLUMNS = 4;

function sortedRows(view) {
  const { table, column } = view;
  const query = view.get("filter").trim().toLowerCase();
  const rows = column.order.map((index) => table.rows[index]);
  const unranked = (row) => row.cells[column.name]?.rank == null;
  if (view.get("alphabetical")) rows.sort((a, b) => a.name.localeCompare(b.name));
  if (view.get("reversed")) rows.reverse();
  if (!view.get("alphabetical")) rows.sort((a, b) => unranked(a) - unranked(b));
  return rows.filter((row) => `${row.name} ${row.team ?? ""}`.toLowerCase().includes(query));
}

/** The heading of a column of values, or with no `column`, of the models' names. */
function sortHeading(view, column, content) {
  const sorted = view.column === column;
  const [alphabetical, reversed] = ["alphabetical", "reversed"].map((name) => Boolean(view.get(name)));
  const active = column ? sorted && !alphabetical : alphabetical;
  const falling = Boolean(column?.higher_is_better) !== reversed;
  const onclick = () =>
    view.update({ sort: (column ?? view.column).name, alphabetical: !column, reversed: active && !reversed });
  return h(
    "th",
    {
      scope: "col",
      class: column ? `metric${sorted ? " sorted" : ""}` : "model",
      "aria-sort": active && (falling ? "descending" : "ascending"),
    },
    h("button", { id: `sort-${column?.name ?? ""}`, onclick }, content),
  );
}

/** Draws each row's interval in the sorted metric, on a scale that they share. */
function intervalBars({ table, column }) {
  const cells = table.rows.map((row) => row.cells[column.name]).filter((cell) => cell?.rank);
  const x = scale(cells.flatMap((c) => [c.low ?? c.value, c.high ?? c.value]), 7, 103, column.log);
  return (cell, slot) =>
    cell?.rank != null &&
    svg(
      "svg",
      { class: `bar slot-${slot}`, viewBox: "0 -8 110 16", "aria-hidden": "true" },
      svg("path", { class: "whisker", d: `M${x(cell.low ?? cell.value)} 0H${x(cell.high ?? cell.value)}` }),
      svg("path", { d: SHAPES[Math.max(slot, 0)], transform: `translate(${x(cell.value)})` }),
    );
}

function valueCell(cell, sorted) {
  return h(
    "td",
    { class: ["metric", sorted && "sorted", cell?.best && "best"].filter(Boolean).join(" ") },
    figure(cell?.text ?? "-"),
    cell?.low != null && h("small", {}, figure(cell.interval)),
    Boolean(cell?.warning) && h("small", { class: "warn" }, cell.warning),
  );
}

function gapCell(gap) {
  const details = gap?.p == null ? [] : [gap.low != null && gap.interval, gap.test].filter(Boolean);
  return h("td", { class: "gap" }, gap && figure(gap.text), details.map((text) => h("small", {}, figure(text))));
}

function rankingTable(view) {
  const { table, column, picked } = view;
  const bar = intervalBars(view);
  const byRank = Map.groupBy(table.rows, (row) => row.cells[column.name]?.rank);
  const hasGaps = table.rows.some((row) => row.cells[column.name]?.gap);

  const line = (row) => {
    const cell = row.cells[column.name];
    const slot = picked.indexOf(row);
    const tick = h("input", {
      type: "checkbox",
      id: `pick-${row.name}`,
      checked: slot >= 0,
      disabled: slot < 0 && !picked.includes(null),
      onchange: () => view.pick(slot < 0 ? picked.with(picked.indexOf(null), row) : picked.with(slot, null)),
    });
    const about = [row.team && `Team ${row.team}`, row.decoding].filter(Boolean).join(" · ");
    const others = table.columns.filter((c) => c !== column && row.cells[c.name]);
    return h(
      "tr",
      { class: row.references && "references" },
      h("td", { class: "rank" }, cell?.rank ? `${byRank.get(cell.rank).length > 1 ? "=" : ""}${cell.rank}` : MISSING),
      h("th", { scope: "row", class: "model" }, h("label", {}, tick, h("span", {}, h("b", {}, wrapping(row.name)), h("small", {}, about)))),
      h("td", { class: "bars" }, bar(cell, slot)),
      hasGaps && gapCell(cell?.gap),
      table.columns.map((c) => valueCell(row.cells[c.name], c === column)),
      h("td", { class: "others" }, others.map((c, index) => `${index ? " · " : ""}${c.heading}\u00a0${figure(row.cells[c.name].text)}`)),
    );
  };

  const under = (c) => [c.qualifier, c.higher_is_better ? "higher is better" : "lower is better"].filter(Boolean);
  const head = h(
    "tr",
    {},
    h("th", { scope: "col", class: "rank" }, "Rank"),
    sortHeading(view, null, h("span", {}, "Model")),
    h("th", { scope: "col", class: "bars" }, column.title, h("small", {}, "95% interval")),
    hasGaps && h("th", { scope: "col", class: "gap" }, "From the leader", h("small", {}, "paired, in the sorted column")),
    table.columns.map((c) => sortHeading(view, c, [h("span", {}, c.title), under(c).map((text) => h("small", {}, text))])),
  );
  const rows = sortedRows(view).map(line);
  const nothing = h("tr", {}, h("td", { class: "empty", colspan: head.children.length }, "No model matches the filter."));
  const kind = table.columns.length > ROOMY_COLUMNS ? "ranking crowded" : "ranking";
  return h("table", { class: kind }, h("thead", {}, head), h("tbody", {}, rows.length ? rows : nothing));
}

function definition({ summary, notes }) {
  return [`${summary}.`, ...notes].join(" ");
}

function rankingCard(view) {
  const { columns, notes } = view.table;
  const filter = h("input", {
    type: "search",
    id: "filter",
    value: view.get("filter"),
    placeholder: "Filter models",
    "aria-label": "Filter models",
    oninput: () => view.update({ filter: filter.value }),
  });
  const clear = h("button", { id: "clear", onclick: () => view.pick([null]) }, "Clear ticks");
  const [sorted, body] = [h("p", { class: "definition" }), scroller("Ranking", null)];
  view.watch(["sort"], () => put(sorted, h("b", {}, `${view.column.heading}: `), definition(view.column)));
  view.watch(["sort", "filter", "pick"], () => put(body, rankingTable(view)));
  const defined = (column) => [h("dt", {}, column.heading), h("dd", {}, [definition(column), ...column.notes_on_rows].join("\n"))];
  const note =
    "Ranks follow the sorted column. They are shared (=) where no paired difference is significant after correction " +
    `for the number of pairs. Tick up to ${SHAPES.length} to plot and read.`;
  return card(
    "Ranking",
    note,
    [columnChoice(view, "Rank by", "phone"), filter, clear],
    sorted,
    body,
    notes.map((text) => h("p", { class: "note muted" }, text)),
    fold("columns", "What the columns mean", () => h("dl", { class: "definitions" }, columns.map(defined))),
  );
}
