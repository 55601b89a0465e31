// Two runs head to head: for each question, a bar of wins, ties and losses.

const NARROWEST_LABEL = 0.07;

function pairwiseCard({ first, second, preferences, panel: { title, note, columns, rows } }) {
  const outcomes = { win: `${first} wins`, tie: "Tie", loss: `${second} wins` };
  const bar = (found, index) => {
    const parts = Object.entries(outcomes).map(([name, label]) => {
      const share = found[name].value ?? 0;
      const text = `${(100 * share).toFixed(1)}%`;
      const part = h("span", { class: name, title: `${label}: ${text}` }, share >= NARROWEST_LABEL && text);
      part.style.width = `${100 * share}%`;
      return part;
    });
    return [h("b", {}, rows[index][0]), h("div", { class: "split" }, parts)];
  };
  const legend = Object.entries(outcomes).map(([name, label]) => h("span", {}, h("i", { class: name }), label));
  // The table has the same figures for screen readers.
  const chart = h("div", { class: "pairwise", "aria-hidden": "true" }, h("p", {}, legend), Object.values(preferences.questions).map(bar));
  return card(title, note, null, chart, plainTable(title, columns, rows));
}
