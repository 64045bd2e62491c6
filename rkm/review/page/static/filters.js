// The grid's filter, which lives in the address, so that Back and a reload keep it.

import { $, fill, findingName, link, make, number } from "./dom.js";
import { get, known } from "./server.js";

const TYPING = 150; // ms
const EXTRAS = ["score", "above", "below", "alone", "group"];
const form = $("#filters");
const { finding, label, decision, name } = form.elements;
let typing;
let listed = null; // what the menus hold

export const currentFilter = () =>
  Object.fromEntries(new URLSearchParams(location.hash.split("?")[1]));

export async function showFilter() {
  const { findings, classes } = await get("overview");
  const filter = currentFilter();
  const option = (value, text) => make("option", { value }, text);
  const labels = new Set(classes.map((each) => each.name));
  if ("label" in filter) labels.add(filter.label);
  if (listed !== (listed = JSON.stringify([...labels].sort()))) {
    fill(
      finding,
      option("", "All images"),
      option("flagged", `Flagged (${number(known.totals.flagged.total)})`),
      findings.map((each) =>
        option(each.name, `${findingName(each.name)} (${number(each.total)})`),
      ),
      known.about.hasCopies && option("substitute", "Stays for its group"),
      option("unflagged", "Not flagged"),
      known.totals.missing > 0 && option("missing", `Missing (${number(known.totals.missing)})`),
    );
    // A mark in front tells the images without a class from all classes.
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
  typing = setTimeout(search, TYPING);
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
