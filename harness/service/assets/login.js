// The browser's login is a cookie and a proof. Only pages of this origin can read the proof, and
// the service changes nothing without it.

const PROOF_KEY = `harness-login ${new URL(".", location).pathname}`;

function storedProof() {
  try {
    return localStorage.getItem(PROOF_KEY);
  } catch {
    return null; // the browser blocks this site's data
  }
}

const proof = storedProof();
const loginHeaders = proof ? { "X-Harness-Login": proof } : {};

// Another tab has logged in or out. This one must not go on under the old name.
addEventListener("storage", ({ key }) => (key === PROOF_KEY || key === null) && location.reload());
