// What every view shows things with: elements and formatted text.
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
export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
export const withKey = (text, key) => [`${text} `, make("kbd", {}, key)];
export const link = (view, filter) => `#${view}?${new URLSearchParams(filter)}`;

export function findingName(name) {
  const special = { score: "overall", like_rejected: "like rejected ones" };
  const words = Object.hasOwn(special, name) ? special[name] : name.replaceAll("_", " ");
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
