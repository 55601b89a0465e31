// The picked models' marked replies as a list, and one dialogue at a time with replies side by side.

const LISTED_AT_ONCE = 200;

/** The text, with each of `passages` marked where it first occurs. */
function marked(text, [passage, ...others]) {
  if (passage === undefined) return text;
  const at = passage ? text.indexOf(passage) : -1;
  if (at < 0) return marked(text, others);
  return [marked(text.slice(0, at), others), h("mark", {}, passage), marked(text.slice(at + passage.length), others)];
}

function speaker({ seed }, { row, slot }) {
  return [marker(slot), h("span", {}, wrapping(seed ? `${row.name}, ${seed}` : row.name))];
}

function finding({ rule, by, reason, quote, probe, sheet_line, earlier_round, trust, suspected }) {
  return h(
    "p",
    { class: suspected ? "finding doubtful" : "finding" },
    h("b", {}, `${rule}: `),
    probe && ["Asked aside ", h("q", {}, probe), ", it said ", h("q", {}, quote), ". "],
    reason,
    sheet_line && [" The sheet says ", h("q", {}, sheet_line)],
    earlier_round && ` See round ${earlier_round}.`,
    h("small", {}, `Found by ${by}. ${trust ?? ""}`.trim()),
  );
}

function reply(found, model, metrics) {
  const { text, user, scores, marks = [] } = found;
  const kind = marks.some((mark) => !mark.suspected) ? " broken" : marks.length ? " suspected" : "";
  const quotes = marks.filter((mark) => !mark.probe && mark.quote !== text).map((mark) => mark.quote);
  const score = (value, index) =>
    value !== null && h("span", {}, `${metrics[index]} `, h("b", { class: value === "unscored" && "warn" }, figure(value)));
  return h(
    "article",
    { class: `reply${kind}` },
    h("h4", { class: "key" }, speaker(found, model)),
    user && h("p", { class: "muted", dir: "auto" }, h("b", {}, "User "), user),
    text ? h("p", { dir: "auto" }, marked(text, quotes)) : h("p", { class: "muted" }, h("i", {}, text === "" ? "An empty reply" : "No reply")),
    marks.map(finding),
    h("p", { class: "scores" }, scores.map(score)),
  );
}

/** A round's replies by the picked models, each with its model. */
function pickedReplies(round, models) {
  return models.flatMap((model) => round.replies.filter((found) => found.row === model.index).map((found) => ({ found, model })));
}

/** Each mark of the picked models in a dialogue, with its place. */
function marksIn(dialogue, models) {
  return dialogue.rounds.flatMap((round) =>
    pickedReplies(round, models).flatMap(({ found, model }) => (found.marks ?? []).map((mark) => ({ dialogue, round, found, model, mark }))),
  );
}

function transcript(dialogue, models, metrics, markedOnly) {
  const said = ([who, text]) => h("p", { class: "said" }, h("b", {}, who), h("span", { dir: "auto" }, text));
  const marks = marksIn(dialogue, models);
  const lines = [...new Set(marks.map(({ mark }) => mark.sheet_line ?? ""))];
  const instruction = ({ rows, text }) => {
    const told = models.filter(({ index }) => rows.includes(index)).map(({ row }) => row.name);
    const whose = dialogue.instructions.length > 1 && h("small", {}, told.join("; "));
    return told.length > 0 && said(["Instruction", [whose, marked(text || "None", lines)]]);
  };
  const rounds = dialogue.rounds.filter((round) => !markedOnly || marks.some((place) => place.round === round));
  const shown = (round, index) => {
    const left = round.round - 1 - (rounds[index - 1]?.round ?? 0);
    const replies = pickedReplies(round, models).map(({ found, model }) => reply(found, model, metrics));
    return [
      left > 0 && h("p", { class: "omitted" }, `${count(left, "round")} not shown`),
      h(
        "div",
        { class: "round", id: `round-${round.round}`, tabindex: -1 },
        h("p", { class: "eyebrow" }, `Round ${round.round}`),
        round.said.map(said),
        h("div", { class: "replies" }, replies),
      ),
    ];
  };
  return [h("div", { class: "instruction" }, dialogue.instructions.map(instruction)), rounds.map(shown)];
}

