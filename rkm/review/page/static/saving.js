// Changes go to the server one after another, and the page shows only what comes back from it.
// A change that fails is listed until it is made after all, or dismissed.

import { $, number } from "./dom.js";
import { alarm } from "./notices.js";
import { events, OfflineError, server } from "./server.js";

const MAX_NAMED = 10;
const banner = $("#unsaved");
let queue = Promise.resolve();
let pending = 0;
let failures = [];
let lastFailed = false;

/** Resolves once all that was asked for so far has been answered. */
export const settled = () => queue;
/** Returns whether the next save is likely to fail. */
export const isFailing = () => lastFailed || server.stale;

/**
 * Runs a change after all earlier ones, and resolves to whether it was saved. A change has a `text`
 * that names it, the `rows` that it is about, and `run`. If it has `refused`, that gets any error
 * in place of the list.
 */
export function save(change) {
  pending += 1;
  document.body.classList.add("saving");
  queue = queue.then(async () => {
    try {
      await change.run();
      forget(change);
      setCause(undefined);
      return true;
    } catch (error) {
      if (change.refused) change.refused(error);
      else list(change, error);
      return false;
    } finally {
      pending -= 1;
      document.body.classList.toggle("saving", pending > 0);
      showFailures();
    }
  });
  return queue;
}

function list(change, error) {
  forget(change);
  failures.push(change);
  setCause(error);
}

/** Drops the failures whose images this change is about too, since the later word counts. */
function forget(change) {
  if (!failures.length) return;
  const rows = new Set(change.rows);
  failures = failures.flatMap((failed) => {
    if (!failed.rows.length) return failed.text === change.text ? [] : [failed];
    const left = failed.rows.filter((row) => !rows.has(row));
    if (left.length === failed.rows.length) return [failed];
    return left.length ? [failed.on(left)] : [];
  });
}

function setCause(error) {
  lastFailed = Boolean(error);
  alarm("save", error instanceof OfflineError ? undefined : error?.message);
}

function showFailures() {
  const named = failures.slice(0, MAX_NAMED).map(({ text }) => text);
  if (failures.length > MAX_NAMED) named.push(`and ${number(failures.length - MAX_NAMED)} more`);
  banner.hidden = !failures.length;
  banner.querySelector("span").textContent = `Not saved: ${named.join("; ")}.`;
}

/** Tries the failed changes again, and resolves to those that are saved now. */
export async function retry() {
  const changes = [...failures];
  const areSaved = await Promise.all(changes.map(save));
  return changes.filter((_, at) => areSaved[at]);
}

banner.querySelector("[value=dismiss]").onclick = () => {
  failures = [];
  alarm("save", undefined);
  showFailures();
};
events.addEventListener("recovered", () => alarm("save", undefined));
addEventListener("beforeunload", (event) => {
  if (pending) event.preventDefault();
});
