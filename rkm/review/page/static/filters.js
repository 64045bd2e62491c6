// The grid's filter and its menus. The filter lives in the address, so Back and a reload keep it.

import { nameOf } from "./cards.js";
import { $, fill, findingName, link, make, number, plural } from "./dom.js";
import { forgetPlace } from "./places.js";
import { get, server } from "./server.js";

const TYPING_DELAY_MS = 150;
// These parts of a filter have no menu. Links set them, and one button removes them.
const EXTRAS = ["score", "above", "below", "alone", "group", "like", "by"];
const ORDERS = {
  quality: "lowest quality first",
  "-quality": "highest quality first",
  name: "by name",
};
const form = $("#filters");
const { finding, reason, label, decision, sort, by, name } = form.elements;
let typing;

export const currentFilter = () =>
  Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));

/** Returns the name of the score that the cards show, which is the one that they are sorted by. */
export function scoreShown() {
  const filter = currentFilter();
  if (filter.sort?.endsWith("quality") && filter.sort in ORDERS) return "quality";
  const names = [filter.sort, filter.score, filter.finding];
  return names.find((each) => server.about.scores.includes(each)) ?? "score";
}

export function orderInWords(order = currentFilter().sort) {
  if (!order) return "like" in currentFilter() ? "most alike first" : "worst first";
  return ORDERS[order] ?? `by ${findingName(order).toLowerCase()} score`;
}

/** Sets the menus to the filter in the address. */
export async function showFilter() {
  const { findings, classes } = await get("overview");
  const filter = currentFilter();
  const { about, totals } = server;
  const counted = (value, text, count) => [value, `${text} (${number(count)})`];
  setMenu(finding, filter.finding, [
    ["", "All images"],
    counted("flagged", "Flagged", totals.flagged.total),
    ...findings.map((each) => counted(each.name, findingName(each.name), each.total)),
    about.hasCopies && ["substitute", "Stays for its group"],
    ["unflagged", "Not flagged"],
    ...["missing", "changed"].map((x) => totals[x] > 0 && counted(x, findingName(x), totals[x])),
  ]);
  setMenu(reason, filter.reason, [
    ["", "Any reason"],
    ...about.reasons.map(([text, count]) => counted(text, text, count)),
  ]);
  // A value starts with "=", so that "(no class)" differs from "Any class".
  const labels = classes.map((each) => each.name);
  labels.sort(new Intl.Collator(undefined, { numeric: true }).compare);
  setMenu(label, "label" in filter ? `=${filter.label}` : "", [
    ["", "Any class"],
    ...(labels.some(Boolean) ? labels.map((each) => [`=${each}`, each || "(no class)"]) : []),
  ]);
  const orders = [
    "",
    ...about.scores,
    ...(about.hasQuality ? ["quality", "-quality"] : []),
    "name",
  ];
  setMenu(
    sort,
    filter.sort,
    orders.map((order) => [order, findingName(orderInWords(order))]),
  );
  decision.value = filter.decision ?? "";
  by.value = filter.by ?? "subject";
  by.hidden = !filter.like;
  if (document.activeElement !== name) name.value = filter.name ?? "";
  const extra = await extraInWords(filter);
  Object.assign($("#extra"), { hidden: !extra, textContent: `✕ ${extra}` });
  const active = [finding, reason, label, decision].filter((menu) => menu.value).length;
  $("#show-menus").textContent = active ? `Filters (${active})` : "Filters";
}

/** Gives a menu these values and texts. It may be open, so it is rebuilt only if they differ. */
function setMenu(menu, value = "", given) {
  const entries = given.filter(Boolean);
  if (!entries.some(([each]) => each === value)) entries.push([value, value.replace(/^=/, "")]);
  const listed = JSON.stringify(entries);
  if (menu.listed !== listed) {
    menu.listed = listed;
    fill(
      menu,
      entries.map(([each, text]) => make("option", { value: each }, text)),
    );
  }
  menu.value = value;
  menu.hidden = entries.length < 2;
}

async function extraInWords(filter) {
  if (filter.group) return "One group of copies";
  if (filter.like) {
    const rows = filter.like.split(",").map(Number);
    if (rows.length > 1) return `Like ${plural(rows.length, "image")}`;
    return `Like ${nameOf(rows[0]) ?? (await get("cards", { row: rows[0] })).cards[0].path}`;
  }
  const bound = "above" in filter ? `above ${filter.above}` : `at most ${filter.below}`;
  return filter.score && `${findingName(filter.score)} score ${bound}`;
}

/** Changes these parts of the filter, and starts at its first image. A null removes a part. */
function change(changes) {
  const entries = Object.entries({ ...currentFilter(), ...changes });
  const address = link(
    "images",
    entries.filter(([, value]) => value !== null),
  );
  if (address === location.hash) return;
  forgetPlace(address);
  location.hash = address;
}

function search() {
  clearTimeout(typing);
  const isNew = name.value !== (currentFilter().name ?? "");
  if (isNew && name.checkVisibility()) change({ name: name.value || null });
}

for (const menu of [finding, reason, decision, sort, by]) {
  menu.onchange = () => change({ [menu.name]: menu.value || null });
}
label.onchange = () => change({ label: label.value ? label.value.slice(1) : null });
name.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_DELAY_MS);
};
$("#extra").onclick = () => change(Object.fromEntries(EXTRAS.map((key) => [key, null])));
$("#show-menus").onclick = ({ target }) => {
  target.ariaExpanded = String(target.ariaExpanded !== "true");
};
form.onsubmit = (event) => event.preventDefault();
form.onkeydown = (event) => {
  const leaving = event.target === name ? ["Escape", "Enter", "ArrowDown"] : ["Escape"];
  if (!leaving.includes(event.key)) return;
  event.stopPropagation();
  event.preventDefault();
  search();
  $("#grid").focus();
};
