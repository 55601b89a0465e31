// What the reader chose. It lives in the page's address, so Back, a reload and a link all keep it.

const PICKED_AT_FIRST = 4;

/** The address's choices. Tables, columns, models and dialogues go by name, which new runs keep. */
const choices = () => new URLSearchParams(location.hash.slice(1));

/** Store `changes` in the address. A list gives one value each, and what is empty is removed. */
function choose(changes, stored = choices(), method = "replaceState") {
  for (const [name, value] of Object.entries(changes)) {
    stored.delete(name);
    if (value) for (const item of [value].flat()) stored.append(name, item);
  }
  history[method](null, "", `#${stored}`);
}

/** One table with the reader's choices. Each part of the page watches those that it shows. */
function makeView(table) {
  const watchers = [];
  return {
    table,
    get: (name) => choices().get(name) ?? "",
    get column() {
      const named = (name) => table.columns.find((column) => column.name === name);
      return named(this.get("sort")) ?? named(table.ranked_by);
    },
    /** The ticked row of each slot, or null. A slot keeps its colour when another is freed. */
    get picked() {
      const names = choices().getAll("pick");
      const models = table.rows.filter((row) => !row.references);
      const first = (models.length ? models : table.rows).slice(0, PICKED_AT_FIRST);
      const rows = names.length ? names.map((name) => table.rows.find((row) => row.name === name)) : first;
      return SHAPES.map((_, slot) => rows[slot] ?? null);
    },
    pick(rows) {
      const last = Math.max(0, rows.findLastIndex(Boolean));
      this.update({ pick: rows.slice(0, last + 1).map((row) => row?.name ?? "") });
    },
    watch(names, draw) {
      watchers.push({ names, draw });
      draw();
    },
    update(changes) {
      choose(changes);
      keepingPlace(() => {
        for (const { names, draw } of watchers) if (names.some((name) => name in changes)) draw();
      });
    },
  };
}

/** A menu of the table's columns, which follows and sets the sorted one. */
function columnChoice(view, label, kind) {
  const { columns } = view.table;
  const onchange = () => view.update({ sort: columns[menu.selectedIndex].name, alphabetical: null, reversed: null });
  const attributes = { id: `choose-${label}`, class: kind, "aria-label": label, onchange };
  const menu = h("select", attributes, columns.map((column) => h("option", {}, column.heading)));
  view.watch(["sort"], () => (menu.selectedIndex = columns.indexOf(view.column)));
  return menu;
}
