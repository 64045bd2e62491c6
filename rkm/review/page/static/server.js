// Requests to the server. The page polls it, to learn whether it is there and what it has saved.

import { pause } from "./dom.js";
import { alarm } from "./notices.js";

const POLL_MS = 1500; // Another tab's decisions show after at most this long.
export const RETRY_MS = 400; // The server is asked this often while it loads the features.
const TIMEOUT_MS = 20_000; // A server that is silent for this long counts as gone.
const GONE =
  "The server is gone, so no decision can be saved. Those shown as made are on disk. " +
  "Start rkm review again, and open the address that it prints.";
const REPLACED =
  "This page belongs to an earlier rkm review, so no decision can be saved here. " +
  "Open the address that the new one printed.";
const RESCANNED =
  "Another tab has opened a new scan, so no decision can be saved here. Reload this page.";
const REFUSALS = { 403: REPLACED, 410: RESCANNED };

/**
 * Fires "totals" when the decisions or the images change, "polled" after each poll, and
 * "recovered" when the server can answer again.
 */
export const events = new EventTarget();
/** What the server has last said. It is `stale` while it is gone or cannot read its file. */
export const server = { about: null, totals: null, version: 0, tableFault: "", stale: false };

/** A request has failed, and the message is meant for the user. */
class RequestError extends Error {}
/** This has an alarm of its own, which ends when the server answers again. */
export class OfflineError extends RequestError {}

/** Shows why the server cannot answer or, without a text, that it can again. */
function setStale(text) {
  const was = server.stale;
  server.stale = Boolean(text);
  alarm("server", text);
  document.body.classList.toggle("stale", server.stale);
  if (was && !text) events.dispatchEvent(new Event("recovered"));
}

/** Every request names the session, so that a row is never taken for that of a newer table. */
export async function request(path, query = [], options = {}) {
  const parameters = new URLSearchParams(query);
  const headers = { "X-Session": server.about?.session ?? "", ...options.headers };
  const address = parameters.size ? `${path}?${parameters}` : path;
  const response = await fetch(address, { ...options, headers }).catch(() => null);
  if (!response || response.status in REFUSALS) {
    setStale(response ? REFUSALS[response.status] : GONE);
    throw new OfflineError("The server is gone.");
  }
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new RequestError(body.error ?? `The server answered ${response.status}. See its terminal.`);
}

export const get = async (path, query) => (await request(`api/${path}`, query)).json();

/** Resolves to the rows of a filter, which may have to wait for the scan's features. */
export async function getRows(filter) {
  const response = await request("api/rows", filter);
  if (response.status === 202) return pause(RETRY_MS).then(() => getRows(filter));
  return new Int32Array(await response.arrayBuffer());
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(body) };
  const answer = await (await request(`api/${path}`, [], options)).json();
  if (answer.totals) updateTotals(answer.totals, answer.version);
  return answer;
}

function updateTotals(totals, version) {
  if (version <= server.version) return;
  Object.assign(server, { totals, version });
  events.dispatchEvent(new Event("totals"));
}

/** Polls the server for as long as the page is open. Resolves after its first answer. */
export async function watch() {
  while (!(await poll())) await pause(POLL_MS);
  const again = () => setTimeout(() => poll().then(again), POLL_MS);
  again();
}

/** Asks for the totals, and resolves to whether they came. */
async function poll() {
  try {
    server.about ??= await get("about");
    const signal = AbortSignal.timeout(TIMEOUT_MS);
    const totals = await (await request("api/totals", [], { signal })).json();
    server.tableFault = totals.tableFault;
    updateTotals(totals, totals.version);
    setStale(undefined);
    events.dispatchEvent(new Event("polled"));
    return true;
  } catch (error) {
    if (!(error instanceof OfflineError)) setStale(error.message);
    return false;
  }
}

// A view that could not load says why, until it is shown again.
addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof RequestError) event.preventDefault();
  if (!(event.reason instanceof OfflineError)) alarm("view", event.reason.message);
});
