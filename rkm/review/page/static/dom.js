// Elements are built from text nodes only, so that no name or label is ever read as markup.

export const $ = (selector) => document.querySelector(selector);
export const $$ = (selector) => [...document.querySelectorAll(selector)];

/** `make("p.muted", {title: "…"}, "text", child)`. Children that are false or empty are dropped. */
export function make(description, properties = {}, ...children) {
  const [tag, ...classes] = description.split(".");
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  return fill(element, ...children);
}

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

/** A function that runs one call at a time, and of those that came meanwhile only the last. */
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
