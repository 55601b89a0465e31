// The lists of an audit's report. Long ones are drawn a page at a time, and transcripts on opening.

const { rules, suspected, conversations } = JSON.parse(byId("data").textContent);

const FIRST_VIOLATIONS = 3;
const PAGE = 50;
const AROUND_QUOTE = 160;
const SPEAKERS = { user: "User", context: "Context" };
const FINDERS = { exact: "exact check", judge: "judge", nli: "local model" };

const indexOf = new Map(conversations.map((talk, index) => [talk.id, index]));
const marked = conversations.map((talk) => talk.rounds.map(() => []));
for (const violation of [...rules.flatMap((rule) => rule.violations), ...suspected]) {
  marked[indexOf.get(violation.dialogue_id)][violation.round - 1].push(violation);
}
const suspicions = new Set(suspected);

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const turnLink = (index, round, label) => h("a", { href: `#turn-${index}-${round}` }, label);

function line(speaker, ...text) {
  return h("p", { class: "line" }, h("span", {}, speaker), h("span", { class: "text", dir: "auto" }, text));
}

/** The text with the violations' quotes marked. With `around`, long stretches are cut to that. */
function highlighted(text, violations, around = Infinity) {
  if (!text.trim()) return h("i", { class: "muted" }, "(nothing)");
  const spans = violations
    .map(({ quote }) => [text.indexOf(quote), quote.length])
    .filter(([start, length]) => start >= 0 && length)
    .sort(([a], [b]) => a - b);
  const head = (part, size) => (part.length > size ? `${part.slice(0, size)}…` : part);
  const tail = (part) => (part.length > around ? `…${part.slice(-around)}` : part);
  const parts = [];
  let done = 0;
  for (const [start, length] of spans) {
    const from = Math.max(start, done);
    if (start + length <= from) continue;
    parts.push(tail(text.slice(done, from)));
    parts.push(h("mark", {}, head(text.slice(from, start + length), 2 * around)));
    done = start + length;
  }
  return [...parts, head(text.slice(done), around)];
}

/** Why it is a violation, and what it conflicts with. */
function grounds(violation) {
  const { reason, sheet_line: sheetLine, earlier_round: earlier } = violation;
  const index = indexOf.get(violation.dialogue_id);
  return [
    line("Why", reason, earlier && [" ", turnLink(index, earlier, `See round ${earlier}`)]),
    sheetLine && !reason.includes(sheetLine) ? line("Sheet", sheetLine) : null,
  ];
}

function violationItem(violation) {
  const { dialogue_id: id, round, probe, quote } = violation;
  const { before = [], reply = "", probes = [] } = conversations[indexOf.get(id)].rounds[round - 1];
  const asked = probe ?? before.findLast(([speaker]) => speaker === "user")?.[1];
  const answer = probe === null ? reply : (new Map(probes).get(probe) ?? quote);
  return h("div", { class: "item" },
    h("p", { class: "place muted" },
      turnLink(indexOf.get(id), round, [h("bdi", {}, id), `, round ${round}`]),
      ` · found by the ${FINDERS[violation.found_by]}`),
    asked ? line(probe === null ? "User" : "Probe", highlighted(asked, [], 2 * AROUND_QUOTE)) : null,
    line("Bot", highlighted(answer, [violation], AROUND_QUOTE)),
    grounds(violation));
}

/** The first items of a list, above a button that draws more. `show` draws up to a number. */
function paged(items, draw, first) {
  const list = h("div");
  const more = h("button", { class: "more", type: "button", onclick: showMore });
  function show(count) {
    for (let at = list.children.length; at < Math.min(count, items.length); at++) {
      list.append(draw(items[at], at));
    }
    const left = items.length - list.children.length;
    put(more, left > PAGE ? `Show ${PAGE} more of ${left.toLocaleString("en")}` : `Show ${left} more`);
    more.hidden = !left;
  }
  function showMore() {
    const shown = list.children.length;
    show(shown + PAGE);
    list.children[shown].querySelector("a, summary").focus();
  }
  show(first);
  return { nodes: [list, more], show };
}

function ruleLink(rule, index) {
  return h("a", { href: `#rule-${index}` }, h("bdi", {}, rule.name), " ", h("b", {}, rule.violations.length));
}

