// What the keys and the mouse do in the grid: move the marks, and tell which rows an action is for.

import { $ } from "./dom.js";
import { isListed, layout, outlined, pointer, resize, revealCursor, showGrid } from "./grid.js";
import { isQueue } from "./listing.js";
import { gridMarks as marks } from "./marks.js";
import { toast } from "./notices.js";
import { undecidedInQueue } from "./queue.js";
import { hold, isHeld } from "./turns.js";
import { viewer } from "./viewer.js";

const NOT_LISTED = "The images are not listed yet, so nothing was done.";
const box = $("#grid");
let single = null; // the position whose own button is being pressed, whatever else is selected

function click(event) {
  const at = event.target.closest(".card")?.position;
  const button = event.target.closest("button");
  if (at === undefined) return;
  if (!isListed()) toast(NOT_LISTED);
  if (!isListed() || isHeld()) return event.stopPropagation();
  box.focus({ preventScroll: true });
  marks.moveTo(at, event.shiftKey && !button?.dataset.do);
  // The click on Keep or Reject goes on to `input.js`, as that on any action.
  if (button?.dataset.do) single = at;
  else if (event.shiftKey) return;
  else if (button || event.ctrlKey || event.metaKey) marks.toggle();
  else open();
}

function open() {
  pointer.rest();
  if (!marks.isAtEnd) viewer.open(marks);
}

/** Makes the card that the mouse points at the cursor's, before a key acts on it. */
function takePointed() {
  const at = outlined();
  pointer.rest();
  if (at !== marks.cursor) marks.moveTo(at);
}

function target() {
  if (single !== null) return [marks.rows[single]];
  if (!isListed()) return toast(NOT_LISTED);
  takePointed();
  if (marks.hasJustMoved) return toast("The mark has only just moved, so nothing was done.");
  const { rows, selected } = marks;
  if (selected.size) {
    const positions = [...selected].sort((first, second) => first - second);
    if (positions.some((at) => layout.isInSight(at))) return positions.map((at) => rows[at]);
    layout.reveal(positions[0]);
    marks.movedUnasked();
    return toast("The selection was out of sight, so nothing was done. Here it is.");
  }
  if (marks.isAtEnd) return toast("No image is marked. ← goes back to the last one.");
  if (layout.isInSight(marks.cursor)) return [marks.row];
  marks.moveTo(layout.first);
  revealCursor();
  marks.movedUnasked();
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
  if (!isListed() || !marks.rows.includes(wanted)) await showGrid();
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
  await showGrid();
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
    if (!isListed()) return toast(NOT_LISTED);
    if (!marks.rows.length) return;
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
  commandOf,
  target,
  advance,
  returnTo,
  place,
  movedUnasked: () => marks.movedUnasked(),
};

box.addEventListener("click", click);
$("#select-all").onclick = () => (marks.selected.size ? marks.select([]) : hold(selectAll()));
