// The queue of what to look at next. A few undecided images wait ahead of the cursor, and each one
// that is added is the most suspect by all the decisions so far. Those on screen never move.

import { hints } from "./cards.js";
import { $, fill, latestOnly, make, number, pause } from "./dom.js";
import { gridMarks as marks } from "./marks.js";
import { settled } from "./saving.js";
import { post, RETRY_MS, server } from "./server.js";
import { recall, remember } from "./storage.js";

const ENOUGH = 20; // After this many without a rejection, the page says that one may stop.
let note = "";

const shownSoFar = () => recall("queue")?.rows ?? [];

/** Resolves to the rows of the queue, with the first few if it had none. */
export async function openQueue() {
  for (const [row, hint] of recall("queue")?.hints ?? []) hints.set(row, hint);
  const rows = shownSoFar();
  return rows.length ? rows : extended(rows, 0);
}

export async function undecidedInQueue(shown) {
  await settled();
  return (await post("queue", { shown, cursor: 0 })).undecided;
}

/** Adds to the grid's marks as many rows as should wait ahead of its cursor. */
export const fillQueue = latestOnly(async () => {
  if (server.stale) return;
  await settled();
  const shown = shownSoFar();
  if (marks.rows !== shown) return; // The grid has gone on to another list.
  const rows = await extended(shown, marks.cursor);
  if (rows === shown || marks.rows !== shown) return;
  marks.extendTo(rows);
});

/** Resolves to the shown rows with those that the server adds, which it remembers. */
async function extended(shown, cursor) {
  const answer = await post("queue", { shown, cursor });
  note = answer.note ?? note;
  showState(answer.recent);
  if (answer.loading) return pause(RETRY_MS).then(() => extended(shown, cursor));
  if (!answer.rows.length || shown.length !== shownSoFar().length) return shown;
  for (const [row, hint] of Object.entries(answer.hints)) hints.set(Number(row), hint);
  const rows = [...shown, ...answer.rows];
  remember("queue", { rows, hints: [...hints] });
  return rows;
}

/** `recent` says for each of the last decided images whether it was rejected. */
function showState(recent) {
  const rejected = recent.filter(Boolean).length;
  const text = recent.length
    ? `You rejected ${number(rejected)} of the last ${number(recent.length)}.`
    : "The most suspect images. Each decision changes which come next.";
  const dots = recent.map((isRejected) => make(isRejected ? "i.reject" : "i"));
  fill(
    $("#queue-state"),
    make("b", {}, text),
    recent.length >= ENOUGH && !rejected
      ? make("a", { href: "#overview" }, "You may be done. See the next step.")
      : make("span.dots", { ariaHidden: "true" }, dots),
    note && make("span.warning", {}, `The order is the scan's alone. ${note}`),
  );
}