/** The marks as a list, violations before suspicions. Each leads to its turn. */
function markList(view, places) {
  const item = ({ dialogue, round, found, model, mark }) => {
    const onclick = () => {
      view.update({ dialogue: dialogue.id });
      byId(`round-${round.round}`).scrollIntoView();
      byId(`round-${round.round}`).focus();
    };
    const rule = h("b", { class: mark.suspected && "doubtful" }, mark.rule);
    const where = h("span", {}, rule, h("small", {}, `Dialogue ${dialogue.id}, round ${round.round}`));
    const why = h("span", {}, mark.quote && h("q", { dir: "auto" }, mark.quote), h("small", {}, `${mark.reason} ${mark.trust ?? ""}`));
    return h("li", {}, h("button", { onclick }, h("span", { class: "key" }, speaker(found, model)), where, why));
  };
  const waiting = places.toSorted((a, b) => a.mark.suspected - b.mark.suspected);
  const list = h("ol");
  const showMore = () => {
    list.append(...waiting.splice(0, LISTED_AT_ONCE).map(item));
    more.hidden = !waiting.length;
  };
  const more = h("button", { onclick: showMore }, "Show more");
  showMore();
  const region = scroller("Marked replies", [list, more]);
  region.classList.add("findings");
  return region;
}

function transcriptCards(view, stored) {
  if (!stored) return null;
  if (!stored.dialogues.length) return card("Transcripts", stored.note, null);
  const [listed, body] = [h("div"), h("div")];
  let [order, models] = [[], []];
  const open = (index) => order.length && view.update({ dialogue: order.at(index % order.length).id });
  const choice = h("select", { id: "dialogue", "aria-label": "Dialogue", onchange: () => open(choice.selectedIndex) });
  const step = (label, sign, by) => h("button", { id: label, "aria-label": label, onclick: () => open(choice.selectedIndex + by) }, sign);
  const onchange = () => view.update({ marked: only.checked });
  const only = h("input", { type: "checkbox", id: "marked", checked: Boolean(view.get("marked")), onchange });

  view.watch(["pick"], () => {
    models = view.picked.map((row, slot) => ({ row, slot, index: view.table.rows.indexOf(row) })).filter(({ row }) => row);
    const places = stored.dialogues.flatMap((dialogue) => marksIn(dialogue, models));
    const note = `${count(places.length, "mark")} on the ticked models' replies. Choose one to read its turn.`;
    put(listed, places.length > 0 && card("Marked replies", note, null, markList(view, places)));
    listed.hidden = !places.length;
  });
  view.watch(["pick", "marked", "dialogue"], () => {
    const counts = new Map(stored.dialogues.map((dialogue) => [dialogue, marksIn(dialogue, models).length]));
    const [flagged, clean] = [true, false].map((wanted) => stored.dialogues.filter((d) => counts.get(d) > 0 === wanted));
    order = only.checked ? flagged : [...flagged, ...clean];
    put(choice, order.map((d) => h("option", {}, `Dialogue ${d.id}${counts.get(d) ? `, ${count(counts.get(d), "mark")}` : ""}`)));
    choice.selectedIndex = Math.max(0, order.findIndex(({ id }) => id === view.get("dialogue")));
    const reading = order[choice.selectedIndex];
    const nothing = h("p", { class: "empty" }, models.length ? "The ticked models have no marked reply here." : "Tick a model to read its replies.");
    put(body, reading && models.length ? transcript(reading, models, stored.metrics, only.checked) : nothing);
  });
  const hasMarks = stored.dialogues.some(({ rounds }) => rounds.some(({ replies }) => replies.some(({ marks }) => marks)));
  const tools = [(hasMarks || only.checked) && h("label", {}, only, "Marked only"), step("Previous dialogue", "←", -1), choice, step("Next dialogue", "→", 1)];
  return [listed, card("Transcripts", stored.note, tools, body)];
}
