// A card shows an image with its name, reason and decision.
// Every card in the page keeps itself up to date with the server.

import { $$, fill, latestOnly, make } from "./dom.js";
import { frame, renew } from "./frames.js";
import { events, get, server } from "./server.js";

const CARDS_PER_REQUEST = 300;
const MAX_KNOWN = 5000;
const ROLES = { substitute: "Stays for its group", replaced: "A copy stays instead" };
const known = new Map(); // the facts of the rows that were shown last

/** Why the queue has brought up a row: a `reason`, and any `label` that it suggests. */
export const hints = new Map();
export const factsOf = (row) => known.get(row);
export const nameOf = (row) => known.get(row)?.path;
export const suggestionOf = (facts) => facts.suggestion || hints.get(facts.row)?.label;
const classOf = (facts) => facts.newLabel || facts.label;

export function noteFacts(facts) {
  known.delete(facts.row);
  known.set(facts.row, facts);
  if (known.size > MAX_KNOWN) known.delete(known.keys().next().value);
}

/** Returns the card of a row, which shows the score of this name, or its "quality". */
export function card(row, score = "score", isLarge = false) {
  const element = make("div.card", {}, frame("thumbnail", row, isLarge), make("div.caption"));
  Object.assign(element.dataset, { row, score, version: 0 });
  setTimeout(update);
  return element;
}

/** Returns a card that is a button of its own, for use outside the grid. */
export function cardButton(row, open, score) {
  const element = Object.assign(card(row, score), { tabIndex: 0, role: "button", onclick: open });
  element.onkeydown = (event) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    event.stopPropagation();
    open();
  };
  return element;
}

/** Returns the mark of an image's decision or of its role among copies, if it has either. */
export function badge({ decision, newLabel, role }) {
  if (role) return make(`span.badge.${role}`, {}, ROLES[role]);
  const text = decision === "reject" ? "✕ Rejected" : newLabel ? `✓ Now ${newLabel}` : "✓ Kept";
  return decision && make(`span.badge.${decision}`, {}, text);
}

/** Returns the few words under a card's name, and whether they are a cause for doubt. */
function summary(facts) {
  const onlyMislabelled = ["", "wrong_label"].includes(facts.findings.join());
  const suggestion = suggestionOf(facts);
  if (suggestion && onlyMislabelled) return [`${facts.label} → ${suggestion}?`, true];
  const reason = facts.reason || hints.get(facts.row)?.reason;
  return [reason || "Not flagged", facts.findings.length > 0 || hints.has(facts.row)];
}

function describe(element, facts) {
  const { score } = element.dataset;
  const value = score === "quality" ? facts.quality?.toFixed(0) : facts.scores[score]?.toFixed(2);
  const slash = facts.path.lastIndexOf("/") + 1;
  const [text, isDoubtful] = summary(facts);
  noteFacts(facts);
  renew(element.querySelector(".frame"), facts.content);
  element.dataset.decision = facts.decision;
  element.title = [facts.path, facts.reason || text, facts.caption].filter(Boolean).join("\n");
  fill(
    element.querySelector(".caption"),
    make(
      "span.name",
      {},
      make("span.muted", {}, facts.path.slice(0, slash)),
      make("span", {}, facts.path.slice(slash)),
    ),
    make(isDoubtful ? "span.reason" : "span.muted", {}, text),
    value && make("span.score", {}, value),
    classOf(facts) && make("span.class", {}, classOf(facts)),
    facts.caption && make("span.note.words", {}, facts.caption),
    facts.fault === "changed" && make("span.note", {}, "Changed since the scan"),
    badge(facts),
  );
}

/** Fills in every card that is older than the latest decision. */
const update = latestOnly(async () => {
  if (server.stale) return;
  const stale = $$(".card").filter((each) => Number(each.dataset.version) < server.version);
  for (let start = 0; start < stale.length; start += CARDS_PER_REQUEST) {
    const batch = stale.slice(start, start + CARDS_PER_REQUEST);
    const { cards, version } = await get(
      "cards",
      batch.map((each) => ["row", each.dataset.row]),
    );
    batch.forEach((element, at) => {
      describe(element, cards[at]);
      element.dataset.version = version;
    });
  }
});

for (const name of ["totals", "recovered"]) events.addEventListener(name, update);
