// What every view shows things with: elements, formatted text, and the notices.
// Elements are built from text nodes only, so that no name or label is ever read as markup.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

/** Builds an element, as in `make("p.muted", {title: "…"}, "text", child)`. */
export function make(description, properties = {}, ...children) {
  const [tag, ...classes] = description.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  return fill(element, ...children);
}

/** Replaces an element's children. Those that are false or empty are dropped. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
  return element;
}

export const number = (count) => count.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
export const link = (view, filter) => `#${view}?${new URLSearchParams(filter)}`;

export function findingName(name) {
  const words = name === "score" ? "overall" : name.replaceAll("_", " ");
  return words[0].toUpperCase() + words.slice(1);
}

/** Wraps a task so that it runs once at a time. All calls during a run cause one more run. */
export function latestOnly(task) {
  let running = null;
  let waiting = false;
  return () => {
    waiting = true;
    running ??= (async () => {
      try {
        while (waiting) {
          waiting = false;
          await task();
        }
      } finally {
        running = null;
      }
    })();
    return running;
  };
}

const banners = $("#banners");
const alarmBox = $("#alarm");
const toastBox = $("#toast");
const causes = new Map(); // the text of each alarm that is shown
let fading;

/**
 * Shows a text that stays until the same cause is given without one. The cause is "offline" while
 * the server is away, "file" while it cannot read the decisions, and "failed" for a request that
 * failed. The user can dismiss only the last.
 */
export function alarm(cause, text) {
  if (causes.get(cause) === text) return;
  if (text) causes.set(cause, text);
  else causes.delete(cause);
  alarmBox.firstChild.textContent = [...new Set(causes.values())].join(" ");
  alarmBox.hidden = !causes.size;
  alarmBox.lastChild.hidden = !causes.has("failed");
  if (text) toastBox.classList.remove("shown");
}

/** Shows a text for as long as it takes to read. */
export function toast(text) {
  toastBox.textContent = text;
  toastBox.classList.add("shown");
  clearTimeout(fading);
  fading = setTimeout(() => toastBox.classList.remove("shown"), Math.max(3500, 70 * text.length));
}

/** Moves the notices into the viewer while that is open, since it covers everything else. */
export function placeNotices() {
  const viewer = $("#viewer");
  if (viewer.open) viewer.append(banners, toastBox);
  else $("main").before(banners, toastBox);
}

alarmBox.lastChild.onclick = () => alarm("failed", undefined);
for (const button of $$("[data-close]")) button.onclick = () => button.closest("dialog").close();
