// The grid's filter and its menus. The filter lives in the address, so Back and a reload keep it.

import { $, fill, findingName, link, make, number } from "./dom.js";
import { get, server } from "./server.js";

const TYPING_DELAY_MS = 150;
// These parts of a filter have no menu. Links set them, and one button removes them.
const EXTRAS = ["score", "above", "below", "alone", "group"];
const form = $("#filters");
const { finding, label, decision, name } = form.elements;
let typing;
let listedClasses = null; // The menus are rebuilt only when the classes change.

export const currentFilter = () =>
  Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));

/** Sets the menus to the filter in the address. */
export async function showFilter() {
  const { findings, classes } = await get("overview");
  const filter = currentFilter();
  const option = (value, text) => make("option", { value }, text);
  const labels = new Set(classes.map((each) => each.name));
  if ("label" in filter) labels.add(filter.label);
  const classesNow = JSON.stringify([...labels].sort());
  if (classesNow !== listedClasses) {
    listedClasses = classesNow;
    fill(
      finding,
      option("", "All images"),
      option("flagged", `Flagged (${number(server.totals.flagged.total)})`),
      findings.map((each) =>
        option(each.name, `${findingName(each.name)} (${number(each.total)})`),
      ),
      server.about.hasCopies && option("substitute", "Stays for its group"),
      option("unflagged", "Not flagged"),
      server.totals.missing > 0 && option("missing", `Missing (${number(server.totals.missing)})`),
    );
    // A value starts with "=", so that "(no class)" differs from "Any class".
    const sorted = [...labels].sort(new Intl.Collator(undefined, { numeric: true }).compare);
    fill(
      label,
      option("", "Any class"),
      sorted.map((each) => option(`=${each}`, each || "(no class)")),
    );
    label.hidden = !sorted.some(Boolean);
  }
  finding.value = filter.finding ?? "";
  label.value = "label" in filter ? `=${filter.label}` : "";
  decision.value = filter.decision ?? "";
  if (document.activeElement !== name) name.value = filter.name ?? "";
  const bound = "above" in filter ? `above ${filter.above}` : `at most ${filter.below}`;
  const extra = filter.group
    ? "One group of copies"
    : filter.score && `${findingName(filter.score)} score ${bound}`;
  Object.assign($("#extra"), { hidden: !extra, textContent: `${extra} ✕` });
}

/** Changes these parts of the filter. A null removes one. */
function change(changes) {
  const entries = Object.entries({ ...currentFilter(), ...changes });
  location.hash = link(
    "images",
    entries.filter(([, value]) => value !== null),
  );
}

function search() {
  clearTimeout(typing);
  if (!$("#images").hidden) change({ name: name.value || null });
}

finding.onchange = () => change({ finding: finding.value || null });
label.onchange = () => change({ label: label.value ? label.value.slice(1) : null });
decision.onchange = () => change({ decision: decision.value || null });
name.oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, TYPING_DELAY_MS);
};
$("#extra").onclick = () => change(Object.fromEntries(EXTRAS.map((key) => [key, null])));
form.onsubmit = (event) => event.preventDefault();
form.onkeydown = (event) => {
  const leaving = event.target === name ? ["Escape", "Enter", "ArrowDown"] : ["Escape"];
  if (!leaving.includes(event.key)) return;
  event.stopPropagation();
  event.preventDefault();
  search();
  $("#grid").focus();
};
// After a choice by mouse the keys go to the images. One by keyboard leaves the focus where it is.
let byMouse = false;
form.onpointerdown = () => (byMouse = true);
addEventListener("keydown", () => (byMouse = false), true);
form.onchange = (event) => {
  if (byMouse && event.target !== name) $("#grid").focus();
};
