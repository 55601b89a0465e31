// A served page follows its server. It reloads by itself, unless that would undo a reader's choices.

const SECONDS_BETWEEN_CHECKS = 3;
let touched = false;
for (const type of ["click", "input"]) byId("view").addEventListener(type, () => (touched = true));

async function watchServer() {
  const headers = { "If-None-Match": document.body.dataset.version };
  const response = !document.hidden && (await fetch(location.origin + location.pathname, { headers }).catch(() => null));
  if (response?.status !== 200) return setTimeout(watchServer, 1000 * SECONDS_BETWEEN_CHECKS);
  if (!touched) return location.reload();
  byId("theme").before(h("button", { id: "news", onclick: () => location.reload() }, "Show new results"));
}

setTimeout(watchServer, 1000 * SECONDS_BETWEEN_CHECKS);
