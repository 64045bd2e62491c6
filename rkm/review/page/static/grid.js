// The cards of a filter or of the queue, and which of them are marked. A decided image stays in its
// place until the filter is applied again, so that nothing moves while the user is deciding.

import { card } from "./cards.js";
import { $, $$, clamp, fill, make, number, withKey } from "./dom.js";
import { currentFilter, scoreShown } from "./filters.js";
import { Layout } from "./layout.js";
import { isQueue, listRows, showListing } from "./listing.js";
import { gridMarks as marks } from "./marks.js";
import { endOfList } from "./next-step.js";
import { toast } from "./notices.js";
import { findPlace, forgetPlace, savePlace } from "./places.js";
import { Pointer } from "./pointer.js";
import { fillQueue, undecidedInQueue } from "./queue.js";
import { events, server } from "./server.js";
import { recall, remember } from "./storage.js";
import { hold, isHeld } from "./turns.js";
import { viewer } from "./viewer.js";

const CARD_WIDTHS = [120, 184, 270, 400, 640]; // in pixels
const USUAL_SIZE = 1;
const SAVE_DELAY_MS = 200;
const box = $("#grid");
const layout = new Layout(box, createCard);
const pointer = new Pointer(box, showMarks);
let address = null; // that of the rows which are listed, or null while there are none
let latestListing = 0;
let savingPlace;
let single = null; // the position whose own button is being pressed, whatever else is selected

const cardSize = () => recall("cardSize") ?? USUAL_SIZE;
const isListed = () => address === location.hash;
/** Returns the position of the card with the outline, which a key decides without a selection. */
const outlined = () => (marks.selected.size ? null : pointer.at) ?? marks.cursor;

/** Lists the images of the address, and puts back the place that the user had among them. */
async function show() {
  const listing = ++latestListing;
  const wanted = location.hash;
  leave();
  box.ariaBusy = "true";
  showListing(null);
  const { rows, failure } = await listRows();
  if (listing !== latestListing || wanted !== location.hash) return;
  const { cursor, first, selected } = findPlace(wanted, rows);
  pointer.rest();
  address = failure ? null : wanted;
  box.ariaBusy = "false";
  showListing(rows, failure);
  marks.set(rows, cursor, selected);
  resetLayout(first);
}

function leave() {
  savePlaceNow();
  address = null;
}

function savePlaceNow() {
  clearTimeout(savingPlace);
  if (address !== null && marks.rows.length) savePlace(address, marks, layout.first);
}

function savePlaceSoon() {
  clearTimeout(savingPlace);
  savingPlace = setTimeout(savePlaceNow, SAVE_DELAY_MS);
}

function resetLayout(first) {
  layout.cardWidth = CARD_WIDTHS[cardSize()];
  layout.reset(marks.rows.length, first);
  $("#smaller").disabled = cardSize() === 0;
  $("#larger").disabled = cardSize() === CARD_WIDTHS.length - 1;
}

function resize(step) {
  const wasInSight = layout.isInSight(marks.cursor);
  remember("cardSize", clamp(cardSize() + step, 0, CARD_WIDTHS.length - 1));
  pointer.rest();
  resetLayout(layout.first);
  if (wasInSight) revealCursor();
}

function createCard(at) {
  const element = card(marks.rows[at], scoreShown(), cardSize() > USUAL_SIZE);
  Object.assign(element, { id: `position-${at}`, role: "option", position: at });
  const button = (value, title, sign) => make(`button.${value}`, { title, tabIndex: -1 }, sign);
  const quick = [button("keep", "Keep", "✓"), button("reject", "Reject", "✕")];
  for (const each of quick) each.dataset.do = each.className;
  element.append(button("select", "Select", "✓"), make("div.quick", {}, quick));
  element.onclick = (event) => click(at, event);
  markCard(element, at);
  return element;
}

function click(at, event) {
  const button = event.target.closest("button");
  if (!isListed() || isHeld()) return event.stopPropagation();
  box.focus({ preventScroll: true });
  marks.moveTo(at, event.shiftKey && !button?.dataset.do);
  if (button?.dataset.do)
    single = at; // The click goes on to `input.js`, as that of any action.
  else if (event.shiftKey) return;
  else if (button || event.ctrlKey || event.metaKey) marks.toggle();
  else open();
}

function open() {
  pointer.rest();
  if (!marks.isAtEnd) viewer.open(marks);
}

function markCard(element, at) {
  element.ariaSelected = String(marks.selected.has(at));
  element.classList.toggle("cursor", at === outlined());
  element.classList.toggle("pointed", at === pointer.at);
}

function showMarks() {
  const { rows, selected } = marks;
  const at = outlined();
  layout.cards.forEach(markCard);
  box.setAttribute("aria-activedescendant", at < rows.length ? `position-${at}` : "");
  box.classList.toggle("selecting", selected.size > 0);
  const all = isQueue() ? "Select the rest" : "Select all";
  const text = selected.size ? withKey("Select none", "Esc") : withKey(all, "A");
  if ($("#select-all").firstChild?.data !== text[0]) fill($("#select-all"), text);
  const position = at < rows.length ? `Image ${number(at + 1)} of ${number(rows.length)}` : "";
  $("#target").textContent = selected.size ? `${number(selected.size)} selected` : position;
  for (const button of $$("#actions button")) button.disabled = !rows.length;
}

/** Says what comes next, at the end of a list or once no flagged image is left to decide on. */
function showEnd() {
  const { all, flagged } = server.totals;
  const isDone = flagged.total > 0 && !flagged.undecided && currentFilter().finding === "flagged";
  const isPastLast = marks.isAtEnd && marks.rows.length > 0 && !(isQueue() && all.undecided);
  $("#end").hidden = !isListed() || !(isDone || isPastLast);
  if (!$("#end").hidden) fill($("#end"), endOfList());
}

