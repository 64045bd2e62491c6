// The overview shows the counts by finding and by class. Each count leads to its images.

import { cardButton } from "./cards.js";
import { $, fill, findingName, latestOnly, link, make, number, plural } from "./dom.js";
import { exportStep, findMore, flaggedLeft, reviewFlagged } from "./next-step.js";
import { get, server } from "./server.js";
import { openAmong } from "./viewer.js";

const CLASSES_AT_FIRST = 30;
const MEANINGS = {
  unreadable: "Gives no pixels",
  damaged: "Blurred, dark, noisy or the like",
  low_quality: "A photo that people would call poor",
  off_topic: "Unlike the rest in subject",
  duplicate: "A copy of a better image",
  wrong_label: "Looks like another class",
  odd_size: "Far smaller, or of another shape",
  defect: "Has a small local fault",
  bad_annotation: "Its boxes, mask or caption have a fault",
  leak: "Has a copy or a look-alike in another split or set",
  conflict: "Its copies span classes",
  outlier: "Unlike what the model has learnt",
  like_rejected: "Resembles images that you rejected. It stays unless you reject it",
};
let allClasses = false;

export const showOverview = latestOnly(async () => {
  const { findings, classes, classCount, unmatched } = await get("overview");
  const hasClasses = classes.some(({ name }) => name);
  fill(
    $("#overview"),
    headline(),
    tiles(),
    make(
      "div.columns",
      {},
      findings.length > 0 && findingsPanel(findings),
      hasClasses && classesPanel(classes, classCount),
    ),
    unmatched.length > 0 && unmatchedPanel(unmatched),
    make("div.panel", {}, make("h3", {}, "When you are done"), exportStep()),
  );
});

const count = (value, filter) =>
  value ? make("a", { href: link("images", filter) }, number(value)) : make("span.muted", {}, "0");

function headline() {
  const { all, flagged, missing, changed, substitutes } = server.totals;
  const files = (finding, total) =>
    make("a", { href: link("images", { finding }) }, plural(total, "file"));
  const rescan = "Scan again to update the table.";
  return make(
    "div.headline",
    {},
    make(
      "div",
      {},
      make("h2", {}, flaggedLeft()),
      make(
        "p.muted",
        {},
        `${server.about.table} flags ${number(flagged.total)} of ${plural(all.total, "image")}.`,
      ),
      missing > 0 &&
        make(
          "p.warning",
          {},
          "Missing from the folder: ",
          files("missing", missing),
          `. ${rescan}`,
        ),
      changed > 0 &&
        make("p.warning", {}, "Changed since the scan: ", files("changed", changed), `. ${rescan}`),
      substitutes > 0 &&
        make(
          "p",
          {},
          "In ",
          make(
            "a",
            { href: link("images", { finding: "substitute" }) },
            plural(substitutes, "group"),
          ),
          " of copies another stays, since the scan's choice is rejected, flagged or gone.",
        ),
    ),
    flagged.undecided ? reviewFlagged() : findMore(),
  );
}

function tiles() {
  const { all, flagged, relabelled } = server.totals;
  const tile = (value, text, filter, tone) =>
    make(`a.panel.${tone}`, { href: link("images", filter) }, make("b", {}, number(value)), text);
  return make(
    "div.tiles",
    {},
    tile(
      flagged.undecided,
      "undecided",
      { finding: "flagged", decision: "undecided" },
      "undecided",
    ),
    tile(all.keep, "kept", { decision: "keep" }, "keep"),
    tile(all.reject, "rejected", { decision: "reject" }, "reject"),
    tile(relabelled, "relabelled", { decision: "relabelled" }, "plain"),
    tile(all.total - flagged.total, "not flagged", { finding: "unflagged" }, "plain"),
  );
}

function table(headings, rows) {
  const line = (tag, cells) =>
    make(
      "tr",
      {},
      cells.map((cell, at) => {
        const element = make(tag, {}, cell);
        element.dataset.heading = headings[at]; // A narrow window shows it beside each count.
        return element;
      }),
    );
  return make(
    "table",
    {},
    line("th", headings),
    rows.map((cells) => line("td", cells)),
  );
}

function findingsPanel(findings) {
  const rows = findings.map(({ name: finding, examples, total, ...states }) => [
    [
      make("a", { href: link("images", { finding }) }, findingName(finding)),
      make("small.muted", {}, Object.hasOwn(MEANINGS, finding) && MEANINGS[finding]),
    ],
    make(
      "div.minis",
      {},
      examples.map((row) => cardButton(row, () => openAmong(examples, row))),
    ),
    count(total, { finding }),
    ...["undecided", "keep", "reject"].map((decision) =>
      count(states[decision], { finding, decision }),
    ),
  ]);
  const headings = ["Finding", "", "Images", "Undecided", "Kept", "Rejected"];
  return make("div.panel", { id: "by-finding" }, table(headings, rows));
}

function classesPanel(classes, classCount) {
  const shown = allClasses ? classes : classes.slice(0, CLASSES_AT_FIRST);
  const rows = shown.map(({ name: label, total, flagged, undecided, reject }) => [
    make("a.name", { href: link("images", { label }) }, label || "(no class)"),
    count(total, { label }),
    count(flagged, { label, finding: "flagged" }),
    count(undecided, { label, finding: "flagged", decision: "undecided" }),
    count(reject, { label, decision: "reject" }),
  ]);
  const showAll = () => {
    allClasses = true;
    showOverview();
  };
  return make(
    "div.panel",
    { id: "by-class" },
    table(["Class", "Images", "Flagged", "Undecided", "Rejected"], rows),
    shown.length < classes.length &&
      make("button", { onclick: showAll }, `Show ${number(classes.length)} classes`),
    shown.length < classCount &&
      make(
        "p.muted",
        {},
        `Of ${number(classCount)} classes, these have the most to decide on. `,
        "A search by name finds any folder.",
      ),
  );
}

function unmatchedPanel(rows) {
  const { unmatched } = server.totals;
  const lines = rows.map(({ line, path, decision }) => [
    make("span.name", {}, path),
    decision,
    String(line),
  ]);
  return make(
    "div.panel",
    { id: "unmatched" },
    make("h3", {}, `Rows of ${server.about.decisions} that match no image: ${number(unmatched)}`),
    make(
      "p.muted",
      {},
      "Such rows are about another set, or about files that were deleted or replaced. They stay " +
        "in the file, and have no effect here.",
      rows.length < unmatched && ` These are the first ${number(rows.length)}.`,
    ),
    make("div.scrolls", {}, table(["Path", "Decision", "Line"], lines)),
  );
}
