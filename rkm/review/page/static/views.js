// Showing the view that the address names. Back and a reload thus keep the view and its filter.

import { $, $$ } from "./dom.js";
import { isListed, leaveGrid, showGrid } from "./grid.js";
import { alarm } from "./notices.js";
import { showOverview } from "./overview.js";
import { forgetPlace } from "./places.js";
import { showScores, showSides } from "./scores.js";
import { events } from "./server.js";
import { recall, remember } from "./storage.js";
import { viewer } from "./viewer.js";

// Each view has its section of the page, what shows it, and what updates it after a decision.
const VIEWS = {
  overview: { section: "#overview", show: showOverview, update: showOverview },
  images: { section: "#images", show: showGrid },
  queue: { section: "#images", show: showGrid },
  scores: { section: "#scores", show: showScores, update: showSides },
};
let view = null;
let address = null; // that of the view which is shown
let showing;

/** Goes to an address, and resolves once its view is shown. */
export function go(hash) {
  location.hash = hash;
  return route();
}

/** Brings the page in line with the address and its entry in the history. */
export async function route() {
  if (address !== location.hash) {
    viewer.hide();
    showing = show();
  }
  await showing;
  viewer.followHistory();
}

async function show() {
  address = location.hash;
  const wanted = address.slice(1).split("?")[0];
  const name = Object.hasOwn(VIEWS, wanted) ? wanted : "overview";
  const isNew = view !== VIEWS[name];
  leaveGrid();
  view = VIEWS[name];
  const section = $(view.section);
  for (const each of $$("main > section")) each.hidden = each !== section;
  for (const tab of $$("nav a")) tab.ariaCurrent = tab.dataset.view === name ? "page" : null;
  rememberTab();
  if (isNew && view.section === "#images") $("#grid").focus();
  const scrolled = recall(section.id);
  try {
    await view.show();
    alarm("view", undefined);
    if (isNew) section.scrollTop = scrolled ?? 0;
  } finally {
    $("#loading").hidden = true;
  }
}

/** Makes each tab return to the filter or the threshold that it was left with. */
function rememberTab() {
  const current = $("nav [aria-current]").dataset.view;
  const tabs = { ...recall("tabs"), [current]: location.hash || "#overview" };
  remember("tabs", tabs);
  for (const tab of $$("nav a")) tab.href = tabs[tab.dataset.view] ?? tab.href;
}

function showAgain() {
  if (viewer.isOpen()) return;
  showing = show();
}

export function listenToAddress() {
  for (const name of ["hashchange", "popstate"]) addEventListener(name, route);
  addEventListener("addressreplaced", () => {
    address = location.hash;
    rememberTab();
  });
  // A link to the present filter applies it again, which no event of the address would tell.
  addEventListener("click", ({ target }) => {
    if (target.closest("main a, #viewer a")?.hash !== location.hash) return;
    viewer.hide();
    history.replaceState(null, "");
    leaveGrid();
    forgetPlace(location.hash);
    showAgain();
  });
  for (const section of $$("main > .scrolls")) {
    section.onscroll = () => section.hidden || remember(section.id, section.scrollTop);
  }
  events.addEventListener("totals", () => view.update?.());
  events.addEventListener("recovered", () => {
    alarm("view", undefined);
    if (view.section !== "#images" || !isListed()) showAgain();
  });
}
