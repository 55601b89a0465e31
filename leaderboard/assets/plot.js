// A metric by round: a line and a 95% band for each picked model, and the references' ceiling.

const MARGIN = { top: 12, right: 14, bottom: 42, left: 52 };
const THIN = 0.1;

/** Maps the span of `values` to the pixels from `start` to `end`. */
function scale(values, start, end, log = false) {
  const warp = log ? Math.log : (value) => value;
  const [low, high] = [Math.min(...values), Math.max(...values)].map(warp);
  return (value) => start + (end - start) * (high > low ? (warp(value) - low) / (high - low) : 0.5);
}

/** A few round values from under `low` to over `high`. */
function ticks(low, high, log) {
  if (log && high / low > 5) {
    const [first, last] = [Math.floor(Math.log10(low)), Math.ceil(Math.log10(high))];
    const stride = Math.ceil((last - first) / 6);
    const marks = [];
    for (let power = first; power < last + stride; power += stride) {
      marks.push(...(last - first > 2 ? [1] : [1, 2, 5]).map((factor) => factor * 10 ** power));
    }
    return marks.filter((_, i) => !(marks[i + 1] <= low) && !(marks[i - 1] >= high));
  }
  const rough = (high - low || Math.abs(high) || 1) / 7;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const length = Math.max(2, Math.ceil(high / step) - first + 1);
  return Array.from({ length }, (_, index) => (first + index) * step);
}

function shown(value, column) {
  return figure((column.percent ? 100 * value : value).toFixed(column.decimals));
}

function pointText(point, column) {
  const interval = point.low == null ? "" : ` (${shown(point.low, column)} to ${shown(point.high, column)})`;
  return shown(point.value, column) + interval;
}

/** The picked models' curves, then the ceiling, which has no slot. */
function curves({ picked, column }) {
  const models = picked.map((row, slot) => {
    const cell = row?.cells[column.name];
    return { slot, name: row?.name, points: cell?.by_round ?? [], drift: cell?.drift };
  });
  const ceiling = { slot: -1, name: "References", points: column.ceiling };
  return [...models, ceiling].filter((curve) => curve.points.length);
}

/** Without the last rounds if few dialogues reach them: their noise would take most of the plot. */
function withoutThinTail(lines) {
  const points = lines.flatMap((line) => line.points);
  const enough = THIN * Math.max(...points.map((point) => point.turns));
  const last = Math.max(...points.filter((point) => point.turns >= enough).map((point) => point.round));
  return lines.map((line) => ({ ...line, points: line.points.filter((p) => p.round <= last) })).filter((line) => line.points.length);
}

/** The span to draw. A late round of a few dialogues has a band so wide that it would flatten all else. */
function extent(points) {
  const most = Math.max(...points.map((point) => point.turns));
  const ends = points.flatMap((p) => (p.low != null && p.turns >= most / 4 ? [p.low, p.high] : [p.value]));
  return [Math.min(...ends), Math.max(...ends)];
}

