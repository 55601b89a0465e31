// One dialogue at a time, with the picked models' replies side by side.

/** The text, with each of `sentences` marked where it first occurs. */
function marked(text, [sentence, ...others]) {
  if (sentence === undefined) return text;
  const at = sentence ? text.indexOf(sentence) : -1;
  if (at < 0) return marked(text, others);
  return [marked(text.slice(0, at), others), h("mark", {}, sentence), marked(text.slice(at + sentence.length), others)];
}

function reply([text, scores, contradicted, user], { row, slot }, metrics) {
  return h(
    "article",
    { class: contradicted.length ? "reply contradiction" : "reply" },
    h("h4", { class: "key" }, marker(slot), row.name),
    user && h("p", { class: "muted", dir: "auto" }, h("b", {}, "User "), user),
    text ? h("p", { dir: "auto" }, text) : h("p", { class: "muted" }, h("i", {}, text === null ? "No reply" : "An empty reply")),
    contradicted.map((sentence) => h("p", { class: "clash" }, h("b", {}, "Contradicts "), h("q", {}, sentence))),
    h("p", { class: "scores" }, scores.map((score, i) => score !== null && h("span", {}, `${metrics[i]} `, h("b", {}, figure(score))))),
  );
}

function transcript(dialogue, models, metrics) {
  const said = (who, text) => h("p", { class: "said" }, h("b", {}, who), h("span", { dir: "auto" }, text));
  const contradicted = dialogue.rounds.flatMap((round) => models.flatMap(({ index }) => round.replies[index][2]));
  return [
    h("div", { class: "instruction" }, said("Instruction", marked(dialogue.instruction || "None", [...new Set(contradicted)]))),
    dialogue.rounds.map((round, number) =>
      h(
        "div",
        { class: "round" },
        h("p", { class: "eyebrow" }, `Round ${number + 1}`),
        round.user.map((text) => said("User", text)),
        round.reference !== null && said("Reference", round.reference),
        h("div", { class: "replies" }, models.map((model) => reply(round.replies[model.index], model, metrics))),
      ),
    ),
  ];
}

function transcriptCard(view, stored) {
  if (!stored) return null;
  if (!stored.dialogues.length) return card("Transcripts", stored.note, null);
  const body = h("div");
  let [order, models] = [[], []];
  const show = () => put(body, transcript(order[choice.selectedIndex], models, stored.metrics));
  const choice = h("select", { "aria-label": "Dialogue", onchange: show });
  const step = (label, sign, by) => {
    const onclick = () => {
      choice.selectedIndex = (choice.selectedIndex + by + order.length) % order.length;
      show();
    };
    return h("button", { "aria-label": label, onclick }, sign);
  };
  view.watch(["picked"], () => {
    const reading = choice.selectedIndex > 0 && order[choice.selectedIndex];
    models = view.picked.map((row, slot) => ({ row, slot, index: view.table.rows.indexOf(row) })).filter(({ row }) => row);
    const mean = ({ scores }) => {
      const known = models.map(({ index }) => scores[index]).filter((score) => score !== null);
      return known.length ? known.reduce((a, b) => a + b) / known.length : Number.MAX_VALUE;
    };
    order = stored.dialogues.toSorted((a, b) => mean(a) - mean(b));
    put(choice, order.map(({ id }, index) => h("option", {}, `${index + 1}. Dialogue ${id}`)));
    choice.selectedIndex = Math.max(0, order.indexOf(reading));
    show();
  });
  return card("Transcripts", stored.note, [step("Previous dialogue", "←", -1), choice, step("Next dialogue", "→", 1)], body);
}
