// A metric by round: a line and a 95% band for each picked model, and the references' ceiling.

const HEIGHT = 300;
const MARGIN = { top: 12, right: 14, bottom: 42, left: 52 };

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

function pointText({ text, interval, low }) {
  return figure(low == null ? text : `${text} (${interval})`);
}

/** The points that any of the lines has, one for each round or bin, with the most turns. */
function stations(lines) {
  const points = lines.flatMap((line) => line.points).toSorted((a, b) => a.round - b.round || a.turns - b.turns);
  return [...new Map(points.map((point) => [point.round, point])).values()];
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

/** The span to draw. A late round of a few dialogues has a band so wide that it would flatten all else. */
function extent(points) {
  const most = Math.max(...points.map((point) => point.turns));
  const ends = points.flatMap((p) => (p.low != null && p.turns >= most / 2 ? [p.low, p.high] : [p.value]));
  return [Math.min(...ends), Math.max(...ends)];
}

function plot(lines, column, width) {
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, HEIGHT - MARGIN.bottom];
  const points = lines.flatMap((line) => line.points);
  const rounds = stations(lines);
  const marks = ticks(...extent(points), column.log);
  const x = scale(rounds.map((point) => point.round), left + 20, right - 16);
  const y = scale(marks, bottom, top, column.log && marks[0] > 0);
  const path = (run, field) => run.map((p) => `${x(p.round)} ${Math.min(bottom, Math.max(top, y(p[field])))}`);
  const label = (value) => figure(String(Number((column.percent ? 100 * value : value).toPrecision(6))));
  const stride = Math.ceil((rounds.length * (20 + 7 * rounds.at(-1).label.length)) / (right - left));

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
            svg("title", {}, `${name}, round ${p.label}: ${pointText(p)}, ${count(p.turns, "turn")}`),
          ),
        ),
    );
  const text = (atX, atY, anchor, content, kind) => svg("text", { x: atX, y: atY, "text-anchor": anchor, class: kind }, content);
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": `${column.title} by round. The values follow in a table.` },
    marks.map((mark) => [
      svg("path", { class: "grid", d: `M${left} ${y(mark)}H${right}` }),
      text(left - 8, y(mark) + 4, "end", label(mark)),
    ]),
    text(left - 8, bottom + 21, "end", "Round"),
    text(left - 8, bottom + 37, "end", "Turns", "faint"),
    rounds
      .filter((_, index) => index % stride === 0)
      .map(({ round, label, turns }) => [
        text(x(round), bottom + 21, "middle", label),
        text(x(round), bottom + 37, "middle", String(turns), "faint"),
      ]),
    lines.map(band),
    lines.map(line),
  );
}

function legend(lines) {
  const dash = () => svg("svg", { class: "marker slot--1", viewBox: "-7 -7 14 14" }, svg("path", { class: "line ceiling", d: "M-7 0H7" }));
  const key = ({ slot, name }) => h("span", { class: "key" }, slot < 0 ? dash() : marker(slot), h("span", {}, wrapping(name)));
  if (!lines.some((line) => line.drift)) return plainTable("Legend", ["Model"], lines.map((line) => [key(line)]));
  const rows = lines.map((line) => [key(line), line.drift?.text ?? ""]);
  const note = "Drift is the slope within dialogues. Late rounds hold only the long dialogues, so a curve alone can mislead.";
  return [plainTable("Legend", ["Model", "Drift a round"], rows), h("p", { class: "note muted" }, note)];
}

function valuesTable(lines) {
  const rows = stations(lines).map(({ round, label }) => [
    label,
    ...lines.map(({ points }) => points.find((p) => p.round === round)).map((p) => (p ? pointText(p) : "-")),
  ]);
  return plainTable("Values by round", ["Round", ...lines.map((line) => line.name)], rows);
}

function plotCard(view) {
  const [canvas, key, values] = [h("div", { class: "plot" }), h("div", { class: "legend" }), h("div")];
  let width = 0;
  const draw = () => {
    const lines = curves(view);
    const empty = h("p", { class: "empty" }, "Tick a model that has this metric by round.");
    put(canvas, lines.length && width ? plot(lines, view.column, width) : empty);
    return lines;
  };
  view.watch(["sort", "pick"], () => {
    const lines = draw();
    put(key, legend(lines));
    put(values, valuesTable(lines));
  });
  // Drawn at its real size, so that its labels can be read on a phone.
  new ResizeObserver(() => {
    if (canvas.clientWidth === width) return;
    width = canvas.clientWidth;
    requestAnimationFrame(draw);
  }).observe(canvas);
  const details = fold("values", "Values by round", () => values);
  const note = "Bands are 95% intervals. A long run is drawn in bins of rounds.";
  return card("Round by round", note, columnChoice(view, "Metric"), h("div", { class: "chart" }, canvas, key), details);
}
