// Requests to the server. The page polls it, to learn whether it is there and what it has saved.

import { alarm } from "./dom.js";

const POLL_MS = 1500; // Another tab's decisions show after at most this long.
const TIMEOUT_MS = 20_000; // A server that is silent for this long counts as gone.
const GONE =
  "The server is gone, so no decision can be saved. Those shown as made are on disk. " +
  "Start rkm review again, and open the address that it prints.";
const REPLACED =
  "This page belongs to an earlier rkm review, so no decision can be saved here. " +
  "Open the address that the new one printed.";

/** Fires "totals" when the decisions change, and "reconnected" when the server answers again. */
export const events = new EventTarget();
/** What the server has last said. */
export const server = { about: null, totals: null, version: 0, offline: false };

export class OfflineError extends Error {}

/** Shows the alarm with this text or, without a text, ends it. */
function setOffline(text) {
  const was = server.offline;
  server.offline = Boolean(text);
  alarm("offline", text);
  document.body.classList.toggle("offline", server.offline);
  if (was && !text) events.dispatchEvent(new Event("reconnected"));
}

export async function request(path, options = {}) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) {
    setOffline(response ? REPLACED : GONE);
    throw new OfflineError("The server is gone.");
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new Error(body.error ?? `The server answered ${response.status}. See its terminal.`);
}

export const get = async (path, query = []) =>
  (await request(`api/${path}?${new URLSearchParams(query)}`)).json();

export const getRows = async (filter) =>
  new Int32Array(await (await request(`api/rows?${new URLSearchParams(filter)}`)).arrayBuffer());

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  const answer = await (await request(`api/${path}`, options)).json();
  updateTotals(answer);
  return answer;
}

function updateTotals(totals) {
  if (totals.version <= server.version) return;
  Object.assign(server, { totals, version: totals.version });
  events.dispatchEvent(new Event("totals"));
}

/** Polls the server for as long as the page is open. Resolves after its first answer. */
export async function watch() {
  while (!(await poll())) {
    await new Promise((resume) => setTimeout(resume, POLL_MS));
  }
  const again = () => setTimeout(() => poll().then(again), POLL_MS);
  again();
}

/** Asks for the totals, and resolves to whether they came. */
async function poll() {
  try {
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const totals = await (await request("api/totals", { signal })).json();
    server.about ??= await get("about");
    setOffline(undefined);
    alarm("file", undefined);
    updateTotals(totals);
    return true;
  } catch (error) {
    if (!(error instanceof OfflineError)) {
      setOffline(undefined);
      alarm("file", error.message);
    }
    return false;
  }
}

// A view that could not load says why. The server's absence has its own alarm.
addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof OfflineError) event.preventDefault();
  else alarm("failed", event.reason.message);
});
