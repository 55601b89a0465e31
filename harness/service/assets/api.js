// Requests to the service. Every failure becomes a sentence that names its cause.

const SECONDS_TO_ANSWER = 20;

class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function call(path, options = {}) {
  let response;
  try {
    response = await fetch(path, { ...options, headers: { ...loginHeaders, ...options.headers } });
  } catch {
    throw new Refusal("The server does not answer. It may be stopped or restarting, or the network is down.");
  }
  if (response.ok) return response;
  const { status } = response;
  const { detail } = await response.json().catch(() => ({}));
  if (detail) throw new Refusal(detail, status);
  if (status === 413) throw new Refusal("A proxy in front of the service refuses a file of this size.", status);
  if (status > 500) throw new Refusal(`The server does not answer its proxy (status ${status}). It may be stopped or restarting.`, status);
  throw new Refusal(`The request failed with status ${status}. The server's log says why.`, status);
}

const get = async (path) => (await call(path, { signal: AbortSignal.timeout(1000 * SECONDS_TO_ANSWER) })).json();

async function download(path, name) {
  const href = URL.createObjectURL(await (await call(path)).blob());
  h("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

const FIELD_OF_FLAG = { "--limit N": "First dialogues", "--limit": "First dialogues", "--sample": "Use the bundled sample", "--metrics": "Metrics", "--judge": "Judge" };

/** A message that was written for the command line, with this page's fields in place of its flags. */
function inOwnWords(message) {
  const flags = new RegExp(`([Pp]ass )?(${Object.keys(FIELD_OF_FLAG).join("|")})(?![\\w-])`, "g");
  const verbs = { "Pass ": "Set ", "pass ": "set " };
  return message.replace(flags, (_, verb, flag) => `${verbs[verb] ?? ""}“${FIELD_OF_FLAG[flag]}”`);
}

function tell(place, text, failed = false) {
  Object.assign(byId(place), { textContent: inOwnWords(text), className: failed ? "failed" : "" });
}

/** An event handler whose failure is shown in the element `place`. */
const handler = (place, action) => (event) => {
  event.preventDefault();
  tell(place, "");
  action().catch((error) => tell(place, error.message, true));
};
