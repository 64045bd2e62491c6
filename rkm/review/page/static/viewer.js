// The viewer shows one image over the whole window, with its facts, copies and most similar images.

import { badge, cardButton, frame } from "./cards.js";
import { decide } from "./decisions.js";
import {
  $,
  $$,
  clamp,
  fill,
  findingName,
  latestOnly,
  link,
  make,
  number,
  placeNotices,
  toast,
} from "./dom.js";
import { events, get } from "./server.js";

const RETRY_MS = 400; // The similar images are asked for this often while the server loads them.
const FAULTS = {
  missing: "This file is not in the folder. Scan again to update the table.",
  cannot_open: "This file cannot be opened. Check your rights to read it.",
  changed: "This file has changed since the scan, so its findings may no longer hold. Scan again.",
};
const viewer = $("#viewer");
const stage = $("#stage");
const [copies, heat, zoom] = [$("#show-copies"), $("#show-heat"), $("#zoom")];
const pressed = (button) => button.ariaPressed === "true";
let list = [];
let position = 0;
let row = 0; // the row at that position of the list, or that of a similar image
let facts = null;
let onMove;
let frames = new Map(); // These are reused, so that a decision does not load the images again.

export const viewerIsOpen = () => viewer.open;

/** Opens the viewer at a position in a list of rows. `moved` is told of each new position. */
export function openViewer(rows, at, moved = () => {}) {
  [list, onMove] = [rows, moved];
  viewer.showModal();
  placeNotices();
  moveTo(at);
}

export function closeViewer() {
  viewer.close();
  placeNotices();
}

function moveTo(at) {
  position = clamp(at, 0, list.length - 1);
  onMove(position);
  show(list[position]);
}

function show(next) {
  [row, facts, frames] = [next, null, new Map()];
  const prefix = row === list[position] ? "" : "Similar to ";
  $("#position").textContent = `${prefix}${number(position + 1)} of ${number(list.length)}`;
  $("#previous").disabled = position === 0 && !prefix;
  $("#next").disabled = position === list.length - 1 && !prefix;
  fill(stage, make("div.frame.loading"));
  fill($("#facts"), make("p.muted", {}, "Loading…"));
  fill($("#similar"));
  viewer.focus();
  update();
  showSimilar();
}

const update = latestOnly(async () => {
  const asked = row;
  try {
    const answer = await get(`details/${asked}`);
    if (asked !== row) return;
    facts = answer;
    drawStage();
    drawFacts();
  } catch (error) {
    if (facts) return;
    fill(stage, make("div.frame", {}, make("p", {}, error.message)));
    fill($("#facts"));
  }
});

function cachedFrame(kind, of) {
  const key = `${kind}/${of}`;
  if (!frames.has(key)) frames.set(key, frame(kind, of));
  return frames.get(key);
}

const sizeOf = ({ size }) => (size ? `${number(size[0])} × ${number(size[1])}` : "");
const comparing = () => facts?.copies.length > 0 && pressed(copies);

function drawStage() {
  copies.hidden = !facts.copies.length;
  for (const button of $$("#viewer .for-copies")) button.hidden = copies.hidden;
  heat.hidden = !facts.heatMap;
  const withHeat = facts.heatMap && pressed(heat);
  const figures = [
    ...(comparing()
      ? facts.copies.map(copyFigure)
      : [make("figure", {}, cachedFrame("original", row))]),
    withHeat && make("figure.heat", {}, cachedFrame("heat-map", row)),
  ].filter(Boolean);
  stage.style.setProperty("--columns", figures.length === 4 ? 2 : Math.min(figures.length, 3));
  stage.classList.toggle("zoomed", pressed(zoom));
  fill(stage, figures);
}

function copyFigure(copy, at) {
  const faults = copy.findings.filter((name) => name !== "duplicate").map(findingName);
  const notes = [sizeOf(copy), at === 0 && "the scan's choice", copy.label, ...faults];
  const key = at < 9 && make("kbd", {}, String(at + 1));
  return make(
    copy.row === row ? "figure.copy.current" : "figure.copy",
    {},
    cachedFrame("original", copy.row),
    make(
      "figcaption",
      {},
      make("span.name", { title: copy.path }, copy.path),
      make("span.muted", {}, notes.filter(Boolean).join(" · ")),
      make(
        "div.line",
        {},
        make("button.keep", { onclick: () => prefer(at) }, "Keep only this ", key),
        make("button", { onclick: () => keepToo(copy.row) }, "Keep as well"),
        badge(copy),
      ),
    ),
  );
}

