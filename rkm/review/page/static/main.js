// The page's entry point. It shows the view that the address names, and passes keys and buttons on.

import { revert } from "./decisions.js";
import { $, $$, number } from "./dom.js";
import { actInGrid, gridKey, showGrid } from "./grid.js";
import { showOverview } from "./overview.js";
import { showScores, showSides } from "./scores.js";
import { events, server, watch } from "./server.js";
import { actInViewer, closeViewer, viewerIsOpen, viewerKey } from "./viewer.js";

const VIEWS = { overview: showOverview, images: showGrid, scores: showScores };
const ACTION_KEYS = {
  k: "keep",
  x: "reject",
  delete: "reject",
  l: "relabel",
  s: "accept",
  u: "clear",
  b: "keep_too",
  g: "reject_group",
};
const VIEW_KEYS = { o: "overview", i: "images", t: "scores" };
let view = null;

async function route() {
  const wanted = location.hash.slice(1).split("?")[0];
  const earlier = view;
  view = Object.hasOwn(VIEWS, wanted) ? wanted : "overview";
  closeViewer();
  for (const tab of $$("nav a")) {
    const shown = tab.dataset.view === view;
    tab.ariaCurrent = shown ? "page" : null;
    if (shown) tab.href = location.hash || "#overview"; // The tab returns to this filter.
    $(`#${tab.dataset.view}`).hidden = !shown;
  }
  if (view === "images" && earlier !== view) $("#grid").focus();
  await VIEWS[view]();
  $("#loading").hidden = true;
}

function showTotals() {
  const { total, undecided } = server.totals.flagged;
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

/** Handles a key, and returns whether it was used. */
function press(event) {
  const key = event.key.toLowerCase();
  const { target } = event;
  if ($("dialog.small[open]") || event.altKey || target.matches("input:not([type=range]), select"))
    return false;
  if (target.matches("button, a") && (key === "enter" || key === " ")) return false;
  if ((event.ctrlKey || event.metaKey) && !"azy".includes(key)) return false;
  if (key === "z" || key === "y") act(key === "y" || event.shiftKey ? "redo" : "undo");
  else if (key in ACTION_KEYS) {
    if (!event.repeat) act(ACTION_KEYS[key]); // A key that is held down decides once.
  } else if (key === "?") $("#help").showModal();
  else if (viewerIsOpen()) return viewerKey(key);
  else if (key in VIEW_KEYS) $(`nav [data-view=${VIEW_KEYS[key]}]`).click();
  else if (view === "images" && key === "/") $("#filters [name=name]").select();
  else return view === "images" && gridKey(key, event);
  return true;
}

events.addEventListener("totals", showTotals);
await watch();
document.title = `${server.about.title}: rkm review`;
$("#title").textContent = server.about.title;
$("#actions [data-do=accept]").hidden = !server.about.hasSuggestions;
$("#show-help").onclick = () => $("#help").showModal();
for (const button of $$("[data-do]")) button.onclick = () => act(button.dataset.do);
addEventListener("keydown", (event) => {
  if (press(event)) event.preventDefault();
});
addEventListener("hashchange", route);
events.addEventListener("reconnected", () => viewerIsOpen() || route());
route();
