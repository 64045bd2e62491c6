// The banners on what another program has done to the decisions file or to the scan's table.

import { rememberForUndo } from "./decisions.js";
import { $, $$, plural } from "./dom.js";
import { toast } from "./notices.js";
import { save, settled } from "./saving.js";
import { events, post, server } from "./server.js";

let refusal = ""; // why the new table could not be opened

function showLost() {
  const { lost, lostNames, vanished } = server.totals;
  const { decisions } = server.about;
  $("#overwritten").hidden = !lost && !vanished;
  $("#overwritten span").textContent = vanished
    ? `${decisions} was moved or deleted, with ${plural(vanished, "decision")}. Put it back, or ` +
      "restore them to a new file of that name."
    : `Another program saved over ${plural(lost, "decision")} in ${decisions}, such as that on ` +
      `${lostNames[0]}. A spreadsheet does this when it saves an older copy.`;
}

async function resolveLost(restore) {
  const result = await post("lost", { restore });
  if (!result.changed) return;
  const text = `Restored ${plural(result.changed, "decision")}`;
  rememberForUndo({ number: result.number, text });
  toast(`${text}. Saved.`);
}

function showTable() {
  const { tableFault, about } = server;
  if (!tableFault) refusal = "";
  const text =
    tableFault === "missing"
      ? `${about.table} was moved or deleted. The export needs it, so put it back or scan again.`
      : `${about.table} has changed, and this page still shows the earlier scan. ${refusal}`;
  $("#rescanned").hidden = !tableFault;
  $("#rescanned button").hidden = tableFault !== "changed";
  if ($("#rescanned span").textContent !== text) $("#rescanned span").textContent = text;
}

async function openNewTable() {
  toast("Reading the new scan…");
  try {
    await settled();
    await post("reopen", {});
    // A group, or the examples of "More like this", are rows of the earlier table.
    const hasRows = /[?&](group|like)=/.test(location.hash);
    history.replaceState(null, "", hasRows ? "#overview" : location.href);
    location.reload();
  } catch (error) {
    refusal = error.message;
    toast("");
    showTable();
  }
}

for (const button of $$("#overwritten button")) {
  const run = () => resolveLost(button.value === "restore");
  button.onclick = () => save({ text: `${button.value} the lost decisions`, rows: [], run });
}
$("#rescanned button").onclick = openNewTable;
events.addEventListener("totals", showLost);
events.addEventListener("polled", showTable);
