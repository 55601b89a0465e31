// The rating page.

const { header, caveat, criteria, dialogues } = JSON.parse(byId("study").textContent);
const CHOICES = { left: "Left", tie: "Tie", right: "Right" };

/** Every question of every dialogue, in the order in which they are asked. */
const slots = dialogues.flatMap((dialogue, page) => dialogue.criteria.map((question) => ({ page, dialogue: dialogue.id, question })));

// Each answer is stored under a key of its own, so that two tabs cannot undo each other's.
const unsaved = new Map();
const keyOf = (parts) => JSON.stringify([header.study, header.format, ...parts]);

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

/** The rater of this tab, which outlasts a reload. Another tab may have another. */
function tabsRater(name) {
  try {
    if (name !== undefined) sessionStorage.setItem(keyOf(["rater"]), name);
    return sessionStorage.getItem(keyOf(["rater"]));
  } catch {
    return null;
  }
}

let rater = "";
let person = ""; // the rater's name, however it was capitalised or spaced
let at = 0;
let shown = null;

const answerTo = ({ dialogue, question }) => recall(person, dialogue, question);

/** A transcript's turns in rounds, each of which ends with the agent's. */
function roundsOf(turns) {
  const rounds = [[]];
  for (const turn of turns) {
    rounds.at(-1).push(turn);
    if (turn[0] === "agent") rounds.push([]);
  }
  return rounds.slice(0, -1);
}

/** `beside` has the rounds of the side that comes first, whose user may have said the same. */
function drawSide(side, rounds, beside) {
  const line = (number) => ([speaker, text], place) => {
    const repeated = speaker !== "agent" && beside[number]?.[place]?.[1] === text;
    return h("p", { class: repeated ? `${speaker} repeated` : speaker, dir: "auto" }, text);
  };
  put(byId(side), h("h2", {}, CHOICES[side]), rounds.map((turns, number) => h("div", { class: "round" }, turns.map(line(number)))));
  [...byId(side).children].forEach((cell, row) => (cell.style.order = row));
}

function drawDialogue(page) {
  const { instructions, sides } = dialogues[page];
  const told = [...instructions, caveat].filter(Boolean);
  byId("place").textContent = `Pair ${page + 1} of ${dialogues.length}`;
  byId("instructions").replaceChildren(...(told.length ? told : ["Nothing."]).map((text) => h("p", { dir: "auto" }, text)));
  const [left, right] = sides.map(roundsOf);
  drawSide("left", left, []);
  drawSide("right", right, left);
  byId("questions").replaceChildren(...slots.flatMap((slot, index) => (slot.page === page ? questionRow(slot, index) : [])));
  byId("previous").disabled = page === 0;
  byId("next").disabled = page === dialogues.length - 1;
  byId("proceed").textContent = byId("next").disabled ? "Finish and download" : "Next pair";
  scroller().scrollTop = 0;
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
  if (slots[index]) keep(String((at = index)), person, "place");
  draw();
}

/** Moves on within the pair only, so that a last answer can still be seen and changed. */
function answer(index, choice) {
  byId("saved").textContent = "";
  keep(choice, person, slots[index].dialogue, slots[index].question);
  go(slots[index + 1]?.page === slots[index].page ? index + 1 : index);
}

const turn = (by) => go(slots.findIndex(({ page }) => page === slots[at].page + by));
const scroller = () => (getComputedStyle(byId("pair")).overflowY === "auto" ? byId("pair") : document.scrollingElement);
const scroll = (by) => scroller().scrollBy(0, 0.8 * by * scroller().clientHeight);
const firstOpen = () => go(slots.findIndex((slot) => !answerTo(slot)));

function save() {
  const answers = slots.map((slot) => ({ dialogue: slot.dialogue, question: slot.question, choice: answerTo(slot) }));
  const text = JSON.stringify({ ...header, rater, dialogues: dialogues.length, answers }, null, 1);
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  const download = `ratings-${rater.replace(/[^\p{L}\p{N}]+/gu, "-")}.json`;
  h("a", { href, download }).click();
  byId("saved").textContent = `Saved ${slots.filter(answerTo).length} of ${slots.length} answers as ${download}, among your downloads.`;
  byId("saved").scrollIntoView({ block: "nearest" });
}

/** Ask who is rating. A name that is known here is offered, and never assumed. */
function welcome(known) {
  rater = tabsRater("") ?? "";
  byId("welcome").hidden = false;
  byId("work").hidden = true;
  byId("again").hidden = !known;
  byId("asking").textContent = `Continue as ${known}, or someone else?`;
  byId("continue").textContent = `Continue as ${known}`;
  byId("continue").onclick = () => begin(known);
  byId("name").value = "";
  byId("name").focus();
}

function begin(name) {
  person = name.normalize("NFKC").toUpperCase().toLowerCase().split(/\s+/).join(" ");
  keep((rater = name), "rater");
  tabsRater(name);
  byId("welcome").hidden = true;
  byId("work").hidden = false;
  byId("leave").textContent = rater;
  byId("saved").textContent = "";
  at = Math.min(Number(recall(person, "place")), slots.length - 1);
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
  const pages = event.key === " " && event.target === document.body;
  const action = pages ? () => scroll(event.shiftKey ? -1 : 1) : KEYS[event.key.toLowerCase()];
  if (!rater || !action || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  // A key that is held down would answer questions that were never read.
  if (!event.repeat || /^(Arrow|Page| )/.test(event.key)) action();
});
// A clicked button would keep the focus, and Space would then press it again.
byId("work").addEventListener("click", (event) => event.detail && document.activeElement.blur());
byId("welcome").onsubmit = (event) => {
  event.preventDefault();
  begin(byId("name").value.trim());
};
byId("previous").onclick = KEYS.arrowleft;
byId("next").onclick = KEYS.arrowright;
byId("open").onclick = firstOpen;
byId("save").onclick = save;
byId("leave").onclick = () => welcome(rater);
byId("proceed").onclick = () => (byId("next").disabled ? save() : turn(1));

const reloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
if (reloaded && tabsRater()) begin(tabsRater());
else welcome(tabsRater() || recall("rater"));