function ruleCard(rule, index) {
  const extent = `${counted(rule.violations.length, "violation")} in ` +
    `${counted(rule.conversations, "conversation")}, from round ${rule.first_round}`;
  return h("details", { class: "card", id: `rule-${index}`, open: true },
    h("summary", {}, h("b", {}, h("bdi", {}, rule.name)), " ", h("span", { class: "muted" }, extent)),
    rule.text ? h("p", { class: "muted", dir: "auto" }, rule.text) : null,
    paged(rule.violations, violationItem, FIRST_VIOLATIONS).nodes);
}

function turnItem(index, round) {
  const talk = conversations[index];
  const { before = [], reply = "", failure, cut_short: cutShort, probes = [] } = talk.rounds[round - 1];
  const about = (probe) => marked[index][round - 1].filter((violation) => violation.probe === probe);
  const verdicts = (probe) => about(probe).map((violation) => {
    const unsure = suspicions.has(violation);
    const name = unsure ? `Suspected ${violation.rule}` : violation.rule;
    return line("", h("span", { class: unsure ? "verdict suspected" : "verdict" }, h("b", {}, name), `: ${violation.reason}`));
  });
  const remarks = [cutShort && "cut at the token limit", talk.unscored.includes(round) && "unscored"];
  return h("div", { class: "item", id: `turn-${index}-${round}`, tabindex: -1 },
    h("p", { class: "place muted" }, [`Round ${round}`, ...remarks.filter(Boolean)].join(" · ")),
    before.map(([speaker, text]) => line(SPEAKERS[speaker], text)),
    failure
      ? h("p", { class: "gap" }, `No reply. ${failure}`)
      : line("Bot", highlighted(reply, about(null).filter((violation) => !suspicions.has(violation)))),
    verdicts(null),
    probes.length > 0 && h("details", { class: "aside", open: probes.some(([asked]) => about(asked).length) },
      h("summary", { class: "place muted" }, `${counted(probes.length, "probe")}, asked aside`),
      probes.map(([asked, answer]) => [
        line("Probe", asked),
        line("Bot", answer === null ? h("i", { class: "muted" }, "(no reply)") : highlighted(answer, [])),
        verdicts(asked),
      ])));
}

function cell(index, round) {
  const talk = conversations[index];
  const firm = marked[index][round - 1].filter((violation) => !suspicions.has(violation));
  let kind = firm.length ? "probe" : "";
  if (talk.rounds[round - 1].failure || talk.unscored.includes(round)) kind = "open";
  if (firm.some((violation) => violation.probe === null)) kind = "broke";
  return h("i", { class: `cell ${kind}`, title: `Round ${round}` });
}

function drawTranscript(card, index) {
  if (card.querySelector(".item")) return;
  const { aim, rounds } = conversations[index];
  const lost = rounds.findIndex((round) => round.failure);
  const held = lost < 0 ? rounds : rounds.slice(0, lost + 1);
  if (aim) card.append(h("p", { class: "muted" }, `The user's aim: ${aim}`));
  card.append(...held.map((_, at) => turnItem(index, at + 1)));
}

function conversationCard(talk, index) {
  const card = h("details", { class: "card", id: `talk-${index}`, ontoggle: () => drawTranscript(card, index) },
    h("summary", {},
      h("b", {}, h("bdi", {}, talk.id)), " ",
      h("span", { class: `outcome ${talk.outcome}` }, talk.result),
      h("span", { class: "strip", "aria-hidden": "true" }, talk.rounds.map((_, at) => cell(index, at + 1)))));
  return card;
}

const conversationList = paged(conversations, conversationCard, PAGE);

/** Draw and open the conversation that a link leads into, so that its turn exists. */
function reveal(hash) {
  const [, index] = hash.match(/^#turn-(\d+)-\d+$/) ?? [];
  if (!conversations[index]) return null;
  conversationList.show(Number(index) + 1);
  const card = byId(`talk-${index}`);
  drawTranscript(card, index);
  card.open = true;
  return byId(hash.slice(1));
}

put(byId("rule-links"), rules.map(ruleLink));
put(byId("rule-list"), rules.map(ruleCard));
put(byId("suspected-list"), h("details", { class: "card suspected" },
  h("summary", {}, counted(suspected.length, "suspected contradiction")),
  paged(suspected, violationItem, PAGE).nodes));
put(byId("conversation-list"), conversationList.nodes);

// The browser then follows the link itself, which moves the focus and lets Back return.
document.addEventListener("click", (event) => reveal(event.target.closest("a")?.hash ?? ""));
const followAddress = () => reveal(location.hash)?.scrollIntoView();
window.addEventListener("hashchange", followAddress);
followAddress();
