// Decisions go to the server one after another. The page shows only what comes back from it.

import { $, $$, number, plural } from "./dom.js";
import { askLabel } from "./labelling.js";
import { alarm, toast } from "./notices.js";
import { events, known, Lost, post } from "./server.js";

const PAST = {
  keep: "Kept",
  reject: "Rejected",
  clear: "Took back the decision on",
  relabel: "Relabelled",
  accept: "Relabelled",
  prefer: "Chose one copy, which changed",
  keep_too: "Kept, as well as any copy,",
  reject_group: "Rejected, copies included,",
};
const STORE = location.pathname; // so that undo outlasts a reload, but not this server
const stacks = JSON.parse(sessionStorage.getItem(STORE)) ?? { undo: [], redo: [] };
let queue = Promise.resolve();
let unsaved = 0;

/** Resolves to whether it is under way: the caller may then move on to the next image. */
export async function decide(action, rows) {
  if (!rows.length) return false;
  const label = action === "relabel" && !known.lost ? await askLabel(rows.length) : "";
  if (label === null) return false;
  enqueue(`${action} ${plural(rows.length, "image")}`, async () => {
    const done = await post("decide", { action, rows: Array.from(rows), label });
    if (!done.changed) {
      return toast(
        action === "accept" ? "There is no new suggestion to take." : "Nothing changed.",
      );
    }
    const text = `${PAST[action]} ${plural(done.changed, "image")}${label && ` as ${label}`}`;
    stacks.undo.push({ number: done.number, text });
    stacks.redo = [];
    toast(`${text}. Saved.${aboutCopies(action, rows, done)}`);
  });
  return !known.lost;
}

/** What a decision has done to the other copies of its images. */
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
  const keepsOne = ["keep", "relabel", "accept"].includes(action) && known.about.hasCopies;
  return keepsOne && rows.length > 1 ? " Of a group of copies it keeps one; B keeps several." : "";
}

/** Decisions that an older copy of their file has overwritten wait for the user's word. */
function showOverwritten() {
  const { lost, lostNames } = known.totals;
  $("#overwritten").hidden = !lost;
  $("#overwritten span").textContent =
    `Another program saved over ${plural(lost, "decision")} in ${known.about.decisions}, such as ` +
    `that on ${lostNames[0]}. A spreadsheet does this when it saves an older copy.`;
}

for (const button of $$("#overwritten button")) {
  const restore = button.value === "restore";
  button.onclick = () =>
    enqueue(button.value, async () => {
      const done = await post("lost", { restore });
      if (!done.changed) return;
      const text = `Restored ${plural(done.changed, "decision")}`;
      stacks.undo.push({ number: done.number, text });
      stacks.redo = [];
      toast(`${text}. Saved.`);
    });
}
events.addEventListener("totals", showOverwritten);

/** `which` is "undo" or "redo". */
export function revert(which) {
  enqueue(which, async () => {
    const last = stacks[which].at(-1);
    if (!last) return toast(`There is nothing to ${which}.`);
    const done = await post("undo", { number: last.number });
    stacks[which].pop();
    if (done.changed)
      stacks[which === "undo" ? "redo" : "undo"].push({ ...last, number: done.number });
    const left = done.passed_over
      ? ` Left ${plural(done.passed_over, "image")} decided since.`
      : "";
    toast(`${which === "undo" ? "Undone" : "Redone"}: ${last.text}.${left}`);
  });
}

/** Resolves once all that was asked for so far has been answered. */
export const settled = () => queue;

function enqueue(what, task) {
  unsaved += 1;
  document.body.classList.add("saving");
  queue = queue
    .then(task)
    .catch((error) => {
      const why = error instanceof Lost ? "" : ` ${error.message}`;
      alarm("failed", `Not saved: ${what}.${why}`);
    })
    .finally(() => {
      document.body.classList.toggle("saving", --unsaved > 0);
      showStacks();
    });
}

function showStacks() {
  sessionStorage.setItem(STORE, JSON.stringify(stacks));
  for (const which of ["undo", "redo"]) {
    for (const button of $$(`[data-do=${which}]`)) button.disabled = !stacks[which].length;
  }
}

addEventListener("beforeunload", (event) => {
  if (unsaved) event.preventDefault();
});
showStacks();
