// The images of a filter, with a cursor and a selection. A decided image stays in its place until
// the filter is applied again, so that nothing moves under the hand.

import { card } from "./cards.js";
import { decide, settled } from "./deciding.js";
import { $, $$, clamp, fill, make, number, plural } from "./dom.js";
import { currentFilter, showFilter } from "./filters.js";
import { getRows, known } from "./server.js";
import { Sheet } from "./sheet.js";
import { openViewer } from "./viewer.js";

const OF_COPIES = ["duplicate", "leak", "conflict", "substitute"];
const grid = $("#grid");
const sheet = new Sheet(create);
const selected = new Set(); // places
let rows = new Int32Array();
let cursor = 0;
let anchor = 0; // where a range starts
let loading = null;

export function showGrid(again = false) {
  const task = (loading = load(again, () => loading === task).finally(() => {
    if (loading !== task) return;
    loading = null;
    grid.ariaBusy = "false";
  }));
  return task;
}

async function load(again, isLatest) {
  const filter = currentFilter();
  const isOfCopies = "group" in filter || OF_COPIES.includes(filter.finding);
  for (const button of $$("#actions .for-copies")) button.hidden = !isOfCopies;
  grid.ariaBusy = "true";
  if (!again) $("#count").textContent = "Loading…";
  let found = new Int32Array();
  let failure = null;
  try {
    await settled();
    [found] = await Promise.all([getRows(filter), showFilter()]);
  } catch (error) {
    failure = error;
  }
  if (!isLatest()) return;
  const same = again && found.length === rows.length && found.every((row, at) => row === rows[at]);
  rows = found;
  selected.clear();
  if (!same) {
    cursor = anchor = 0;
    sheet.reset(rows.length);
  }
  $("#count").textContent = failure
    ? ""
    : plural(rows.length, "image") + (rows.length > 1 ? ", worst first" : "");
  $("#empty").hidden = rows.length > 0;
  if (!rows.length) explainEmpty(filter, failure);
  mark();
}

function explainEmpty(filter, failure) {
  const onlyOpen = filter.finding === "flagged" && !known.totals.flagged.undecided;
  const [title, text] = failure
    ? ["These images could not be listed", failure.message]
    : onlyOpen && !known.totals.flagged.total
      ? ["Nothing is flagged", "The images nearest to the cut come first among all images."]
      : onlyOpen && filter.decision === "undecided"
        ? [
            "Every flagged image is decided",
            "The overview has the command that writes the clean set.",
          ]
        : ["No image matches", "Loosen a filter, or clear them all."];
  const all = make("a.button", { href: "#images" }, "Show all images");
  fill($("#empty"), make("h2", {}, title), make("p", {}, text), all);
}

function create(at) {
  const filter = currentFilter();
  const score =
    filter.score ?? (known.about.scores.includes(filter.finding) ? filter.finding : "score");
  const element = Object.assign(card(rows[at], score), { id: `place-${at}`, role: "option" });
  const button = (action, title, sign) =>
    make(`button.${action}`, { title, tabIndex: -1, value: action }, sign);
  element.append(
    button("select", "Select", "✓"),
    make("div.quick", {}, button("keep", "Keep", "✓"), button("reject", "Reject", "✕")),
  );
  element.onclick = (event) => click(at, event);
  markCard(element, at);
  return element;
}

function click(at, event) {
  if (loading) return;
  const action = event.target.closest("button")?.value;
  grid.focus({ preventScroll: true });
  if (event.shiftKey) return moveTo(at, true);
  moveTo(at);
  if (action === "select" || event.ctrlKey || event.metaKey) toggle();
  else if (action) decide(action, [rows[at]]);
  else open();
}

function markCard(element, at) {
  element.ariaSelected = String(selected.has(at));
  element.classList.toggle("cursor", at === cursor);
}

function mark() {
  sheet.cards.forEach(markCard);
  grid.setAttribute("aria-activedescendant", `place-${cursor}`);
  grid.classList.toggle("selecting", selected.size > 0);
  fill(
    $("#select-all"),
    ...(selected.size
      ? ["Select none ", make("kbd", {}, "Esc")]
      : ["Select all ", make("kbd", {}, "A")]),
  );
  const place = rows.length ? `Image ${number(cursor + 1)} of ${number(rows.length)}` : "";
  $("#target").textContent = selected.size ? `${number(selected.size)} selected` : place;
  for (const button of $$("#actions button")) button.disabled = !rows.length;
}

function moveTo(at, extending = false) {
  const span = (end, visit) => {
    for (let each = Math.min(anchor, end); each <= Math.max(anchor, end); each++) visit(each);
  };
  if (extending) span(cursor, (each) => selected.delete(each));
  cursor = clamp(at, 0, rows.length - 1);
  if (extending) span(cursor, (each) => selected.add(each));
  else anchor = cursor;
  sheet.reveal(cursor);
  mark();
}

function toggle() {
  if (!selected.delete(cursor)) selected.add(cursor);
  mark();
}

/** The filter is applied again first, or "undecided" would take in what was just decided. */
async function selectAll() {
  await showGrid(true);
  rows.forEach((_, at) => selected.add(at));
  mark();
}

function selectNone() {
  selected.clear();
  mark();
}

function open() {
  openViewer(rows, cursor, moveTo);
}

let selecting = null; // so that a key pressed right after A acts on the whole selection

export async function actInGrid(action) {
  if (selecting || loading) await (selecting ?? loading);
  if (!rows.length) return;
  const chosen = selected.size ? [...selected].map((at) => rows[at]) : [rows[cursor]];
  if (!(await decide(action, chosen))) return;
  grid.focus({ preventScroll: true });
  if (selected.size) selectNone();
  else if (action !== "clear") moveTo(cursor + 1);
}

function startSelecting() {
  selecting = selectAll().finally(() => (selecting = null));
}

/** Whether the key was one of the grid's. */
export function gridKey(key, event) {
  const steps = {
    arrowleft: -1,
    arrowright: 1,
    arrowup: -sheet.columns,
    arrowdown: sheet.columns,
    pageup: -sheet.page,
    pagedown: sheet.page,
    home: -Infinity,
    end: Infinity,
  };
  const keys = { " ": toggle, enter: open, escape: selectNone, a: startSelecting };
  if (!rows.length || !(key in steps || key in keys)) return false;
  grid.focus({ preventScroll: true });
  if (key in steps) moveTo(cursor + steps[key], event.shiftKey);
  else keys[key]();
  return true;
}

$("#select-all").onclick = () => (selected.size ? selectNone() : startSelecting());
