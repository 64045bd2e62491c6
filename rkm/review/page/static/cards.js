// An image as the page shows it: a frame with its pixels, and a card with its name and decision.
// Every card in the page keeps itself up to date with the server's decisions.

import { $$, fill, latestOnly, make } from "./dom.js";
import { events, get, OfflineError, request, server } from "./server.js";

const CARDS_PER_REQUEST = 300;
const PARALLEL_THUMBNAILS = 4; // A browser has six connections, so a decision never waits for one.
const PIXELLATED_BELOW = 128; // An image of fewer pixels a side is enlarged without smoothing.
const ROLES = { substitute: "Stays for its group", replaced: "A copy stays instead" };
const queued = new Set(); // the frames whose thumbnails wait to be loaded
let loadingCount = 0;

/** Returns the card of a row, which shows the score of this name. */
export function card(row, score = "score") {
  const element = make("div.card", {}, frame("thumbnail", row), make("div.caption"));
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

function describe(element, facts) {
  const score = facts.scores[element.dataset.score];
  const slash = facts.path.lastIndexOf("/") + 1;
  const onlyMislabelled = facts.suggestion && facts.findings.join() === "wrong_label";
  const reason = onlyMislabelled ? `${facts.label} → ${facts.suggestion}?` : facts.reason;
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

/** Fills in every card that is older than the latest decision. */
const update = latestOnly(async () => {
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

/**
 * Returns a frame that loads a row's "thumbnail", "original" or "heat-map". If there is no such
 * image, the frame says why.
 */
export function frame(kind, row) {
  const element = make("div.frame.loading");
  element.dataset.source = `${kind}/${row}`;
  if (kind !== "thumbnail") {
    load(element);
  } else {
    queued.add(element);
    setTimeout(loadNext); // By then the frame is in the page.
  }
  return element;
}

function loadNext() {
  for (const element of queued) {
    if (loadingCount >= PARALLEL_THUMBNAILS) return;
    queued.delete(element);
    if (!element.isConnected) continue; // The user has scrolled past it.
    loadingCount += 1;
    load(element).finally(() => {
      loadingCount -= 1;
      loadNext();
    });
  }
}

async function load(element) {
  try {
    const response = await request(element.dataset.source);
    const src = URL.createObjectURL(await response.blob());
    const image = make("img", { alt: "", decoding: "async", src });
    await new Promise((resolve, reject) => {
      image.onload = resolve;
      image.onerror = () => reject(new Error("This file is damaged, and cannot be shown."));
    }).finally(() => URL.revokeObjectURL(image.src));
    image.classList.toggle(
      "coarse",
      Math.max(image.naturalWidth, image.naturalHeight) < PIXELLATED_BELOW,
    );
    const changed = response.headers.get("X-Changed") === "1";
    fill(element, image, changed && make("span.note", {}, "Changed since the scan"));
  } catch (error) {
    element.classList.toggle("retry", error instanceof OfflineError);
    fill(element, make("p", { title: error.message }, error.message));
  }
  element.classList.remove("loading");
}

events.addEventListener("totals", update);
events.addEventListener("reconnected", update);
events.addEventListener("reconnected", () => {
  for (const element of $$(".frame.retry")) {
    element.classList.remove("retry");
    queued.add(element);
  }
  loadNext();
});
