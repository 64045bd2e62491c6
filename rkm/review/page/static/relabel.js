// The dialog that asks for a class. It stays open until the label is saved, so that a label which
// is refused can be corrected for the same images.

import { $, fill, make } from "./dom.js";
import { get } from "./server.js";

const MAX_OFFERED = 12;
const dialog = $("#relabel");
const form = dialog.querySelector("form");
const input = form.elements.label;
let classes = [];
let offered = [];
let marked = -1; // the offered class that the arrow keys have reached
let trySaving;
let finish = () => {};

const folded = (text) => text.trim().normalize("NFC").toLowerCase();

export async function loadClasses() {
  ({ classes } = await get("classes"));
  if (dialog.open) offer();
}

/**
 * Asks for a class for `what`, and resolves to whether one was saved. `saveLabel(label, refused)`
 * resolves to whether it could save it, and otherwise gives `refused` the error.
 */
export function askLabel(what, saveLabel) {
  $("#relabel-title").textContent = `Relabel ${what}`;
  trySaving = saveLabel;
  input.value = "";
  dialog.showModal();
  input.oninput();
  loadClasses().catch(showError);
  return new Promise((resolve) => (finish = resolve));
}

/** Returns the class that Enter would give: the marked one, or else the one that is typed. */
function chosenLabel() {
  const typed = input.value.trim();
  const alike = classes.filter((name) => folded(name) === folded(typed));
  return offered[marked] ?? (alike.length === 1 ? alike[0] : typed);
}

/** Lists the classes that match the typed text, and says if Enter would make a new one. */
function offer() {
  const typed = folded(input.value);
  const start = (name) => folded(name).indexOf(typed);
  offered = classes
    .filter((name) => start(name) >= 0)
    .sort((first, second) => start(first) - start(second))
    .slice(0, MAX_OFFERED);
  const choice = (name, at) =>
    make(
      at === marked ? "button.marked" : "button",
      { type: "button", onclick: () => submit(name) },
      name,
    );
  fill($("#choices"), offered.map(choice));
  const label = chosenLabel();
  const isNew = label && !classes.includes(label);
  const outcome = isNew ? `“${label}” would be a new class.` : label && `Enter chooses “${label}”.`;
  const hint = offered.length ? " ↓ and ↑ go through the classes that exist." : "";
  $("#relabel-note").textContent = outcome + hint;
  form.querySelector(".primary").textContent = isNew ? "Make the new class" : "Relabel and keep";
}

function showError(error) {
  $("#relabel-error").textContent = error ? `Not saved. ${error.message}` : "";
}

async function submit(label) {
  if (!label || input.readOnly) return;
  input.readOnly = true;
  const isSaved = await trySaving(label, showError);
  input.readOnly = false;
  if (!isSaved) return input.select();
  dialog.close();
  finish(true);
}

input.oninput = () => {
  marked = -1;
  showError(null);
  offer();
};
input.onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  marked = Math.max(-1, Math.min(offered.length - 1, marked + step));
  offer();
};
form.onsubmit = (event) => {
  event.preventDefault();
  submit(chosenLabel());
};
// A label that is on its way cannot be called back, so the dialog waits for the answer.
dialog.oncancel = () => !input.readOnly;
form.querySelector("[value=cancel]").onclick = () => input.readOnly || dialog.close();
dialog.onclose = () => dialog.open || finish(false);
