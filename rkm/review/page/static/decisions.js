// Making decisions and undoing them, and the dialog that asks for a new class.
// Decisions go to the server one after another, and the page shows only what comes back from it.

import { $, $$, alarm, fill, make, number, plural, toast } from "./dom.js";
import { events, get, OfflineError, post, server } from "./server.js";

const PAST_TENSE = {
  keep: "Kept",
  reject: "Rejected",
  clear: "Took back the decision on",
  relabel: "Relabelled",
  accept: "Relabelled",
  prefer: "Chose one copy, which changed",
  keep_too: "Kept, as well as any copy,",
  reject_group: "Rejected, copies included,",
};
// The path holds the server's token, so the undo history outlasts a reload but not the server.
const STORAGE_KEY = location.pathname;
const stacks = JSON.parse(sessionStorage.getItem(STORAGE_KEY)) ?? { undo: [], redo: [] };
let queue = Promise.resolve();
let unsaved = 0;

/** Queues an action on these rows. Resolves to whether the caller may move on to the next image. */
export async function decide(action, rows) {
  if (!rows.length) return false;
  const label = action === "relabel" && !server.offline ? await askLabel(rows.length) : "";
  if (label === null) return false;
  enqueue(`${action} ${plural(rows.length, "image")}`, async () => {
    const result = await post("decide", { action, rows: Array.from(rows), label });
    if (!result.changed) {
      return toast(
        action === "accept" ? "There is no new suggestion to take." : "Nothing changed.",
      );
    }
    const count = plural(result.changed, "image");
    const text = `${PAST_TENSE[action]} ${count}${label && ` as ${label}`}`;
    rememberForUndo(result, text);
    toast(`${text}. Saved.${aboutCopies(action, rows, result)}`);
  });
  return !server.offline;
}

function rememberForUndo(result, text) {
  stacks.undo.push({ number: result.number, text });
  stacks.redo = [];
}

/** Returns a sentence on what a decision has result to the other copies of its images, if any. */
function aboutCopies(action, rows, { entered, left }) {
  const named = ({ count, first }) => (count > 1 ? `${number(count)} copies` : `Its copy ${first}`);
  if (entered.count) {
    const verb = entered.count > 1 ? "take their places" : "takes its place";
    return ` ${named(entered)} ${verb}. G rejects a whole group.`;
  }
  if (left.count) {
    const verb = left.count > 1 ? "are" : "is";
    return ` ${named(left)} ${verb} left out instead. B keeps a copy as well.`;
  }
  const keepsOne = ["keep", "relabel", "accept"].includes(action) && server.about.hasCopies;
  return keepsOne && rows.length > 1 ? " Of a group of copies it keeps one; B keeps several." : "";
}

/** Asks whether to restore the decisions that an older copy of their file has overwritten. */
function showOverwritten() {
  const { lost, lostNames } = server.totals;
  $("#overwritten").hidden = !lost;
  $("#overwritten span").textContent =
    `Another program saved over ${plural(lost, "decision")} in ${server.about.decisions}, ` +
    `such as that on ${lostNames[0]}. A spreadsheet does this when it saves an older copy.`;
}

for (const button of $$("#overwritten button")) {
  const restore = button.value === "restore";
  button.onclick = () =>
    enqueue(button.value, async () => {
      const result = await post("lost", { restore });
      if (!result.changed) return;
      const text = `Restored ${plural(result.changed, "decision")}`;
      rememberForUndo(result, text);
      toast(`${text}. Saved.`);
    });
}
events.addEventListener("totals", showOverwritten);

/** Undoes or redoes the latest change. `which` is "undo" or "redo". */
export function revert(which) {
  enqueue(which, async () => {
    const last = stacks[which].at(-1);
    if (!last) return toast(`There is nothing to ${which}.`);
    const result = await post("undo", { number: last.number });
    stacks[which].pop();
    if (result.changed)
      stacks[which === "undo" ? "redo" : "undo"].push({ ...last, number: result.number });
    const left = result.passed_over
      ? ` Left ${plural(result.passed_over, "image")} decided since.`
      : "";
    toast(`${which === "undo" ? "Undone" : "Redone"}: ${last.text}.${left}`);
  });
}

/** Resolves once all that was asked for so far has been answered. */
export const settled = () => queue;

/** Runs a task after all earlier ones. If it fails, an alarm says that `what` was not saved. */
function enqueue(what, task) {
  unsaved += 1;
  document.body.classList.add("saving");
  queue = queue
    .then(task)
    .catch((error) => {
      const why = error instanceof OfflineError ? "" : ` ${error.message}`;
      alarm("failed", `Not saved: ${what}.${why}`);
    })
    .finally(() => {
      unsaved -= 1;
      document.body.classList.toggle("saving", unsaved > 0);
      showStacks();
    });
}

function showStacks() {
  sessionStorage.setItem(STORAGE_KEY, JSON.stringify(stacks));
  for (const which of ["undo", "redo"]) {
    for (const button of $$(`[data-do=${which}]`)) button.disabled = !stacks[which].length;
  }
}

addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});
showStacks();

const MAX_OFFERED_CLASSES = 12;
const labelDialog = $("#relabel");
const labelForm = labelDialog.querySelector("form");
const labelInput = labelForm.elements.label;
let classes = [];
let resolveLabel = () => {};

/** Asks for a class. Resolves to its name, or to null if the user cancels. */
function askLabel(count) {
  $("#relabel-title").textContent = `Relabel ${plural(count, "image")}`;
  labelInput.value = "";
  offerClasses();
  labelDialog.showModal();
  get("overview").then((overview) => {
    classes = overview.classes
      .map(({ name }) => name)
      .filter(Boolean)
      .sort();
    offerClasses();
  });
  return new Promise((resolve) => (resolveLabel = resolve));
}

function finishLabelling(label) {
  resolveLabel(label);
  labelDialog.close();
}

/** Lists the existing classes that match the typed text, and says if that would be a new one. */
function offerClasses() {
  const typed = labelInput.value.trim();
  const matching = classes.filter((name) => name.toLowerCase().includes(typed.toLowerCase()));
  const choice = (name) =>
    make("button", { type: "button", onclick: () => finishLabelling(name) }, name);
  fill($("#choices"), matching.slice(0, MAX_OFFERED_CLASSES).map(choice));
  const isNew = typed && !classes.includes(typed);
  const hint = matching.length ? "Tab goes to the classes that exist." : "";
  $("#relabel-note").textContent = `${isNew ? `“${typed}” would be a new class. ` : ""}${hint}`;
}

labelInput.oninput = offerClasses;
labelForm.onsubmit = (event) => {
  event.preventDefault();
  if (labelInput.value.trim()) finishLabelling(labelInput.value.trim());
};
labelDialog.onclose = () => labelDialog.open || resolveLabel(null);
