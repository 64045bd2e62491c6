// The pixels of the viewer: one image, or its group of copies side by side, and its heat map.

import { badge } from "./cards.js";
import { $, $$, fill, findingName, link, make, number, withKey } from "./dom.js";
import { sizeOf } from "./facts.js";
import { frame, renew } from "./frames.js";
import { toast } from "./notices.js";

const MAX_ORIGINALS = 6; // A larger group is shown by thumbnails, in a grid that fits more.
const MAX_FRAMES = 80;
const stage = $("#stage");
const toggles = { c: $("#show-copies"), h: $("#show-heat"), f: $("#zoom") };
const pressed = (button) => button.ariaPressed === "true";
// Frames are reused, so that a decision loads nothing again and the next image is there at once.
const frames = new Map();
const seen = new WeakSet(); // the frames that have been scrolled into sight
let facts = null;
let onCopy; // This is called with an action and the row of the copy that it is for.

export function frameOf(row, kind = "original") {
  const key = `${kind}/${row}`;
  const found = frames.has(key) && !frames.get(key).isDropped ? frames.get(key) : frame(kind, row);
  frames.delete(key);
  frames.set(key, found);
  return found;
}

/** Drops the frames that were shown longest ago, but for `count` of them. */
function forgetFrames(count) {
  for (const key of [...frames.keys()].slice(0, Math.max(0, frames.size - count)))
    frames.delete(key);
}

/** Shows an image alone until its facts have come, or these children in place of any image. */
export function startStage(row, ...children) {
  facts = null;
  forgetFrames(row === undefined ? 0 : 2 * MAX_ORIGINALS);
  stage.classList.remove("many");
  stage.style.setProperty("--columns", 1);
  fill(stage, row === undefined ? children : make("figure", {}, frameOf(row)));
}

export function showStage(shown, actOnCopy) {
  const isNew = facts?.row !== shown.row;
  [facts, onCopy] = [shown, actOnCopy];
  const { row, copies, copyCount, heatMap } = facts;
  toggles.c.hidden = !copies.length;
  toggles.h.hidden = !heatMap;
  for (const button of $$("#viewer .for-copies")) button.hidden = !copies.length;
  const figures = [
    ...(isComparing() ? copies.map(copyFigure) : [make("figure", {}, renewed(facts))]),
    heatMap && pressed(toggles.h) && make("figure.heat", {}, frameOf(row, "heat-map")),
  ].filter(Boolean);
  stage.style.setProperty("--columns", figures.length === 4 ? 2 : Math.min(figures.length, 3));
  stage.classList.toggle("many", figures.length > MAX_ORIGINALS);
  stage.classList.toggle("zoomed", pressed(toggles.f));
  const href = link("images", { group: facts.group });
  const all = make("a.button", { href }, `Show all ${number(copyCount)} copies`);
  const { scrollTop } = stage;
  fill(stage, isComparing() && copies.length < copyCount && make("p.whole", {}, all), figures);
  stage.scrollTop = scrollTop;
  if (isNew) revealMarkedCopy();
  forgetFrames(MAX_FRAMES);
  noteSeen();
}

export const isComparing = () => facts?.copies.length > 0 && pressed(toggles.c);

function renewed({ row, content }, kind) {
  const element = frameOf(row, kind);
  renew(element, content);
  return element;
}

function copyFigure(copy, at, all) {
  const faults = copy.findings.filter((name) => name !== "duplicate").map(findingName);
  const notes = [sizeOf(copy), at === 0 && "the scan's choice", copy.label, ...faults];
  const only = at < 9 ? withKey("Keep only this", String(at + 1)) : "Keep only this";
  const button = (description, action, text) =>
    make(description, { onclick: () => onCopy(action, copy.row) }, text);
  return make(
    copy.row === facts.row ? "figure.copy.current" : "figure.copy",
    {},
    renewed(copy, all.length > MAX_ORIGINALS ? "thumbnail" : "original"),
    make(
      "figcaption",
      { onclick: ({ target }) => target.closest("button") || onCopy("mark", copy.row) },
      make("span.name", { title: copy.path }, copy.path),
      make("span.muted", {}, notes.filter(Boolean).join(" · ")),
      make(
        "div.line",
        {},
        all.length === facts.copyCount && button("button.keep", "prefer", only),
        button("button", "keep_too", "Keep as well"),
        badge(copy),
      ),
    ),
  );
}

function isInSight(element) {
  const { top, bottom } = element.getBoundingClientRect();
  const boxes = [stage, $("#viewer-body")].map((each) => each.getBoundingClientRect());
  const margin = (bottom - top) / 4;
  return boxes.every((box) => top + margin < box.bottom && bottom - margin > box.top);
}

function noteSeen() {
  for (const each of stage.querySelectorAll(".frame")) if (isInSight(each)) seen.add(each);
}

/** Scrolls to the marked copy of a group if that is out of sight, and returns whether it was. */
export function revealMarkedCopy() {
  const marked = $("#stage .current .frame");
  if (!marked || isInSight(marked)) return false;
  marked.parentElement.scrollIntoView({ block: "nearest" });
  return true;
}

/** Returns whether the row's image has been loaded and is on the stage. */
export const isShown = (row) =>
  $$("#stage .frame:not(.loading)").some((element) => element.row === row);

/** Returns whether the user has seen the whole group. If not, it shows more of it and says so. */
export function hasShownGroup() {
  if (facts.copies.length < facts.copyCount) {
    return toast("This group is too large to compare here. Show all its copies, and decide there.");
  }
  noteSeen();
  const unseen = $$("#stage .copy .frame").filter((x) => !seen.has(x) || x.matches(".loading"));
  if (!unseen.length) return true;
  unseen[0].scrollIntoView({ block: "start" });
  return toast(`You had not seen ${number(unseen.length)} of these copies, so nothing was done.`);
}

function toggle(button) {
  if (button.hidden) return;
  button.ariaPressed = String(!pressed(button));
  if (facts) showStage(facts, onCopy);
  if (button !== toggles.f) return;
  for (const each of stage.querySelectorAll(".frame")) {
    each.scrollTo(
      (each.scrollWidth - each.clientWidth) / 2,
      (each.scrollHeight - each.clientHeight) / 2,
    );
  }
}

/** Returns what a key does on the stage, or nothing. */
export function stageCommandOf(key) {
  if (key in toggles) return () => toggle(toggles[key]);
  if (!/^[1-9]$/.test(key)) return null;
  return () =>
    isComparing() && facts.copies[key - 1] && onCopy("prefer", facts.copies[key - 1].row);
}

for (const button of Object.values(toggles)) button.onclick = () => toggle(button);
stage.addEventListener("click", ({ target }) => target.matches("img") && toggle(toggles.f));
stage.onscroll = $("#viewer-body").onscroll = noteSeen;