function prefer(at) {
  if (comparing() && facts.copies[at]) decide("prefer", [facts.copies[at].row]);
  viewer.focus();
}

function keepToo(copy) {
  decide("keep_too", [copy]);
  viewer.focus();
}

function drawFacts() {
  const { path, label, suggestion, copyCount } = facts;
  const entry = (term, ...value) =>
    value[0] && [make("dt", {}, term), make("dd.name", {}, ...value)];
  const group = make(
    "a",
    { href: link("images", { group: facts.group }), onclick: closeViewer },
    `${number(copyCount)} in its group`,
  );
  const accept = make(
    "button",
    { onclick: () => actInViewer("accept") },
    "Take it ",
    make("kbd", {}, "S"),
  );
  fill(
    $("#facts"),
    make("h2.name", {}, path),
    make(
      "div.line",
      {},
      badge(facts) || make("span.badge", {}, "Undecided"),
      facts.findings.map((name) => make("span.chip", {}, findingName(name))),
    ),
    facts.fault && make("p.warning", {}, FAULTS[facts.fault]),
    make("p", { id: "reason" }, facts.reason || "Not flagged."),
    suggestion &&
      make(
        "div.suggestion",
        {},
        make(
          "span.name",
          {},
          `Labelled ${label || "nothing"}. Suggested: `,
          make("b", {}, suggestion),
        ),
        accept,
      ),
    make(
      "dl",
      {},
      entry("Class", label),
      entry("Size", sizeOf(facts)),
      entry("Copies", copyCount > 0 && group),
    ),
    Object.keys(facts.scores).length > 0 && make("h3", {}, "Scores"),
    make("div.scores", {}, Object.entries(facts.scores).flatMap(scoreLine)),
  );
}

function scoreLine([name, value], _, all) {
  const bar = make("i");
  const flagged = name === "score" ? facts.findings.length > 0 : facts.findings.includes(name);
  bar.style.width = `${100 * clamp(value / Math.max(2, ...all.map(([, each]) => each)), 0, 1)}%`;
  bar.classList.toggle("flagged", flagged);
  return [
    make("span", {}, findingName(name)),
    make("div.meter", {}, bar),
    make("span", {}, value.toFixed(2)),
  ];
}

const showSimilar = latestOnly(async () => {
  const asked = row;
  const answer = await get(`similar/${asked}`).catch((error) => ({ note: error.message }));
  if (asked !== row || !viewer.open) return;
  if (answer.loading) setTimeout(showSimilar, RETRY_MS);
  const note = answer.loading
    ? "Reading the scan's features…"
    : (answer.note ?? "No other image has features.");
  const cards = (answer.rows ?? []).map((each) => cardButton(each, () => show(each)));
  fill($("#similar"), cards.length ? make("div.minis", {}, cards) : make("p.muted", {}, note));
});

export async function actInViewer(action) {
  if (action === "accept" && facts && !facts.suggestion)
    return toast("This image has no suggestion.");
  const moves = action !== "clear" && row === list[position] && position < list.length - 1;
  if ((await decide(action, [row])) && moves) moveTo(position + 1);
  viewer.focus();
}

function toggle(button) {
  if (button.hidden) return;
  button.ariaPressed = String(!pressed(button));
  if (facts) drawStage();
  if (button !== zoom) return;
  for (const each of stage.querySelectorAll(".frame")) {
    each.scrollTo(
      (each.scrollWidth - each.clientWidth) / 2,
      (each.scrollHeight - each.clientHeight) / 2,
    );
  }
}

/** Moves along the list. From a similar image, either direction leads back to the list's own. */
function step(by) {
  const at = row === list[position] ? position + by : position;
  if (at >= 0 && at < list.length) moveTo(at);
}

/** Handles a key, and returns whether it was one of the viewer's. */
export function viewerKey(key) {
  const keys = {
    arrowleft: () => step(-1),
    arrowright: () => step(1),
    escape: closeViewer,
    f: () => toggle(zoom),
    h: () => toggle(heat),
    c: () => toggle(copies),
  };
  if (/^[1-9]$/.test(key)) prefer(key - 1);
  else if (key in keys) keys[key]();
  else return false;
  return true;
}

for (const button of [copies, heat, zoom]) button.onclick = () => toggle(button);
stage.onclick = (event) => event.target.matches("img") && toggle(zoom);
$("#previous").onclick = () => step(-1);
$("#next").onclick = () => step(1);
$("#close").onclick = closeViewer;
viewer.onclose = placeNotices;
for (const name of ["totals", "reconnected"])
  events.addEventListener(name, () => viewer.open && update());
