// Which rows the grid lists for an address, and the words around them.

import { $, $$, fill, make, plural } from "./dom.js";
import { currentFilter, orderInWords, showFilter } from "./filters.js";
import { openQueue } from "./queue.js";
import { settled } from "./saving.js";
import { getRows, server } from "./server.js";

const COPY_FILTERS = ["duplicate", "leak", "conflict", "substitute"];

export const isQueue = () => location.hash.startsWith("#queue");

/** Resolves to the `rows` of the address. If there is a `failure`, they are none. */
export async function listRows() {
  try {
    await settled();
    if (isQueue()) return { rows: await openQueue() };
    const [rows] = await Promise.all([getRows(currentFilter()), showFilter()]);
    return { rows };
  } catch (failure) {
    return { rows: [], failure };
  }
}

/** Shows the controls and the count that go with these rows, which are null while they load. */
export function showListing(rows, failure) {
  const filter = currentFilter();
  const isOfCopies = "group" in filter || COPY_FILTERS.includes(filter.finding);
  for (const button of $$("#actions .for-copies")) button.hidden = !isOfCopies;
  $("#actions [data-do=accept]").hidden = !server.about.hasSuggestions;
  $("#filters").hidden = isQueue();
  $("#queue-state").hidden = $("#queue-more").hidden = !isQueue();
  $("#empty").hidden = !rows || rows.length > 0;
  if (!rows) {
    $("#count").textContent = isQueue() || filter.like ? "Reading the features…" : "Loading…";
    return;
  }
  const order = rows.length > 1 ? `, ${orderInWords()}` : "";
  $("#count").textContent = failure || isQueue() ? "" : plural(rows.length, "image") + order;
  const [title, text] = whyEmpty(filter, failure);
  const all = make("a.button", { href: "#images" }, "Show all images");
  fill($("#empty"), make("h2", {}, title), make("p", {}, text), all);
}

/** Returns a heading and a sentence on why the grid is empty. */
function whyEmpty(filter, failure) {
  const { total, undecided } = server.totals.flagged;
  if (failure) return ["These images could not be listed", failure.message];
  if (isQueue()) return ["Every image is decided", "The overview has the next step."];
  if (filter.finding === "flagged" && !total) {
    return ["Nothing is flagged", "The queue starts with the images nearest to the threshold."];
  }
  if (filter.finding === "flagged" && filter.decision === "undecided" && !undecided) {
    return ["Every flagged image is decided", "The next step is below."];
  }
  return ["No image matches", "Loosen a filter, or clear them all."];
}