function plot(lines, column, width) {
  const height = width < 500 ? 260 : 320;
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const points = lines.flatMap((line) => line.points);
  const rounds = [...new Set(points.map((point) => point.round))].sort((a, b) => a - b);
  const marks = ticks(...extent(points), column.log);
  const x = scale(rounds, left + 14, right - 8);
  const y = scale(marks, bottom, top, column.log && marks[0] > 0);
  const path = (run, field) => run.map((p) => `${x(p.round)} ${Math.min(bottom, Math.max(top, y(p[field])))}`);
  const label = (value) => figure(String(Number((column.percent ? 100 * value : value).toPrecision(6))));
  const stride = Math.ceil((rounds.length * 34) / (right - left));

  const band = ({ slot, points }) => {
    const sure = points.filter((point) => point.low != null);
    const outline = [...path(sure, "high"), ...path(sure.toReversed(), "low")];
    return sure.length > 0 && svg("path", { class: `band slot-${slot}`, d: `M${outline.join("L")}z` });
  };
  const line = ({ slot, name, points }) =>
    svg(
      "g",
      { class: `slot-${slot}` },
      svg("path", { class: slot < 0 ? "line ceiling" : "line", d: `M${path(points, "value").join("L")}` }),
      slot >= 0 &&
        points.map((p) =>
          svg(
            "path",
            { class: "point", d: SHAPES[slot], transform: `translate(${x(p.round)} ${y(p.value)})` },
            svg("title", {}, `${name}, round ${p.round}: ${pointText(p, column)}, ${count(p.turns, "turn")}`),
          ),
        ),
    );
  const turns = (round) => Math.max(...points.filter((p) => p.round === round).map((p) => p.turns));
  const text = (atX, atY, anchor, content, kind) => svg("text", { x: atX, y: atY, "text-anchor": anchor, class: kind }, content);
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${column.title} by round. The values follow in a table.` },
    marks.map((mark) => [
      svg("path", { class: "grid", d: `M${left} ${y(mark)}H${right}` }),
      text(left - 8, y(mark) + 4, "end", label(mark)),
    ]),
    text(left - 8, bottom + 21, "end", "Round"),
    text(left - 8, bottom + 37, "end", "Turns", "faint"),
    rounds
      .filter((_, index) => index % stride === 0)
      .map((round) => [
        text(x(round), bottom + 21, "middle", String(round)),
        text(x(round), bottom + 37, "middle", String(turns(round)), "faint"),
      ]),
    lines.map(band),
    lines.map(line),
  );
}

function legend(lines) {
  const dash = () => svg("svg", { class: "marker slot--1", viewBox: "-7 -7 14 14" }, svg("path", { class: "line ceiling", d: "M-7 0H7" }));
  const rows = lines.map(({ slot, name, drift }) => [
    h("span", { class: "key" }, slot < 0 ? dash() : marker(slot), name),
    drift?.text ?? "",
  ]);
  const note = "Drift is the slope within dialogues. Late rounds hold only the long dialogues, so a curve alone can mislead.";
  return [plainTable("Legend", ["Model", "Drift a round"], rows), h("p", { class: "note muted" }, note)];
}

function valuesTable(lines, column) {
  const rounds = [...new Set(lines.flatMap((line) => line.points.map((p) => p.round)))].sort((a, b) => a - b);
  const rows = rounds.map((round) => [
    String(round),
    ...lines.map(({ points }) => points.find((p) => p.round === round)).map((p) => (p ? pointText(p, column) : "-")),
  ]);
  return plainTable("Values by round", ["Round", ...lines.map((line) => line.name)], rows);
}

function plotCard(view) {
  const { columns } = view.table;
  const onchange = () => view.update({ column: columns[metric.selectedIndex], byName: false, reversed: false });
  const metric = h("select", { "aria-label": "Metric", onchange }, columns.map((c) => h("option", {}, c.title)));
  const [canvas, key, values] = [h("div", { class: "plot" }), h("div", { class: "legend" }), h("div")];
  let width = 0;
  const draw = () => {
    const lines = curves(view);
    const empty = h("p", { class: "empty" }, "Tick a model that has this metric.");
    put(canvas, lines.length && width ? plot(withoutThinTail(lines), view.column, width) : empty);
    return lines;
  };
  view.watch(["column", "picked"], () => {
    const lines = draw();
    metric.selectedIndex = columns.indexOf(view.column);
    put(key, legend(lines));
    put(values, valuesTable(lines, view.column));
  });
  // Drawn at its real size, so that its labels can be read on a phone.
  new ResizeObserver(() => {
    if (canvas.clientWidth === width) return;
    width = canvas.clientWidth;
    requestAnimationFrame(draw);
  }).observe(canvas);
  const details = h("details", {}, h("summary", {}, "Values by round"), values);
  const note = `Bands are 95% intervals. Late rounds with under ${100 * THIN}% of the turns of the fullest are only in the values below.`;
  return card("Round by round", note, metric, h("div", { class: "chart" }, canvas, key), details);
}
