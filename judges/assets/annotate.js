// The rating page.

const { header, caveat, criteria, dialogues } = JSON.parse(byId("study").textContent);
const CHOICES = { left: "Left", tie: "Tie", right: "Right" };

/** Every question of every dialogue, in the order in which they are asked. */
const slots = dialogues.flatMap((dialogue, page) => dialogue.criteria.map((question) => ({ page, dialogue: dialogue.id, question })));

// Each answer is stored under a key of its own, so that two tabs cannot undo each other's.
const unsaved = new Map();
const keyOf = (parts) => JSON.stringify([header.study, ...parts]);

function recall(...parts) {
  try {
    return unsaved.get(keyOf(parts)) ?? localStorage.getItem(keyOf(parts));
  } catch {
    return null;
  }
}

function keep(value, ...parts) {
  try {
    localStorage.setItem(keyOf(parts), value);
    unsaved.delete(keyOf(parts));
  } catch {
    unsaved.set(keyOf(parts), value);
    byId("warning").hidden = false;
  }
}

let rater = "";
let at = 0;
let shown = null;

const answerTo = ({ dialogue, question }) => recall(rater, dialogue, question);

function drawDialogue(page) {
  const { instructions, sides } = dialogues[page];
  const told = [...instructions, caveat].filter(Boolean);
  byId("place").textContent = `Pair ${page + 1} of ${dialogues.length}`;
  byId("instructions").replaceChildren(...(told.length ? told : ["Nothing."]).map((text) => h("p", { dir: "auto" }, text)));
  ["left", "right"].forEach((side, index) => {
    const turns = sides[index].map(([speaker, text]) => h("p", { class: speaker, dir: "auto" }, text));
    byId(side).replaceChildren(h("h2", {}, CHOICES[side]), ...turns);
  });
  byId("questions").replaceChildren(...slots.flatMap((slot, index) => (slot.page === page ? questionRow(slot, index) : [])));
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === dialogues.length - 1;
  byId("pair").scrollTop = 0;
}

function questionRow({ question }, index) {
  const [title, text] = criteria[question];
  const buttons = Object.entries(CHOICES).map(([value, label]) => h("button", { value, onclick: () => answer(index, value) }, label));
  const attributes = { class: "question", role: "group", "aria-label": title, "data-slot": index };
  return h("div", attributes, h("p", {}, h("b", {}, `${title}. `), text), buttons);
}

function draw() {
  if (shown !== slots[at].page) drawDialogue((shown = slots[at].page));
  for (const row of byId("questions").children) {
    row.ariaCurrent = Number(row.dataset.slot) === at;
    for (const button of row.querySelectorAll("button")) button.ariaPressed = button.value === answerTo(slots[row.dataset.slot]);
  }
  const done = slots.filter(answerTo).length;
  const finished = done === slots.length;
  byId("progress").textContent = finished ? "All answered. Save the file and send it back." : `${done} of ${slots.length} answered`;
  byId("open").disabled = finished;
  byId("work").classList.toggle("finished", finished);
}

function go(index) {
  if (slots[index]) keep(String((at = index)), rater, "place");
  draw();
}

/** Moves on within the pair only, so that a last answer can still be seen and changed. */
function answer(index, choice) {
  keep(choice, rater, slots[index].dialogue, slots[index].question);
  go(slots[index + 1]?.page === slots[index].page ? index + 1 : index);
}

const turn = (by) => go(slots.findIndex(({ page }) => page === slots[at].page + by));
const scroll = (by) => byId("pair").scrollBy(0, 0.8 * by * byId("pair").clientHeight);
const firstOpen = () => go(slots.findIndex((slot) => !answerTo(slot)));

function save() {
  const answers = slots.map((slot) => ({ dialogue: slot.dialogue, question: slot.question, choice: answerTo(slot) }));
  const text = JSON.stringify({ ...header, rater, dialogues: dialogues.length, answers }, null, 1);
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  h("a", { href, download: `ratings-${rater.replace(/[^\p{L}\p{N}]+/gu, "-")}.json` }).click();
}

function begin(name) {
  keep((rater = name), "rater");
  byId("welcome").hidden = Boolean(rater);
  byId("work").hidden = !rater;
  if (!rater) return byId("name").focus();
  byId("leave").textContent = rater;
  at = Math.min(Number(recall(rater, "place")), slots.length - 1);
  draw();
}

const KEYS = {
  1: () => answer(at, "left"),
  2: () => answer(at, "tie"),
  3: () => answer(at, "right"),
  arrowup: () => go(at - 1),
  arrowdown: () => go(at + 1),
  arrowleft: () => turn(-1),
  arrowright: () => turn(1),
  pageup: () => scroll(-1),
  pagedown: () => scroll(1),
  u: firstOpen,
  s: save,
};

addEventListener("keydown", (event) => {
  const action = KEYS[event.key.toLowerCase()];
  if (!rater || !action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down would answer questions that were never read.
  if (!event.repeat || event.key.startsWith("Arrow")) action();
});
byId("welcome").onsubmit = (event) => {
  event.preventDefault();
  begin(byId("name").value.trim());
};
byId("previous").onclick = KEYS.arrowleft;
byId("next").onclick = KEYS.arrowright;
byId("open").onclick = firstOpen;
byId("save").onclick = save;
byId("leave").onclick = () => begin("");

begin(recall("rater") ?? "");
