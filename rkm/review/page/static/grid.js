// The images of a filter, with a cursor and a selection. A decided image stays in its place until
// the filter is applied again, so that nothing moves while the user is deciding.

import { card } from "./cards.js";
import { decide, settled } from "./decisions.js";
import { $, $$, clamp, fill, make, number, plural } from "./dom.js";
import { currentFilter, showFilter } from "./filters.js";
import { getRows, server } from "./server.js";
import { openViewer } from "./viewer.js";

const COPY_FILTERS = ["duplicate", "leak", "conflict", "substitute"];
// These sizes are in pixels.
const CARD_WIDTH = 176;
const CAPTION_HEIGHT = 48;
const GAP = 12;
const MAX_HEIGHT = 8_000_000; // Browsers limit the height of an element.
const grid = $("#grid");
const content = $("#grid-content");

/** A scrolling grid of any length, of which only the cards in sight exist. */
class VirtualGrid {
  cards = new Map(); // by position
  length = 0;

  /** `create` returns the card for a position. */
  constructor(create) {
    this.create = create;
    grid.addEventListener("scroll", () => this.draw(), { passive: true });
    new ResizeObserver(() => this.measure()).observe(grid);
  }

  reset(length) {
    this.length = length;
    this.cards.clear();
    content.replaceChildren();
    grid.scrollTop = 0;
    this.measure();
  }

  /** Fits the columns to the window. A grid over MAX_HEIGHT scrolls faster than its scroll bar. */
  measure() {
    if (!grid.clientWidth) return;
    const room = grid.clientWidth - GAP;
    this.columns = Math.max(1, Math.floor(room / (CARD_WIDTH + GAP)));
    this.cellWidth = room / this.columns;
    this.cellHeight = Math.round((this.cellWidth - GAP) * 0.75) + CAPTION_HEIGHT + GAP;
    this.page = this.columns * Math.max(1, Math.floor(grid.clientHeight / this.cellHeight));
    const whole = Math.ceil(this.length / this.columns) * this.cellHeight + GAP;
    const height = Math.min(whole, MAX_HEIGHT);
    this.scale =
      whole > MAX_HEIGHT ? (whole - grid.clientHeight) / (height - grid.clientHeight) : 1;
    content.style.height = `${this.length ? height : 0}px`;
    content.style.setProperty("--width", `${this.cellWidth - GAP}px`);
    content.style.setProperty("--height", `${this.cellHeight - GAP}px`);
    this.draw();
  }

  /** Creates and places the cards in sight, with one line to spare, and removes the others. */
  draw() {
    if (!this.columns) return;
    const top = grid.scrollTop * this.scale;
    const shift = grid.scrollTop - top;
    const startOf = (line) => clamp(line * this.columns, 0, this.length);
    const first = startOf(Math.floor(top / this.cellHeight) - 1);
    const end = startOf(Math.ceil((top + grid.clientHeight) / this.cellHeight) + 1);
    for (const [at, element] of this.cards) {
      if (at >= first && at < end) continue;
      element.remove();
      this.cards.delete(at);
    }
    for (let at = first; at < end; at++) {
      if (!this.cards.has(at)) this.cards.set(at, content.appendChild(this.create(at)));
      const { style } = this.cards.get(at);
      style.left = `${GAP + (at % this.columns) * this.cellWidth}px`;
      style.top = `${Math.round(GAP + Math.floor(at / this.columns) * this.cellHeight + shift)}px`;
    }
  }

  /** Scrolls as little as brings this position into sight. */
  reveal(at) {
    const above = Math.floor(at / this.columns) * this.cellHeight;
    const below = above + this.cellHeight + GAP - grid.clientHeight;
    const top = grid.scrollTop * this.scale;
    if (top > above) grid.scrollTop = Math.floor(above / this.scale);
    else if (top < below) grid.scrollTop = Math.ceil(below / this.scale);
    this.draw();
  }
}

