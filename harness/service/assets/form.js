// The upload form and the latest jobs.

const SECONDS_BETWEEN_UPDATES = 1;
const JOBS_SHOWN = 20;

const form = byId("order");
const field = (name) => form.elements.namedItem(name);
const totals = new Map();
let offer, drawn, key;

function tell(text, failed = false) {
  Object.assign(byId("message"), { textContent: text, className: failed ? "failed" : "" });
}

async function call(path, options = {}) {
  const headers = { Authorization: `Bearer ${byId("token").value.trim()}`, ...options.headers };
  const response = await fetch(path, { ...options, headers });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}

const get = async (path) => (await call(path)).json();

/** An event handler whose failure is shown. */
const handler = (action) => (event) => {
  event.preventDefault();
  action().catch((error) => tell(error.message, true));
};

async function download(path, name) {
  const href = URL.createObjectURL(await (await call(path)).blob());
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

async function connect() {
  offer = await get("service");
  const list = (name, values, ...first) => field(name).replaceChildren(...first, ...values.map((value) => new Option(value)));
  list("task", offer.tasks);
  list("model", offer.models, new Option("A file of predictions", ""));
  list("judge", offer.judges, new Option("None", ""));
  field("judge").parentNode.hidden = !offer.judges.length;
  field("limit").parentNode.hidden = offer.hidden_test;
  byId("limits").textContent =
    `JSON Lines, JSON, CSV, TSV or one reply a line, up to ${offer.max_upload_bytes >> 20} MiB.` +
    (offer.hidden_test ? " This is a hidden test: reply to the prompts, which have one round of each dialogue." : "");
  byId("login").hidden = true;
  form.hidden = byId("jobs").hidden = false;
  tell("");
  for (;;) {
    await showJobs().catch(() => {}); // the server may be restarting
    await new Promise((wake) => setTimeout(wake, 1000 * SECONDS_BETWEEN_UPDATES));
  }
}

async function submit() {
  const body = new FormData(form);
  for (const [name, value] of [...body]) if (value === "") body.delete(name);
  if (body.get("predictions")?.size > offer.max_upload_bytes) throw new Error("The file is over the limit.");
  // The key lasts until the form changes or an answer comes, so a second click is the same job.
  key ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  const response = await call("jobs", { method: "POST", body, headers: { "Idempotency-Key": key } });
  key = null;
  tell(`Job ${(await response.json()).id} is accepted.`);
  await showJobs();
}

async function result({ id, state, progress, ahead, outcome }) {
  if (state === "queued") return ahead ? `Behind ${ahead}` : "";
  if (state === "running") return progress ? `${progress.label}: ${progress.done} of ${progress.total}` : "";
  if (state !== "done") return outcome.error;
  if (!totals.has(id)) {
    const { metrics, complete } = await get(`jobs/${id}/results`);
    const values = Object.entries(metrics).map(([name, { value }]) => `${name}\u00a0${value?.toFixed(4) ?? "–"}`);
    totals.set(id, (complete ? "" : "Incomplete: ") + values.join(", "));
  }
  return totals.get(id);
}

function actions({ id, state }) {
  const button = (label, action) => h("button", { onclick: handler(action) }, label);
  if (["queued", "running"].includes(state)) return [button("Cancel", () => call(`jobs/${id}/cancel`, { method: "POST" }))];
  if (state !== "done") return [];
  const files = [button("Results", () => download(`jobs/${id}/results`, "results.json"))];
  return offer.hidden_test ? files : [...files, " ", button("Samples", () => download(`jobs/${id}/samples`, "samples.jsonl"))];
}

async function showJobs() {
  const jobs = await get(`jobs?limit=${JOBS_SHOWN}`);
  const results = await Promise.all(jobs.map((job) => result(job).catch((error) => error.message)));
  const body = byId("jobs").querySelector("tbody");
  // Rows are kept while only progress changes, so that a button keeps its focus.
  const states = jobs.map((job) => job.id + job.state).join();
  if (states !== drawn) {
    const row = (job) => {
      const cells = [job.order.name ?? job.order.model ?? job.file, job.order.task, job.state, null, actions(job)];
      return h("tr", { class: job.state, title: job.id }, cells.map((cell) => h("td", {}, cell)));
    };
    body.replaceChildren(...jobs.map(row));
    drawn = states;
  }
  results.forEach((text, index) => {
    const cell = body.rows[index].cells[3];
    if (cell.textContent !== text) cell.textContent = text;
  });
}

byId("login").onsubmit = handler(connect);
byId("prompts").onclick = handler(() => {
  const query = new URLSearchParams({ sample: field("sample").checked, ...(field("limit").value && { limit: field("limit").value }) });
  return download(`tasks/${encodeURIComponent(field("task").value)}/prompts?${query}`, "prompts.jsonl");
});
form.onsubmit = handler(submit);
form.oninput = () => {
  key = null;
  field("predictions").disabled = field("model").value !== "";
};
