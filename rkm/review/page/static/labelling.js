// The question for a class. It offers those that exist, and says when one would be new.

import { $, fill, make, plural } from "./dom.js";
import { get } from "./server.js";

const SHOWN = 12;
const dialog = $("#relabel");
const form = dialog.querySelector("form");
const input = form.elements.label;
let classes = [];
let answer = () => {};

/** Resolves to the label, or to null if the user gives up. */
export function askLabel(count) {
  $("#relabel-title").textContent = `Relabel ${plural(count, "image")}`;
  input.value = "";
  offer();
  dialog.showModal();
  get("overview").then((overview) => {
    classes = overview.classes
      .map(({ name }) => name)
      .filter(Boolean)
      .sort();
    offer();
  });
  return new Promise((resolve) => (answer = resolve));
}

function finish(label) {
  answer(label);
  dialog.close();
}

function offer() {
  const typed = input.value.trim();
  const matching = classes.filter((name) => name.toLowerCase().includes(typed.toLowerCase()));
  const choice = (name) => make("button", { type: "button", onclick: () => finish(name) }, name);
  fill($("#choices"), matching.slice(0, SHOWN).map(choice));
  const isNew = typed && !classes.includes(typed);
  const hint = matching.length ? "Tab goes to the classes that exist." : "";
  $("#relabel-note").textContent = `${isNew ? `“${typed}” would be a new class. ` : ""}${hint}`;
}

input.oninput = offer;
form.onsubmit = (event) => {
  event.preventDefault();
  if (input.value.trim()) finish(input.value.trim());
};
dialog.onclose = () => dialog.open || answer(null);