function revealCursor() {
  if (marks.rows.length) layout.reveal(Math.min(marks.cursor, marks.rows.length - 1));
}

/** Makes the card that the mouse points at the cursor's, before a key acts on it. */
function takePointed() {
  const at = outlined();
  pointer.rest();
  if (at !== marks.cursor) marks.moveTo(at);
}

function target() {
  if (single !== null) return [marks.rows[single]];
  if (!isListed()) return toast("The images are not listed yet, so nothing was done.");
  takePointed();
  const { rows, selected } = marks;
  if (selected.size) {
    const positions = [...selected].sort((first, second) => first - second);
    if (positions.some((at) => layout.isInSight(at))) return positions.map((at) => rows[at]);
    layout.reveal(positions[0]);
    return toast("The selection was out of sight, so nothing was done. Here it is.");
  }
  if (marks.isAtEnd) return toast("No image is marked. ← goes back to the last one.");
  if (marks.hasJustMoved) return toast("The mark has only just moved, so nothing was done.");
  if (layout.isInSight(marks.cursor)) return [marks.row];
  marks.moveTo(layout.first);
  revealCursor();
  return toast("The marked image was out of sight, so nothing was done. The mark is now here.");
}

function place() {
  const isByMouse = single !== null;
  single = null;
  return { row: marks.row, isByMouse, selected: !isByMouse && marks.selected.size > 0 };
}

function advance(action, { selected, isByMouse }) {
  const highest = (most, at) => Math.max(most, at);
  const last = selected ? [...marks.selected].reduce(highest, 0) : marks.cursor;
  if (selected) marks.select([]);
  if (action !== "clear") marks.moveAfter(last);
  // The cards stay where they are under a mouse, and after a selection that runs out of sight.
  if (isByMouse) pointer.rest();
  else if (layout.isInSight(last)) revealCursor();
}

/** Marks the rows of a decision again. Resolves to whether the list has them. */
async function returnTo({ row, selected }, rows) {
  const wanted = selected ? rows[0] : row;
  // A filter such as "undecided" has dropped them if it was applied since.
  if (!isListed() || !marks.rows.includes(wanted)) await show();
  if (!marks.rows.includes(wanted)) return false;
  pointer.rest();
  marks.moveTo(marks.rows.indexOf(marks.rows.includes(row) ? row : wanted));
  marks.select(selected ? marks.positionsOf(rows) : []);
  if (![...marks.selected].some((at) => layout.isInSight(at))) {
    layout.reveal(marks.rows.indexOf(wanted));
  }
  return true;
}

/** Applies the filter again first, or "undecided" would take in the images just decided on. */
async function selectAll() {
  if (isQueue()) return marks.select(marks.positionsOf(await undecidedInQueue(marks.rows)));
  await show();
  if (isListed()) marks.select(marks.rows.keys());
  return isListed();
}

function commandOf(key, event) {
  const steps = {
    arrowleft: -1,
    arrowright: 1,
    arrowup: -layout.columns,
    arrowdown: layout.columns,
    pageup: -layout.page,
    pagedown: layout.page,
    home: -Infinity,
    end: Infinity,
  };
  const onList = {
    " ": () => marks.toggle(),
    enter: open,
    escape: () => marks.select([]),
    a: () => hold(selectAll()),
  };
  if (key === "/" && !isQueue()) return () => $("#filters [name=name]").select();
  if (["+", "=", "-"].includes(key)) return () => resize(key === "-" ? -1 : 1);
  if (!(key in steps || key in onList)) return null;
  return () => {
    if (!isListed() || !marks.rows.length) return;
    box.focus({ preventScroll: true });
    takePointed();
    const isAboutCursor = key in steps || key === " " || key === "enter";
    // After scrolling away, the keys go on from what is on screen.
    if (isAboutCursor && !marks.isAtEnd && !layout.isInSight(marks.cursor) && !event.shiftKey) {
      marks.moveTo(layout.first);
    }
    if (key in steps) marks.moveTo(marks.cursor + steps[key], event.shiftKey);
    else onList[key]();
    if (isAboutCursor) revealCursor();
  };
}

export const grid = {
  show,
  leave,
  forgetPlace,
  isListed,
  commandOf,
  target,
  advance,
  returnTo,
  place,
  movedUnasked: () => marks.movedUnasked(),
};

function update() {
  if (address === null) return void ($("#end").hidden = true);
  showEnd();
  if (isQueue()) fillQueue();
}

/** Shows the rows that the queue has added. It scrolls only if the cursor had run out of rows. */
function showAdded() {
  const wasAtEnd = marks.cursor === layout.length;
  layout.length = marks.rows.length;
  layout.measure();
  if (!wasAtEnd) return;
  pointer.rest();
  layout.reveal(layout.length - 1);
  revealCursor();
}

marks.addEventListener("added", showAdded);
marks.addEventListener("change", () => {
  if (viewer.isOpen()) revealCursor();
  showMarks();
  savePlaceSoon();
  update();
});
events.addEventListener("totals", update);
events.addEventListener("recovered", update);
box.addEventListener("scroll", savePlaceSoon);
addEventListener("pagehide", savePlaceNow);
$("#select-all").onclick = () => (marks.selected.size ? marks.select([]) : hold(selectAll()));
$("#smaller").onclick = () => resize(-1);
$("#larger").onclick = () => resize(1);
$("#queue-more").onclick = () => marks.moveAfter(marks.rows.length - 1);
