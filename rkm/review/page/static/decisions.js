// Making a decision on given rows and saying what came of it, and undoing this tab's changes.

import { nameOf } from "./cards.js";
import { $$, number, plural } from "./dom.js";
import { toast } from "./notices.js";
import { save } from "./saving.js";
import { OfflineError, post, server } from "./server.js";
import { recall, remember } from "./storage.js";

const MAX_UNDO_STEPS = 2000;
const LAST_FLAGGED = " Every flagged image is decided. Next, look through the queue, or export.";
// Each action's words before it is saved and after, and those that follow the image's name.
const WORDS = {
  keep: ["keep", "Kept"],
  reject: ["reject", "Rejected"],
  clear: ["take back the decision on", "Took back the decision on"],
  relabel: ["relabel", "Relabelled"],
  accept: ["relabel", "Relabelled", " as suggested"],
  prefer: ["keep only", "Kept", " and rejected its copies"],
  keep_too: ["keep", "Kept", " as well as any copy"],
  reject_group: ["reject", "Rejected", " with any copies"],
};
const stack = (which) => recall(which) ?? [];

/**
 * Saves an action on these rows, and resolves to whether that worked. `place` says where an undo
 * returns to, and `refused` is as for `save`.
 */
export const decide = (action, rows, options = {}) => save(change(action, [...rows], options));

function change(action, rows, { label = "", place, refused }) {
  const [verb, past, ending = label && ` as ${label}`] = WORDS[action];
  const images = (rows.length === 1 && nameOf(rows[0])) || plural(rows.length, "image");
  const run = async () => {
    const hadFlagged = server.totals.flagged.undecided > 0;
    const result = await post("decide", { action, rows, label });
    if (!result.changed) {
      return toast(
        action === "accept" ? "There is no new suggestion to take." : "Nothing changed.",
      );
    }
    const changed = rows.length === 1 ? result.first : plural(result.changed, "image");
    const text = `${past} ${changed}${ending}`;
    rememberForUndo({ number: result.number, text, place });
    const done = hadFlagged && !result.totals.flagged.undecided ? LAST_FLAGGED : "";
    const effects = aboutReplaced(action, result) + aboutCopies(action, rows, result);
    toast(`${text}. Saved.${effects}${done}`);
  };
  const on = (others) => change(action, others, { label, place });
  return { text: `${verb} ${images}${ending}`, rows, run, on, refused };
}

function aboutReplaced(action, { replaced }) {
  if (!replaced || action === "clear") return "";
  return ` This replaced ${plural(replaced, "earlier decision")}; Z undoes it.`;
}

/** Returns a sentence on what a decision has done to the other copies of its images, if any. */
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

export function rememberForUndo(step) {
  setStack("undo", [...stack("undo"), step]);
  setStack("redo", []);
}

/**
 * Undoes or redoes the latest change. `which` is "undo" or "redo". Resolves to the change's `place`
 * and `rows`, or to null if nothing was changed.
 */
export async function revert(which) {
  const other = which === "undo" ? "redo" : "undo";
  let reverted = null;
  const run = async () => {
    while (stack(which).length) {
      const step = stack(which).at(-1);
      const result = await post("undo", { number: step.number });
      setStack(which, stack(which).slice(0, -1));
      // A duplicate of this tab has the same history, and may have undone the step already.
      if (!result.changed && !result.passed_over) continue;
      const left = result.passed_over
        ? ` Left ${plural(result.passed_over, "image")} decided or changed since.`
        : "";
      if (!result.changed) return toast(`Nothing to ${which} of: ${step.text}.${left}`);
      setStack(other, [...stack(other), { ...step, number: result.number }]);
      reverted = { place: step.place, rows: result.rows };
      return toast(`${which === "undo" ? "Undone" : "Redone"}: ${step.text}.${left}`);
    }
    toast(`There is nothing to ${which}.`);
  };
  const refused = (error) =>
    toast(`The ${which} was not saved. ${error instanceof OfflineError ? "" : error.message}`);
  await save({ text: which, rows: [], run, refused });
  return reverted;
}

function setStack(which, steps) {
  remember(which, steps.slice(-MAX_UNDO_STEPS));
  showUndoButtons();
}

export function showUndoButtons() {
  for (const which of ["undo", "redo"]) {
    for (const button of $$(`[data-do=${which}]`)) button.disabled = !stack(which).length;
  }
}
