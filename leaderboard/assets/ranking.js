// The sortable, filterable table. Its ticks choose the models of the plot and the transcripts.

function sortedRows(view) {
  const { table, column, reversed, byName } = view;
  const direction = reversed ? -1 : 1;
  const better = column.higher_is_better ? -1 : 1;
  const query = view.query.trim().toLowerCase();
  const rows = table.rows.filter((row) => row.name.toLowerCase().includes(query));
  if (byName) return rows.sort((a, b) => direction * a.name.localeCompare(b.name));
  // Unranked rows stay under the ranked ones, and rows without a value under those.
  const tier = (cell) => (cell?.value == null ? 2 : cell.rank == null ? 1 : 0);
  return rows.sort((a, b) => {
    const [ours, theirs] = [a.cells[column.name], b.cells[column.name]];
    return tier(ours) - tier(theirs) || direction * better * (ours?.value - theirs?.value) || 0;
  });
}

function sortHeading(view, column, content) {
  const active = column ? !view.byName && view.column === column : view.byName;
  const falling = Boolean(column?.higher_is_better) !== view.reversed;
  const onclick = () =>
    view.update({ column: column ?? view.column, byName: !column, reversed: active && !view.reversed });
  return h(
    "th",
    {
      scope: "col",
      class: column ? null : "model",
      "aria-sort": active && (falling ? "descending" : "ascending"),
    },
    h("button", { id: `sort-${column?.name ?? ""}`, title: column?.summary, onclick }, content),
  );
}

/** Draws each row's interval in the sorted metric, on a scale that they share. */
function intervalBars({ table, column }) {
  const cells = table.rows.map((row) => row.cells[column.name]).filter((cell) => cell?.rank);
  const x = scale(cells.flatMap((c) => [c.low ?? c.value, c.high ?? c.value]), 7, 133, column.log);
  return (cell, slot) =>
    cell?.rank != null &&
    svg(
      "svg",
      { class: `bar slot-${slot}`, viewBox: "0 -8 140 16", "aria-hidden": "true" },
      svg("path", { class: "whisker", d: `M${x(cell.low ?? cell.value)} 0H${x(cell.high ?? cell.value)}` }),
      svg("path", { d: SHAPES[Math.max(slot, 0)], transform: `translate(${x(cell.value)})` }),
    );
}

function valueCell(cell, sorted, best) {
  return h(
    "td",
    { class: [sorted && "sorted", best && "best"].filter(Boolean).join(" ") },
    figure(cell?.text ?? "-"),
    cell?.low != null && h("small", {}, figure(cell.interval)),
    cell && cell.coverage < 1 && h("small", { class: "warn" }, `${Math.floor(1000 * cell.coverage) / 10}% scored`),
  );
}

function rankingTable(view) {
  const { table, column, picked } = view;
  const bar = intervalBars(view);
  const ranks = (name) => table.rows.map((row) => row.cells[name]?.rank);
  const separated = new Set(table.columns.filter((c) => ranks(c.name).some((rank) => rank > 1)));

  const line = (row) => {
    const cell = row.cells[column.name];
    const slot = picked.indexOf(row);
    const shared = ranks(column.name).filter((rank) => rank === cell?.rank).length > 1;
    const tick = h("input", {
      type: "checkbox",
      id: `pick-${table.rows.indexOf(row)}`,
      checked: slot >= 0,
      disabled: slot < 0 && !picked.includes(null),
      onchange: () => view.update({ picked: slot < 0 ? picked.with(picked.indexOf(null), row) : picked.with(slot, null) }),
    });
    return h(
      "tr",
      { class: row.references && "references" },
      h("td", { class: "rank", title: shared && cell?.rank && "Shared rank" }, cell?.rank ? `${shared ? "=" : ""}${cell.rank}` : MISSING),
      h("th", { scope: "row", class: "model" }, h("label", {}, tick, h("span", {}, h("b", {}, row.name), h("small", {}, row.decoding)))),
      h("td", { class: "bars" }, bar(cell, slot)),
      table.columns.map((c) => valueCell(row.cells[c.name], c === column, separated.has(c) && row.cells[c.name]?.rank === 1)),
    );
  };

  const better = (c) => h("small", {}, c.higher_is_better ? "higher is better" : "lower is better");
  const head = h(
    "tr",
    {},
    h("th", { scope: "col", class: "rank" }, "Rank"),
    sortHeading(view, null, h("span", {}, "Model")),
    h("th", { scope: "col", class: "bars" }, column.title, h("small", {}, "95% interval")),
    table.columns.map((c) => sortHeading(view, c, [h("span", {}, c.title), better(c)])),
  );
  const rows = sortedRows(view).map(line);
  const nothing = h("tr", {}, h("td", { class: "empty", colspan: table.columns.length + 3 }, "No model matches the filter."));
  return h("table", { class: "ranking" }, h("thead", {}, head), h("tbody", {}, rows.length ? rows : nothing));
}

function rankingCard(view) {
  const filter = h("input", {
    type: "search",
    placeholder: "Filter models",
    "aria-label": "Filter models",
    oninput: () => view.update({ query: filter.value }),
  });
  const body = scroller("Ranking", null);
  view.watch(["column", "reversed", "byName", "query", "picked"], () => put(body, rankingTable(view)));
  const note =
    "Ranks follow the sorted column, and are shared (=) where the paired test cannot separate the models. " +
    `Tick up to ${SHAPES.length} to plot and read.`;
  const notes = view.table.notes.map((text) => h("p", { class: "note muted" }, text));
  return card("Ranking", note, filter, body, notes);
}
