// One image over the whole window, with all that is known of it.

import { badge, cardButton } from "./cards.js";
import { decide } from "./deciding.js";
import { $, $$, clamp, fill, findingName, latestOnly, link, make, number } from "./dom.js";
import { placeNotices, toast } from "./notices.js";
import { frame } from "./pictures.js";
import { events, get } from "./server.js";

const ASK_AGAIN = 400; // ms, while the server loads the features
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
let place = 0;
let row = 0; // that of the place, or a similar image's
let facts = null;
let onMove;
let frames = new Map(); // of this image, so that a decision does not load its pictures again

export const viewerIsOpen = () => viewer.open;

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
  place = clamp(at, 0, list.length - 1);
  onMove(place);
  show(list[place]);
}

function show(next) {
  [row, facts, frames] = [next, null, new Map()];
  const aside = row === list[place] ? "" : "Similar to ";
  $("#place").textContent = `${aside}${number(place + 1)} of ${number(list.length)}`;
  $("#previous").disabled = place === 0 && !aside;
  $("#next").disabled = place === list.length - 1 && !aside;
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

function picture(kind, of) {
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
      : [make("figure", {}, picture("original", row))]),
    withHeat && make("figure.heat", {}, picture("heat-map", row)),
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
    picture("original", copy.row),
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
  if (answer.loading) setTimeout(showSimilar, ASK_AGAIN);
  const note = answer.loading
    ? "Reading the scan's features…"
    : (answer.note ?? "No other image has features.");
  const cards = (answer.rows ?? []).map((each) => cardButton(each, () => show(each)));
  fill($("#similar"), cards.length ? make("div.minis", {}, cards) : make("p.muted", {}, note));
});

export async function actInViewer(action) {
  if (action === "accept" && facts && !facts.suggestion)
    return toast("This image has no suggestion.");
  const moves = action !== "clear" && row === list[place] && place < list.length - 1;
  if ((await decide(action, [row])) && moves) moveTo(place + 1);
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

/** From a similar image, either way leads back to the list's. */
function step(by) {
  const at = row === list[place] ? place + by : place;
  if (at >= 0 && at < list.length) moveTo(at);
}

/** Whether the key was one of the viewer's. */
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
for (const name of ["totals", "back"]) events.addEventListener(name, () => viewer.open && update());
