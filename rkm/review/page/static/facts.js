// The side of the viewer: an image's findings, class and scores, and its most similar images.

import { badge, cardButton, hints, suggestionOf } from "./cards.js";
import { $, clamp, fill, findingName, link, make, number, pause, withKey } from "./dom.js";
import { get, RETRY_MS } from "./server.js";

const FAULTS = {
  missing: "This file is not in the folder. Scan again to update the table.",
  cannot_open: "This file cannot be opened. Check your rights to read it.",
  changed: "This file has changed since the scan, so its findings may no longer hold. Scan again.",
};

export const sizeOf = ({ size }) => (size ? `${number(size[0])} × ${number(size[1])}` : "");

export function showFacts(facts) {
  const { path, label, copyCount } = facts;
  const hint = hints.get(facts.row);
  const suggestion = suggestionOf(facts);
  const entry = (term, ...value) =>
    value[0] && [make("dt", {}, term), make("dd.name", {}, ...value)];
  const group = make(
    "a",
    { href: link("images", { group: facts.group }) },
    `${number(copyCount)} in its group`,
  );
  const accept = make("button", {}, withKey("Take it", "S"));
  accept.dataset.do = "accept";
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
    hint && make("p.warning", {}, `It is ${hint.reason}.`),
    facts.caption && make("blockquote", {}, facts.caption),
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
      entry("Objects", facts.objects),
      entry("Quality", facts.quality !== null && `${facts.quality.toFixed(0)} of 100`),
      entry("Size", sizeOf(facts)),
      entry("Copies", copyCount > 0 && group),
    ),
    Object.keys(facts.scores).length > 0 && make("h3", {}, "Scores"),
    make(
      "div.scores",
      {},
      Object.keys(facts.scores).flatMap((name) => scoreLine(facts, name)),
    ),
  );
}

function scoreLine(facts, name) {
  const value = facts.scores[name];
  const bar = make("i");
  const flagged = name === "score" ? facts.findings.length > 0 : facts.findings.includes(name);
  bar.style.width = `${100 * clamp(value / Math.max(2, ...Object.values(facts.scores)), 0, 1)}%`;
  bar.classList.toggle("flagged", flagged);
  return [
    make("span", {}, findingName(name)),
    make("div.meter", {}, bar),
    make("span", {}, value.toFixed(2)),
  ];
}

/** Shows the row's most similar images for as long as `isWanted()`. `open` takes one's row. */
export async function showSimilar(row, isWanted, open) {
  const answer = await get(`similar/${row}`).catch((error) => ({ note: error.message }));
  if (!isWanted()) return;
  const note = answer.loading
    ? "Reading the scan's features…"
    : (answer.note ?? "No other image has features.");
  const cards = (answer.rows ?? []).map((each) => cardButton(each, () => open(each)));
  fill($("#similar"), cards.length ? make("div.minis", {}, cards) : make("p.muted", {}, note));
  if (answer.loading) pause(RETRY_MS).then(() => isWanted() && showSimilar(row, isWanted, open));
}
