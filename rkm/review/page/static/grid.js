// The cards of a filter or of the queue, and which of them are marked. A decided image stays in its
// place until the filter is applied again, so that nothing moves while the user is deciding.

import { card } from "./cards.js";
import { $, $$, clamp, fill, make, number, withKey } from "./dom.js";
import { currentFilter, scoreShown } from "./filters.js";
import { Layout } from "./layout.js";
import { isQueue, listRows, showListing } from "./listing.js";
import { gridMarks as marks } from "./marks.js";
import { endOfList } from "./next-step.js";
import { findPlace, savePlace } from "./places.js";
import { Pointer } from "./pointer.js";
import { fillQueue } from "./queue.js";
import { events, server } from "./server.js";
import { recall, remember } from "./storage.js";
import { viewer } from "./viewer.js";

const CARD_WIDTHS = [120, 184, 270, 400, 640]; // in pixels
const USUAL_SIZE = 1;
const SAVE_DELAY_MS = 200;
const box = $("#grid");
export const layout = new Layout(box, createCard);
export const pointer = new Pointer(box, showMarks);
let address = null; // that of the rows which are listed, or null while there are none
let latestListing = 0;
let savingPlace;

const cardSize = () => recall("cardSize") ?? USUAL_SIZE;
export const isListed = () => address === location.hash;
/** Returns the position of the card with the outline, which a key decides without a selection. */
export const outlined = () => pointer.at ?? marks.cursor;

/** Lists the images of the address, and puts back the place that the user had among them. */
export async function showGrid() {
  const listing = ++latestListing;
  const wanted = location.hash;
  leaveGrid();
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

export function leaveGrid() {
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

export function resize(step) {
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
  markCard(element, at);
  return element;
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

export function revealCursor() {
  if (marks.rows.length) layout.reveal(Math.min(marks.cursor, marks.rows.length - 1));
}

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
$("#smaller").onclick = () => resize(-1);
$("#larger").onclick = () => resize(1);
$("#queue-more").onclick = () => marks.moveAfter(marks.rows.length - 1);
