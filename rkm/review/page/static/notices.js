// What the page says of its own state: an alarm that stays, and a passing word on what was saved.

import { $, $$ } from "./dom.js";

const banners = $("#banners");
const alarmBox = $("#alarm");
const toastBox = $("#toast");
const causes = new Map(); // "lost" while the server is away, "failed" until dismissed or mended
let fading;

export function alarm(cause, text) {
  if (causes.get(cause) === text) return;
  text ? causes.set(cause, text) : causes.delete(cause);
  alarmBox.firstChild.textContent = [...new Set(causes.values())].join(" ");
  alarmBox.hidden = !causes.size;
  alarmBox.lastChild.hidden = !causes.has("failed");
  if (text) toastBox.classList.remove("shown");
}

export function toast(text) {
  toastBox.textContent = text;
  toastBox.classList.add("shown");
  clearTimeout(fading);
  fading = setTimeout(() => toastBox.classList.remove("shown"), Math.max(3500, 70 * text.length));
}

/** An open viewer covers all else, so the notices go with it. */
export function placeNotices() {
  const viewer = $("#viewer");
  if (viewer.open) viewer.append(banners, toastBox);
  else $("main").before(banners, toastBox);
}

alarmBox.lastChild.onclick = () => alarm("failed", undefined);
for (const button of $$("[data-close]")) button.onclick = () => button.closest("dialog").close();
