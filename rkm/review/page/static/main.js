// The page's entry point. `views.js` shows the view that the address names, `input.js` takes the
// keys and buttons, and `actions.js` turns those into decisions.

import { showUndoButtons } from "./decisions.js";
import { $, $$, number } from "./dom.js";
import "./files.js";
import { showDrawings } from "./frames.js";
import { listenToInput } from "./input.js";
import { loadClasses } from "./relabel.js";
import { events, server, watch } from "./server.js";
import { listenToAddress, route } from "./views.js";

function showProgress() {
  const { total, undecided } = server.totals.flagged;
  $("#progress").textContent = total
    ? `${number(total - undecided)} of ${number(total)} flagged decided`
    : "";
}

events.addEventListener("totals", showProgress);
await watch();
document.title = `${server.about.title}: rkm review`;
$("#title").textContent = server.about.title;
for (const button of $$(".show-help")) button.onclick = () => $("#help").showModal();
$("#help button").onclick = () => $("#help").close();
showUndoButtons();
showDrawings();
listenToInput();
listenToAddress();
route();
loadClasses();
