// The login, and the form that submits a job.

const SECONDS_BETWEEN_UPDATES = 1;
const SECONDS_BETWEEN_SUBMISSIONS = 1;
const PAGES = /^(leaderboard|jobs\/\w+\/report)$/;

const form = byId("order");
const field = (name) => form.elements.namedItem(name);
const pause = (seconds) => new Promise((wake) => setTimeout(wake, 1000 * seconds));
let offer, key;

const challengeOf = (task) => offer.challenges.find((challenge) => challenge.task === task);

/** What the job is about, as the one field that says so: a task or a character. */
const subject = () => ({ ...byId("subject").selectedOptions[0]?.dataset });

async function logIn() {
  const token = byId("token").value.trim();
  const wrong = new Error("That token is wrong, or was revoked.");
  if (!/^[ -~]+$/.test(token)) throw wrong;
  const response = await call("session", { method: "POST", headers: { Authorization: `Bearer ${token}` } }).catch((error) => {
    throw error.status === 401 ? wrong : error;
  });
  const session = await response.json();
  const kept = await call("service", { headers: { "X-Harness-Login": session.proof } }).catch(() => null);
  if (!kept) throw new Error("The browser did not keep the login. Allow cookies for this site.");
  localStorage.setItem(PROOF_KEY, session.proof);
  location.reload();
}

async function logOut() {
  await call("session", { method: "DELETE" });
  localStorage.removeItem(PROOF_KEY);
  location.reload();
}

function showLogin(message = "") {
  byId("login").hidden = false;
  for (const id of ["account", "workspace"]) byId(id).hidden = true;
  tell("notice", "");
  tell("login-message", message, true);
}

function buildForm() {
  const { challenges, characters, tasks, team } = offer;
  const option = (kind, name, text) => h("option", { value: kind === "task" ? name : `audit:${name}`, [`data-${kind}`]: name }, text);
  const subjects = [
    ...(challenges.length ? challenges.map(({ task, title }) => option("task", task, title || task)) : tasks.map((task) => option("task", task, task))),
    ...characters.map((name) => option("character", name, `Audit of ${name}`)),
  ];
  put(byId("subject"), challenges.length !== 1 && new Option("Choose…", ""), subjects);
  byId("subject").parentNode.hidden = subjects.length === 1;
  const models = offer.models.filter((name) => name !== "gold" || !challenges.length);
  put(field("model"), new Option("A file", ""), models.map((name) => new Option(name)));
  field("model").parentNode.hidden = !models.length;
  put(field("judge"), new Option("None", ""), offer.judges.map((name) => new Option(name)));
  byId("team").textContent = team ?? "Owner";
  byId("jobs-title").textContent = team ? "Your jobs" : "All teams' jobs";
  for (const id of ["account", "workspace"]) byId(id).hidden = false;
  adaptForm();
}

/** Show only the fields and the help that apply to what is chosen. */
function adaptForm() {
  const { task, character } = subject();
  const challenge = challengeOf(task);
  const free = Boolean(character) || !(offer.challenges.length || (offer.hidden_test && offer.team));
  const applies = {
    file: !field("model").value,
    metrics: free,
    judge: free && offer.judges.length > 0,
    limit: free && (!offer.hidden_test || Boolean(character)),
    sample: free && !character,
  };
  for (const [name, shown] of Object.entries(applies)) field(name).disabled = field(name).parentNode.hidden = !shown;
  byId("heading").textContent = challenge?.title || (character ? `Audit of ${character}` : "Submit");
  byId("file-label").textContent = character ? "Logs" : "Predictions";
  byId("description").textContent = challenge?.description ?? "";
  byId("scoring").hidden = !challenge;
  const metrics = Object.entries(challenge?.metrics ?? {});
  put(byId("metrics"), metrics.map(([name, summary]) => h("li", {}, h("b", {}, name), name === challenge.rank_by && " ranks the entries", `: ${summary}`)));
  byId("defaults").hidden = Boolean(challenge?.rank_by);
  byId("task-help").hidden = Boolean(character);
  byId("audit-help").hidden = !character;
  byId("hidden-help").hidden = !offer.hidden_test;
  showLimits();
}

function showLimits() {
  const { max_daily: cap, left_today: left } = challengeOf(subject().task) ?? offer;
  const daily = cap ? ` You have ${left} of ${cap} submissions left in these 24 hours. One that fails does not count.` : "";
  const text = `A file may have ${offer.max_upload_bytes >> 20} MiB.${daily}`;
  if (byId("limits").textContent !== text) byId("limits").textContent = text;
}

/** The chosen file's content. A browser will not read a file that was saved again since it was chosen. */
async function chosenFile() {
  const [file] = field("file").files;
  if (file.size > offer.max_upload_bytes) throw new Error(`${file.name} is over this service's limit of ${offer.max_upload_bytes >> 20} MiB.`);
  try {
    return new File([await file.arrayBuffer()], file.name);
  } catch {
    field("file").value = "";
    throw new Error(`${file.name} has changed or moved since you chose it. Choose it again.`);
  }
}

async function submit() {
  const body = new FormData();
  for (const [name, value] of [...Object.entries(subject()), ...new FormData(form)]) if (value !== "" && name !== "file") body.set(name, value);
  if (!field("file").disabled) body.set(subject().character ? "logs" : "predictions", await chosenFile());
  // The key lasts until the form changes or an answer comes, so a retry is the same job.
  key ??= crypto.getRandomValues(new Uint32Array(4)).join("-");
  tell("message", "Sending…");
  const response = await call("jobs", { method: "POST", body, headers: { "Idempotency-Key": key } });
  key = null;
  field("file").value = "";
  const job = await response.json();
  tell("message", `“${nameOf(job)}” ${response.status === 202 ? "is accepted as" : "was already submitted as"} job ${job.id.slice(0, 8)}.`);
  await (cursors.length ? turnPage(() => cursors.splice(0)) : showJobs(true));
}

async function submitOnce() {
  byId("submit").disabled = true;
  try {
    await submit();
  } finally {
    pause(SECONDS_BETWEEN_SUBMISSIONS).then(() => (byId("submit").disabled = false)); // outlasts a double click
  }
}

async function downloadPrompts() {
  const { task } = subject();
  if (!task) throw new Error("Choose a task first.");
  const query = new URLSearchParams([...new FormData(form)].filter(([name, value]) => ["sample", "limit"].includes(name) && value));
  await download(`tasks/${encodeURIComponent(task)}/prompts?${query}`, "prompts.jsonl");
}

async function update() {
  const first = !offer;
  offer = await get("service");
  const next = new URLSearchParams(location.search).get("next");
  if (PAGES.test(next)) return location.replace(next + location.hash);
  if (first) buildForm();
  showLimits();
  await showJobs();
}

/** Keep the page up to date for as long as the login holds, through any outage. */
async function follow() {
  for (let lost = false; ; await pause(SECONDS_BETWEEN_UPDATES)) {
    if (offer && document.hidden) continue;
    try {
      await update();
      if (lost) tell("notice", "");
      lost = false;
    } catch (error) {
      if (error.status === 401) return showLogin("Your login has ended, or its token was revoked.");
      tell("notice", `${error.message} This page keeps trying.`, (lost = true));
    }
  }
}

byId("login").onsubmit = handler("login-message", logIn);
byId("logout").onclick = handler("notice", logOut);
byId("prompts").onclick = handler("message", downloadPrompts);
form.onsubmit = handler("message", submitOnce);
form.oninput = () => {
  key = null;
  adaptForm();
};
if (proof) follow();
else showLogin();
