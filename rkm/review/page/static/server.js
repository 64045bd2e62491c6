// Requests, and the page's knowledge of whether the server is there and what it has saved.

import { alarm } from "./notices.js";

const POLL = 1500; // ms between looks for another tab's decisions
const PATIENCE = 20_000; // ms after which a silent server counts as gone
const GONE =
  "The server is gone, so no decision can be saved. Those shown as made are on disk. " +
  "Start rkm review again, and open the address that it prints.";
const REPLACED =
  "This page belongs to an earlier rkm review, so no decision can be saved here. " +
  "Open the address that the new one printed.";

/** Tells of "totals" when the decisions change, and of "back" when the server answers again. */
export const events = new EventTarget();
export const known = { about: null, totals: null, version: 0, lost: false };

export class Lost extends Error {}

function setLost(text) {
  const was = known.lost;
  known.lost = Boolean(text);
  alarm("lost", text);
  document.body.classList.toggle("lost", known.lost);
  if (was && !text) events.dispatchEvent(new Event("back"));
}

export async function request(path, options = {}) {
  const response = await fetch(path, options).catch(() => null);
  if (!response || response.status === 403) {
    setLost(response ? REPLACED : GONE);
    throw new Lost("The server is gone.");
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
  learn(answer);
  return answer;
}

function learn(totals) {
  if (totals.version <= known.version) return;
  Object.assign(known, { totals, version: totals.version });
  events.dispatchEvent(new Event("totals"));
}

/** Resolves after the first answer, and goes on asking. */
export async function watch() {
  for (;;) {
    if (await look()) break;
    await new Promise((resume) => setTimeout(resume, POLL));
  }
  const again = () => setTimeout(() => look().then(again), POLL);
  again();
}

async function look() {
  try {
    const signal = AbortSignal.timeout(PATIENCE);
    const totals = await (await request("api/totals", { signal })).json();
    known.about ??= await get("about");
    setLost(undefined);
    alarm("file", undefined);
    learn(totals);
    return true;
  } catch (error) {
    if (!(error instanceof Lost)) {
      setLost(undefined);
      alarm("file", error.message);
    }
    return false;
  }
}

// A view that could not load says why. The server's absence has its own alarm.
addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof Lost) event.preventDefault();
  else alarm("failed", event.reason.message);
});
