// The list of jobs. While someone points at it, no row comes, goes or changes its height.

const PAGE = 20;
const MOST_OPEN = 1000;

const list = byId("rows");
const rows = new Map();
const summaries = new Map();
/** For each page that was turned, the number of its last job. */
const cursors = [];
let latest = { jobs: [], older: null };
let requests = 0;

const isOpen = (job) => ["queued", "running"].includes(job.state);
const nameOf = (job) => job.order.name ?? job.order.model ?? job.file;
const isHeld = () => (matchMedia("(hover: hover)").matches && list.matches(":hover")) || list.matches(":has(:focus-visible)");

/** The jobs of this page, then any others that are open or were when they were last seen. */
async function fetchJobs() {
  const before = cursors.length ? `&before=${cursors.at(-1)}` : "";
  const [page, open] = await Promise.all([get(`jobs?limit=${PAGE + 1}${before}`), get(`jobs?state=open&limit=${MOST_OPEN}`)]);
  const jobs = new Map([...page.slice(0, PAGE), ...open].map((job) => [job.id, job]));
  const oldest = page.length > PAGE ? page[PAGE - 1].number : null;
  for (const [id, row] of rows) {
    const belongsHere = row.job.number >= (oldest ?? 0) && row.job.number < (cursors.at(-1) ?? Infinity);
    if (jobs.has(id) || !row.followed || belongsHere) continue; // if it belongs and is missing, it was deleted
    const job = isOpen(row.job) ? await get(`jobs/${id}`).catch(() => null) : row.job;
    if (job) jobs.set(id, job);
  }
  const unread = [...jobs.values()].filter((job) => job.state === "done" && !summaries.has(job.id));
  await Promise.all(unread.map(readSummary));
  return { jobs: [...jobs.values()].sort((a, b) => b.number - a.number), older: oldest };
}

async function readSummary({ id }) {
  try {
    summaries.set(id, await get(`jobs/${id}/summary`));
  } catch (error) {
    if (!error.status || error.status >= 500) throw error;
    summaries.set(id, { figures: [], notes: [error.message], complete: false });
  }
}

/** Ask the server for the jobs. With `rearrange`, the reader has asked for the rows to move. */
async function showJobs(rearrange = false) {
  const request = ++requests;
  const found = await fetchJobs();
  if (request === requests) latest = found;
  drawJobs(rearrange);
}

function drawJobs(rearrange = false) {
  const held = !rearrange && isHeld();
  const heights = [...rows.values()].map(({ node }) => (held ? `${node.getBoundingClientRect().height}px` : ""));
  [...rows.values()].forEach(({ node }, index) => (node.style.height = heights[index]));
  const waiting = held ? latest.jobs.filter((job) => !rows.has(job.id)).length : 0;
  for (const job of latest.jobs) if (!held || rows.has(job.id)) drawRow(job);
  byId("waiting").textContent = waiting ? `${waiting} new, shown when you leave the list` : "";
  if (held) return;
  const wanted = new Set(latest.jobs.map((job) => job.id));
  for (const id of rows.keys()) if (!wanted.has(id)) removeRow(id);
  latest.jobs.forEach((job, index) => {
    const { node } = rows.get(job.id);
    if (list.children[index] !== node) list.insertBefore(node, list.children[index] ?? null);
  });
  byId("none").hidden = rows.size > 0;
  byId("paging").hidden = !latest.older && !cursors.length;
  byId("older").disabled = !latest.older;
  byId("newer").disabled = !cursors.length;
}

function removeRow(id) {
  rows.get(id)?.node.remove();
  rows.delete(id);
}

function drawRow(job) {
  if (!rows.has(job.id)) {
    const [result, actions] = [h("div", { class: "result" }), h("div", { class: "actions" })];
    rows.set(job.id, { node: h("li", { "data-job": job.id }, heading(job), result, actions), result, actions });
  }
  const row = rows.get(job.id);
  // What has not changed is kept, so that a button keeps its focus and a text its selection.
  if (row.job?.state !== job.state) put(row.actions, actions(job));
  if (JSON.stringify(row.job) !== JSON.stringify(job)) put(row.result, h("b", { class: "state" }, job.state), " ", result(job));
  row.node.className = job.state;
  row.followed ||= isOpen(job);
  row.job = job;
}

function heading(job) {
  const { task, character } = job.order;
  const subject = character ? `Audit of ${character}` : challengeOf(task)?.title || task;
  const when = new Date(job.created).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const facts = [!offer.team && job.team, subject, when, job.id.slice(0, 8)].filter(Boolean);
  return h("div", {}, h("b", {}, nameOf(job)), h("div", { class: "muted" }, facts.join(" · ")));
}

function result({ id, state, progress, ahead, outcome }) {
  if (state === "queued") return ahead ? `behind ${ahead}` : "next in line";
  if (state === "running") return progress && `${progress.label}: ${progress.done} of ${progress.total}`;
  if (state === "cancelled") return null;
  if (state === "failed") return inOwnWords(outcome.error);
  const { figures, notes, complete } = summaries.get(id);
  const figure = ({ label, value, interval, qualifier }) => {
    const remarks = [interval !== "-" && `(${interval})`, qualifier].filter(Boolean).join(", ");
    return [h("span", { class: "figure" }, `${label} `, h("b", {}, value), " ", h("span", { class: "muted" }, remarks)), " "];
  };
  const told = [...notes, outcome.unanswered, ...outcome.messages].filter(Boolean).map(inOwnWords);
  return [figures.map(figure), h("div", { class: complete ? "muted" : "caution" }, told.join(" "))];
}

function actions(job) {
  const path = `jobs/${job.id}`;
  const button = (label, action) => h("button", { "aria-label": `${label}: ${nameOf(job)}`, onclick: handler("notice", action) }, label);
  const confirmed = (verb, consequence, action) =>
    button(verb, async () => {
      const whose = !offer.team && job.team ? ` of ${job.team}` : "";
      if (!confirm(`${verb} “${nameOf(job)}”${whose} (job ${job.id.slice(0, 8)})? ${consequence}`)) return;
      await action();
      await showJobs();
    });
  if (isOpen(job)) return confirmed("Cancel", "It cannot be resumed.", () => call(`${path}/cancel`, { method: "POST" }));
  const remove = confirmed("Delete", "Its files and results go for good.", async () => {
    await call(path, { method: "DELETE" });
    removeRow(job.id);
  });
  if (job.state !== "done") return remove;
  const file = (label, route, name) => button(label, () => download(`${path}/${route}`, name));
  const results = file("Results", "results", "results.json");
  if (job.order.character) return [h("a", { href: `${path}/report` }, "Report"), file("Violations", "violations", "violations.jsonl"), results, remove];
  return [results, !offer.hidden_test && file("Samples", "samples", "samples.jsonl"), remove];
}

/** Show another page, which `turn` has picked by changing the cursors. */
async function turnPage(turn) {
  turn();
  for (const row of rows.values()) row.followed = false;
  await showJobs(true);
}

byId("older").onclick = handler("notice", () => turnPage(() => latest.older !== cursors.at(-1) && cursors.push(latest.older)));
byId("newer").onclick = handler("notice", () => turnPage(() => cursors.pop()));
list.onpointerleave = () => drawJobs();
