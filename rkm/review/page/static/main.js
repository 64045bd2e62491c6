// Which view is shown, and which of them a key or a button is meant for.

import { revert } from "./deciding.js";
import { $, $$, number } from "./dom.js";
import { actInGrid, gridKey, showGrid } from "./grid.js";
import { showOverview } from "./overview.js";
import { showScores, showSides } from "./scores.js";
import { events, known, watch } from "./server.js";
import { actInViewer, closeViewer, viewerIsOpen, viewerKey } from "./viewer.js";

const VIEWS = { overview: showOverview, images: showGrid, scores: showScores };
const ACTIONS = {
  k: "keep",
  x: "reject",
  delete: "reject",
  l: "relabel",
  s: "accept",
  u: "clear",
  b: "keep_too",
  g: "reject_group",
};
const PLACES = { o: "overview", i: "images", t: "scores" };
let view = null;

async function route() {
  const wanted = location.hash.slice(1).split("?")[0];
  const earlier = view;
  view = Object.hasOwn(VIEWS, wanted) ? wanted : "overview";
  closeViewer();
  for (const tab of $$("nav a")) {
    const shown = tab.dataset.view === view;
    tab.ariaCurrent = shown ? "page" : null;
    if (shown) tab.href = location.hash || "#overview"; // to come back to the same filter
    $(`#${tab.dataset.view}`).hidden = !shown;
  }
  if (view === "images" && earlier !== view) $("#grid").focus();
  await VIEWS[view]();
  $("#loading").hidden = true;
}

function showTotals() {
  const { total, undecided } = known.totals.flagged;
  $("#progress").textContent = total
    ? `${number(total - undecided)} of ${number(total)} flagged decided`
    : "";
  if (view === "overview") showOverview();
  if (view === "scores") showSides();
}

function act(action) {
  if (action === "undo" || action === "redo") revert(action);
  else if (viewerIsOpen()) actInViewer(action);
  else if (view === "images") actInGrid(action);
}

/** Whether the key was used. */
function press(event) {
  const key = event.key.toLowerCase();
  const { target } = event;
  if ($("dialog.small[open]") || event.altKey || target.matches("input:not([type=range]), select"))
    return false;
  if (target.matches("button, a") && (key === "enter" || key === " ")) return false;
  if ((event.ctrlKey || event.metaKey) && !"azy".includes(key)) return false;
  if (key === "z" || key === "y") act(key === "y" || event.shiftKey ? "redo" : "undo");
  else if (key in ACTIONS)
    event.repeat || act(ACTIONS[key]); // a held key decides once
  else if (key === "?") $("#help").showModal();
  else if (viewerIsOpen()) return viewerKey(key);
  else if (key in PLACES) $(`nav [data-view=${PLACES[key]}]`).click();
  else if (view === "images" && key === "/") $("#filters [name=name]").select();
  else return view === "images" && gridKey(key, event);
  return true;
}

events.addEventListener("totals", showTotals);
await watch();
document.title = `${known.about.title}: rkm review`;
$("#title").textContent = known.about.title;
$("#actions [data-do=accept]").hidden = !known.about.suggests;
$("#show-help").onclick = () => $("#help").showModal();
for (const button of $$("[data-do]")) button.onclick = () => act(button.dataset.do);
addEventListener("keydown", (event) => {
  if (press(event)) event.preventDefault();
});
addEventListener("hashchange", route);
events.addEventListener("back", () => viewerIsOpen() || route());
route();
