// What is left to decide, and what to do next. The overview shows it, and so does a list's end.

import { link, make, plural } from "./dom.js";
import { server } from "./server.js";

export function flaggedLeft() {
  const { total, undecided } = server.totals.flagged;
  if (undecided) return `${plural(undecided, "flagged image")} to decide on`;
  return total ? "Every flagged image is decided" : "Nothing is flagged";
}

export function reviewFlagged() {
  const href = link("images", { finding: "flagged", decision: "undecided" });
  return make("a.button.primary", { href }, "Review them");
}

export const findMore = () =>
  make("a.button.primary", { href: "#queue" }, "Look for what the scan missed");

export function exportStep() {
  const { clean, flagged } = server.totals;
  const rest = flagged.undecided ? ", and leaves out the flagged ones that are undecided" : "";
  const saved = `Each decision is saved to ${server.about.decisions}.`;
  return [
    make("p", {}, `${saved} This command writes ${plural(clean, "image")}${rest}:`),
    make("code.command", {}, server.about.export),
  ];
}

/** Returns the contents of the panel that follows a list's last image. */
export function endOfList() {
  const { undecided } = server.totals.flagged;
  if (undecided) {
    const heading = make("h3", {}, `That was the last of this list. ${flaggedLeft()}.`);
    return [make("div.line", {}, heading, reviewFlagged())];
  }
  const more = !location.hash.startsWith("#queue") && findMore();
  return [make("div.line", {}, make("h3", {}, flaggedLeft()), more), ...exportStep()];
}
