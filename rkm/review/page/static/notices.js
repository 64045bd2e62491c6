// The status line, which says what has just happened, and the alarms, which stay.
// Both have their own room in the window, so that they hide nothing.

import { $ } from "./dom.js";

const MIN_TOAST_MS = 8000;
const banners = $("#banners");
const alarmBox = $("#alarm");
const toastBox = $("#toast");
const causes = new Map(); // the text of each alarm that is shown
let fading;

/**
 * Shows a text that stays until the same cause is given without one. The cause is "server" while
 * that cannot answer, "save" after a failed save, and "view" for a view that could not load.
 */
export function alarm(cause, text) {
  if (causes.get(cause) === text) return;
  if (text) causes.set(cause, text);
  else causes.delete(cause);
  alarmBox.textContent = [...new Set(causes.values())].join(" ");
  alarmBox.hidden = !causes.size;
  if (text) toast("");
}

/** Shows a text for as long as it takes to read. */
export function toast(text) {
  toastBox.textContent = text;
  clearTimeout(fading);
  fading = setTimeout(() => toastBox.replaceChildren(), Math.max(MIN_TOAST_MS, 100 * text.length));
}

/** Moves the notices into the viewer while that is open, since it covers everything else. */
export function placeNotices() {
  const viewer = $("#viewer");
  if (viewer.open) return viewer.append(banners, toastBox);
  $("main").before(banners);
  $("main").after(toastBox);
}