const layout = new VirtualGrid(createCard);
const selected = new Set(); // positions in `rows`
let rows = new Int32Array();
let cursor = 0;
let anchor = 0; // the position at which a selected range starts
let loading = null;
let selecting = null; // A key pressed right after A waits for this, and acts on all images.

/** Lists the filter's images. With `again`, the cursor stays if they turn out to be the same. */
export function showGrid(again = false) {
  const isLatest = () => loading === task;
  const task = load(again, isLatest).finally(() => {
    if (!isLatest()) return;
    loading = null;
    grid.ariaBusy = "false";
  });
  loading = task;
  return task;
}

async function load(again, isLatest) {
  const filter = currentFilter();
  const isOfCopies = "group" in filter || COPY_FILTERS.includes(filter.finding);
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
    layout.reset(rows.length);
  }
  $("#count").textContent = failure
    ? ""
    : plural(rows.length, "image") + (rows.length > 1 ? ", worst first" : "");
  $("#empty").hidden = rows.length > 0;
  if (!rows.length) explainEmpty(filter, failure);
  mark();
}

/** Returns a heading and a sentence on why the grid is empty. */
function whyEmpty(filter, failure) {
  const { total, undecided } = server.totals.flagged;
  if (failure) return ["These images could not be listed", failure.message];
  if (filter.finding === "flagged" && !total) {
    return [
      "Nothing is flagged",
      "The images nearest to the threshold come first among all images.",
    ];
  }
  if (filter.finding === "flagged" && filter.decision === "undecided" && !undecided) {
    return [
      "Every flagged image is decided",
      "The overview has the command that writes the clean set.",
    ];
  }
  return ["No image matches", "Loosen a filter, or clear them all."];
}

function explainEmpty(filter, failure) {
  const [title, text] = whyEmpty(filter, failure);
  const all = make("a.button", { href: "#images" }, "Show all images");
  fill($("#empty"), make("h2", {}, title), make("p", {}, text), all);
}

function createCard(at) {
  const filter = currentFilter();
  const score =
    filter.score ?? (server.about.scores.includes(filter.finding) ? filter.finding : "score");
  const element = Object.assign(card(rows[at], score), { id: `position-${at}`, role: "option" });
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

/** Shows the cursor and the selection. */
function mark() {
  layout.cards.forEach(markCard);
  grid.setAttribute("aria-activedescendant", `position-${cursor}`);
  grid.classList.toggle("selecting", selected.size > 0);
  fill(
    $("#select-all"),
    ...(selected.size
      ? ["Select none ", make("kbd", {}, "Esc")]
      : ["Select all ", make("kbd", {}, "A")]),
  );
  const position = rows.length ? `Image ${number(cursor + 1)} of ${number(rows.length)}` : "";
  $("#target").textContent = selected.size ? `${number(selected.size)} selected` : position;
  for (const button of $$("#actions button")) button.disabled = !rows.length;
}

function moveTo(at, extending = false) {
  const visitRange = (end, visit) => {
    for (let each = Math.min(anchor, end); each <= Math.max(anchor, end); each++) visit(each);
  };
  if (extending) visitRange(cursor, (each) => selected.delete(each));
  cursor = clamp(at, 0, rows.length - 1);
  if (extending) visitRange(cursor, (each) => selected.add(each));
  else anchor = cursor;
  layout.reveal(cursor);
  mark();
}

function toggle() {
  if (!selected.delete(cursor)) selected.add(cursor);
  mark();
}

/** Applies the filter again first, or "undecided" would take in the images just decided on. */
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

/** Decides on the selection or, without one, on the image under the cursor. */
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

/** Handles a key, and returns whether it was one of the grid's. */
export function gridKey(key, event) {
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
  const keys = { " ": toggle, enter: open, escape: selectNone, a: startSelecting };
  if (!rows.length || !(key in steps || key in keys)) return false;
  grid.focus({ preventScroll: true });
  if (key in steps) moveTo(cursor + steps[key], event.shiftKey);
  else keys[key]();
  return true;
}

$("#select-all").onclick = () => (selected.size ? selectNone() : startSelecting());
