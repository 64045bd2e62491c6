// The keys and the buttons. A key goes to the images unless a control has a use for it.

import { act } from "./actions.js";
import { $ } from "./dom.js";
import { toggleDrawings } from "./frames.js";
import { grid } from "./grid-input.js";
import { inTurn, isHeld } from "./turns.js";
import { viewer } from "./viewer.js";

const ACTION_KEYS = {
  k: "keep",
  x: "reject",
  delete: "reject",
  l: "relabel",
  s: "accept",
  u: "clear",
  b: "keep_too",
  g: "reject_group",
  m: "like",
};
const VIEW_KEYS = { o: "overview", i: "images", n: "queue", t: "scores" };
const TYPE_AHEAD_MS = 1000; // A menu takes letters that follow each other this closely as one word.
const DOUBLE_TAP = { ms: 350, pixels: 30 }; // Not every browser counts taps as it counts clicks.
let menu = { hasChosen: false, typedAt: -Infinity }; // about the menu that has the focus
let lastTap = { timeStamp: -Infinity };
let lastDevice = "keyboard";

/** Returns whether the control that has the focus needs this key. */
function isForControl({ target, key, timeStamp }) {
  if (target.matches("input:not([type=range])")) return true;
  if (target.matches("button, a")) return key === "Enter" || key === " ";
  if (!target.matches("select")) return false;
  if (key.length > 1 || key === " ") return true;
  // Letters choose an entry of a menu. Once that is done, they are the page's again.
  const isTyping = !menu.hasChosen || timeStamp - menu.typedAt < TYPE_AHEAD_MS;
  if (isTyping) menu.typedAt = timeStamp;
  return isTyping;
}

/** Returns what a key does in the view that is in front, or nothing. */
function commandOf(event) {
  const key = event.key.toLowerCase();
  if ($("dialog.small[open]")) return null;
  if (key === "z" || key === "y") return () => act(key === "y" || event.shiftKey ? "redo" : "undo");
  // A key that is held down decides once.
  if (key in ACTION_KEYS) return () => event.repeat || act(ACTION_KEYS[key]);
  if (key === "?") return () => $("#help").showModal();
  if (key === "d") return toggleDrawings;
  if (viewer.isOpen()) return viewer.commandOf(key, event);
  if (key in VIEW_KEYS) return () => $(`nav [data-view=${VIEW_KEYS[key]}]`).click();
  return !$("#images").hidden && grid.commandOf(key, event);
}

function press(event) {
  const isBrowsers = (event.ctrlKey || event.metaKey) && !"azy".includes(event.key.toLowerCase());
  if (isBrowsers || event.altKey || isForControl(event)) return;
  if (commandOf(event)) event.preventDefault();
  else if (!isHeld()) return;
  // The view may be another by the time that it is this key's turn.
  inTurn(() => (commandOf(event) || (() => {}))());
}

/** Gives the keys back to the images. */
function focusImages() {
  if ($("dialog.small[open]")) return;
  if (viewer.isOpen()) $("#viewer").focus();
  else if (!$("#images").hidden) $("#grid").focus({ preventScroll: true });
  else document.activeElement.blur();
}

/** The second click of a double one would land on the next image, or on a view that just opened. */
function dropDoubleClick(event) {
  const control = event.target.closest("button, .card, img");
  if (!control || control.matches("[data-repeats]")) return;
  const { x, y, timeStamp } = event;
  const isSecondTap =
    timeStamp - lastTap.timeStamp < DOUBLE_TAP.ms &&
    Math.hypot(x - lastTap.x, y - lastTap.y) < DOUBLE_TAP.pixels;
  if (lastDevice === "touch") lastTap = { x, y, timeStamp };
  if (event.detail < 2 && !isSecondTap) return;
  event.stopPropagation();
  event.preventDefault();
  focusImages();
}

function click(event) {
  const control = event.target.closest("button, a");
  const action = control?.dataset.do;
  // A control that was reached by the keyboard keeps the focus, unless it is about the images.
  if (action || (control && event.detail > 0)) focusImages();
  if (action) inTurn(() => act(action));
}

export function listenToInput() {
  addEventListener("keydown", press);
  addEventListener("click", dropDoubleClick, true);
  addEventListener("click", click);
  addEventListener("focusin", () => (menu = { hasChosen: false, typedAt: -Infinity }));
  for (const name of ["change", "pointerup"]) addEventListener(name, () => (menu.hasChosen = true));
  addEventListener("pointerdown", ({ pointerType }) => (lastDevice = pointerType));
  addEventListener("keydown", () => (lastDevice = "keyboard"), true);
  // After a choice by mouse, the arrows go to the images too.
  addEventListener("change", ({ target }) => {
    if (lastDevice !== "keyboard" && target.matches("select")) focusImages();
  });
  // Enter that is held down on a button would click it again and again.
  addEventListener("keydown", (event) => {
    if (event.repeat && event.key === "Enter") event.preventDefault();
  });
}
