// An image's card. Every card in the page follows the server's decisions by itself.

import { $$, fill, latestOnly, make } from "./dom.js";
import { frame } from "./pictures.js";
import { events, get, known } from "./server.js";

const BATCH = 300;
const ROLES = { substitute: "Stays for its group", replaced: "A copy stays instead" };

/** `score` names the one that it shows. */
export function card(row, score = "score") {
  const element = make("div.card", {}, frame("thumbnail", row), make("div.caption"));
  Object.assign(element.dataset, { row, score, version: 0 });
  setTimeout(update);
  return element;
}

/** One that is a button of its own, for use outside the grid. */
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

export function badge({ decision, newLabel, role }) {
  if (role) return make(`span.badge.${role}`, {}, ROLES[role]);
  const text = decision === "reject" ? "✕ Rejected" : newLabel ? `✓ Now ${newLabel}` : "✓ Kept";
  return decision && make(`span.badge.${decision}`, {}, text);
}

function describe(element, facts) {
  const score = facts.scores[element.dataset.score];
  const slash = facts.path.lastIndexOf("/") + 1;
  const line = facts.suggestion && facts.findings.join() === "wrong_label";
  const reason = line ? `${facts.label} → ${facts.suggestion}?` : facts.reason;
  element.dataset.decision = facts.decision;
  element.title = `${facts.path}\n${facts.reason}`.trim();
  fill(
    element.querySelector(".caption"),
    make(
      "span.name",
      {},
      make("span.muted", {}, facts.path.slice(0, slash)),
      make("span", {}, facts.path.slice(slash)),
    ),
    make(facts.findings.length ? "span.reason" : "span.muted", {}, reason || "Not flagged"),
    score !== undefined && make("span.score", {}, score.toFixed(2)),
    badge(facts),
  );
}

const update = latestOnly(async () => {
  const stale = $$(".card").filter((each) => Number(each.dataset.version) < known.version);
  for (let start = 0; start < stale.length; start += BATCH) {
    const batch = stale.slice(start, start + BATCH);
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

events.addEventListener("totals", update);
events.addEventListener("back", update);
