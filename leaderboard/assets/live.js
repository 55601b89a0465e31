// A served page follows its server. New runs appear in place, and the reader's view stays.

const SECONDS_BETWEEN_CHECKS = 3;
const DATA = 'script[type="application/json"]';

async function followServer() {
  const headers = { "If-None-Match": document.body.dataset.version };
  const response = await fetch(location.origin + location.pathname + location.search, { headers });
  if (response.status !== 200) return;
  const newer = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!newer.getElementById("board")) return; // as when the login has run out
  for (const old of document.querySelectorAll(DATA)) old.remove();
  document.body.append(...newer.querySelectorAll(DATA));
  document.body.dataset.version = newer.body.dataset.version;
  byId("edition").textContent = newer.getElementById("edition").textContent;
  board = read("board");
  const top = scrollY;
  keepingPlace(drawBoard);
  scrollTo(scrollX, top);
}

async function watchServer() {
  // A server that cannot be reached is asked again, like one that has no news.
  if (!document.hidden) await followServer().catch(() => null);
  setTimeout(watchServer, 1000 * SECONDS_BETWEEN_CHECKS);
}

setTimeout(watchServer, 1000 * SECONDS_BETWEEN_CHECKS);
