// The viewer shows one image of a list over the whole window. It has an entry of its own in the
// browser's history, so that Back closes it and a reload keeps it open.

import { noteFacts } from "./cards.js";
import { decide } from "./decisions.js";
import { $, $$, fill, latestOnly, make, number, pause } from "./dom.js";
import { showFacts, showSimilar } from "./facts.js";
import { gridMarks, Marks } from "./marks.js";
import { endOfList } from "./next-step.js";
import { placeNotices, toast } from "./notices.js";
import { events, get } from "./server.js";
import {
  frameOf,
  hasShownGroup,
  isShown,
  revealMarkedCopy,
  showStage,
  stageCommandOf,
  startStage,
} from "./stage.js";
import { recall, remember } from "./storage.js";
import { hold, inTurn } from "./turns.js";

const PRELOADED = 2; // This many of the next images are loaded ahead.
const BACK_TIMEOUT_MS = 1000;
const dialog = $("#viewer");
let marks = new Marks();
let listed; // the row under the list's cursor when it was last looked at
let row; // the image that a key decides: the listed one, one of its copies, or a similar one
let isCopy = false; // whether that is another copy of the listed one
let isKnown = false; // whether the user has seen it already, as a card that was opened
let visit = 0; // This rises with each image that is shown.

/** Opens the viewer on one of a few rows that are not the grid's. */
export const openAmong = (rows, first) => open(new Marks(rows, rows.indexOf(first)));

function open(list) {
  if (!history.state?.viewer) history.pushState({ viewer: true }, "");
  marks.removeEventListener("change", followCursor);
  marks = list;
  marks.addEventListener("change", followCursor);
  if (!dialog.open) dialog.showModal();
  placeNotices();
  showListed();
  isKnown = true;
}

function hide() {
  dialog.close();
  placeNotices();
}

/** Closes the viewer, and resolves once its entry has left the history. */
async function close() {
  hide();
  if (!history.state?.viewer) return;
  const hasLeft = new Promise((resolve) => addEventListener("popstate", resolve, { once: true }));
  history.back();
  await Promise.race([hasLeft, pause(BACK_TIMEOUT_MS)]);
}

/** Opens or closes the viewer, as the present entry of the history says. */
function followHistory() {
  if (!history.state?.viewer) return hide();
  if (dialog.open) return;
  const { rows, cursor, address } = recall("viewer") ?? {};
  if (rows && address === location.hash) open(new Marks(rows, cursor));
  else if (!$("#images").hidden) open(gridMarks);
}

function followCursor() {
  if (!dialog.open) return;
  if (marks.row === listed) showPosition();
  else showListed();
}

function showListed() {
  listed = marks.row;
  const { rows, cursor } = marks;
  remember("viewer", marks === gridMarks ? {} : { rows, cursor, address: location.hash });
  show(listed);
  for (const next of rows.slice(cursor + 1, cursor + 1 + PRELOADED)) frameOf(next);
}

/** Shows a row, or the end of the list if it is undefined. */
function show(next, asCopy = false) {
  const thisVisit = ++visit;
  [row, isCopy, isKnown] = [next, asCopy, asCopy];
  showPosition();
  dialog.classList.toggle("at-end", row === undefined);
  for (const button of $$("#viewer .foot button")) button.disabled = row === undefined;
  if (!asCopy) {
    startStage(row);
    fill($("#facts"), make("p.muted", {}, "Loading…"));
    $("#viewer-body").scrollTop = 0;
  }
  fill($("#similar"));
  dialog.focus();
  update();
  if (row !== undefined) showSimilar(row, () => dialog.open && visit === thisVisit, showAside);
}

function showAside(other) {
  show(other);
  isKnown = true;
}

function showPosition() {
  const { rows, cursor, isAtEnd } = marks;
  const prefix = row === listed ? "" : isCopy ? "A copy of " : "Similar to ";
  const position = `${prefix}${number(cursor + 1)} of ${number(rows.length)}`;
  $("#position").textContent = isAtEnd ? "" : position;
  $("#previous").disabled = cursor === 0 && !prefix;
  $("#next").disabled = isAtEnd;
}

const update = latestOnly(async () => {
  const asked = visit;
  if (row === undefined) return startStage(row, make("div.panel.end", {}, endOfList()));
  try {
    const facts = await get(`details/${row}`);
    if (asked !== visit) return;
    for (const each of [facts, ...facts.copies]) noteFacts(each);
    showStage(facts, (action, copy) => inTurn(() => actOnCopy(action, copy)));
    showFacts(facts);
  } catch (error) {
    if (asked === visit) fill($("#facts"), make("p.warning", {}, error.message));
  }
});

/** The copy that is kept becomes the marked one, so that the next key is about it. */
function actOnCopy(action, copy) {
  if (action === "prefer" && !hasShownGroup()) return;
  const place = { address: location.hash, row: listed, isCopy: true };
  if (action !== "mark") decide(action, [copy], { place });
  if (copy !== row) show(copy, true);
}

function target() {
  if (row === undefined) return toast("No image is open. ← goes back to the last one.");
  if (marks.hasJustMoved || !(isKnown || isShown(row))) {
    return toast("This image was not shown yet, so nothing was done.");
  }
  if (!revealMarkedCopy()) return [row];
  marks.movedUnasked();
  return toast("The marked copy was out of sight, so nothing was done. Here it is.");
}

/** Moves on along the list. From a similar image, that leads back to the list's own. */
function advance(action) {
  if (action === "clear") return;
  if (row === listed || isCopy) marks.moveAfter(marks.cursor);
  else showListed();
}

function step(by) {
  if (row !== listed && !isCopy) showListed();
  else if (by > 0) marks.moveAfter(marks.cursor);
  else marks.moveTo(marks.cursor - 1);
}

/** Shows the image of a decision again. */
function returnTo(place, decidedRow) {
  if (marks.rows.includes(place.row)) marks.moveTo(marks.rows.indexOf(place.row));
  if (row !== decidedRow) show(decidedRow, place.isCopy && listed === place.row);
  isKnown = true;
}

function commandOf(key) {
  const keys = {
    arrowleft: () => step(-1),
    arrowright: () => step(1),
    escape: () => hold(close()),
  };
  return keys[key] ?? stageCommandOf(key);
}

export const viewer = {
  isOpen: () => dialog.open,
  open,
  close,
  hide,
  followHistory,
  commandOf,
  target,
  advance,
  returnTo,
  place: () => ({ row: listed, isCopy }),
  movedUnasked: () => marks.movedUnasked(),
};

$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#close").onclick = () => hold(close());
dialog.oncancel = (event) => {
  event.preventDefault();
  hold(close());
};
dialog.onclose = placeNotices;
for (const name of ["totals", "recovered"]) {
  events.addEventListener(name, () => dialog.open && update());
}
