// From a key or a button to the images that it decides. All decisions of the grid and the viewer
// pass through `act`, which keeps to these rules:
//
// - A decision is about what is marked on screen when it is made, and never about an unseen image.
// - The mark then leaves those images, so that the next key cannot overwrite the decision.
// - The mark returns to them if the decision is undone, or could not be saved.

import { factsOf, nameOf, suggestionOf } from "./cards.js";
import { decide, revert } from "./decisions.js";
import { $, link, plural } from "./dom.js";
import { grid } from "./grid-input.js";
import { toast } from "./notices.js";
import { askLabel } from "./relabel.js";
import { isFailing, retry } from "./saving.js";
import { hold } from "./turns.js";
import { openAmong, viewer } from "./viewer.js";
import { go } from "./views.js";

const MAX_EXAMPLES = 200; // "More like this" takes this many images of a selection, evenly spread.
let isInFailedRun = false; // whether the last save failed, and the mark has returned to its images

/**
 * Returns the viewer or the grid, whichever is in front. Its `target()` returns the marked rows, or
 * says why there are none. `place()` describes the mark, and `advance` moves it on.
 */
const front = () => (viewer.isOpen() ? viewer : $("#images").hidden ? null : grid);

export function act(action) {
  if (action === "undo" || action === "redo") return hold(revertAndReturn(action));
  if (action === "retry") return hold(retryAndGoOn());
  const view = front();
  const rows = view?.target();
  if (!rows) return;
  if (action === "like") return showAlike(rows);
  const place = { address: location.hash, ...view.place() };
  if (action === "relabel") return relabel(view, rows, place);
  const facts = rows.length === 1 && factsOf(rows[0]);
  if (action === "accept" && facts) {
    const label = suggestionOf(facts);
    if (!label) return toast("This image has no suggestion.");
    return decideAndGoOn(view, "relabel", rows, { label, place });
  }
  decideAndGoOn(view, action, rows, { place });
}

async function decideAndGoOn(view, action, rows, options) {
  const advance = () => view.advance(action, options.place);
  const saving = decide(action, rows, options);
  // The mark normally moves at once, so that a slow disk does not slow the user down.
  if (isFailing()) return hold(saving.then((isSaved) => isSaved && void advance()));
  isInFailedRun = false;
  advance();
  if ((await saving) || isInFailedRun || location.hash !== options.place.address) return;
  isInFailedRun = true;
  hold(returnTo(options.place, rows).then(() => front()?.movedUnasked()));
}

async function relabel(view, rows, place) {
  const what = (rows.length === 1 && nameOf(rows[0])) || plural(rows.length, "image");
  const saveLabel = (label, refused) => decide("relabel", rows, { label, place, refused });
  if (await askLabel(what, saveLabel)) view.advance("relabel", place);
}

async function retryAndGoOn() {
  const changes = await retry();
  const saved = new Set(changes.flatMap(({ rows }) => rows));
  for (let step = 0; step < changes.length && saved.has(front()?.place().row); step++) {
    front().advance("retry", front().place());
  }
}

async function revertAndReturn(which) {
  const reverted = await revert(which);
  if (!reverted) return false;
  if (!reverted.place) return true;
  await returnTo(reverted.place, reverted.rows);
  if (which === "redo") front()?.advance("redo", reverted.place);
  return true;
}

/** Marks these rows again, in the view in which they were decided on. */
async function returnTo(place, rows) {
  if (location.hash !== place.address) await go(place.address);
  const isListed = !$("#images").hidden && (await grid.returnTo(place, rows));
  if (viewer.isOpen() && place.selected) await viewer.close();
  else if (viewer.isOpen()) viewer.returnTo(place, rows[0]);
  else if (!place.selected && !(isListed && place.row === rows[0])) openAmong(rows, rows[0]);
}

function showAlike(rows) {
  const step = Math.ceil(rows.length / MAX_EXAMPLES);
  go(link("images", { like: rows.filter((_, at) => at % step === 0).join() }));
}
