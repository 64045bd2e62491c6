// A score's histogram, with a threshold to drag and the images nearest to it on each side.

import { cardButton } from "./cards.js";
import { decide } from "./decisions.js";
import { $, clamp, fill, findingName, latestOnly, link, make, number, plural } from "./dom.js";
import { currentFilter } from "./filters.js";
import { get, getRows, server } from "./server.js";
import { openViewer } from "./viewer.js";

const TICKS = 5;
const [menu, slider, field] = [$("#score"), $("#slider"), $("#threshold")];
let score;
let histogram;
let threshold;

export async function showScores() {
  const { scores } = server.about;
  $("#no-scores").hidden = scores.length > 0;
  $("#chart").hidden = $("#sides").hidden = !scores.length;
  if (!scores.length) return;
  const filter = currentFilter();
  const wanted = scores.includes(filter.score) ? filter.score : scores[0];
  fill(
    menu,
    scores.map((value) => make("option", { value }, `${findingName(value)} score`)),
  );
  menu.value = wanted;
  const answer = await get(`histogram/${wanted}`);
  if (menu.value !== wanted) return;
  [score, histogram] = [wanted, answer];
  drawBars();
  setThreshold(
    Number.isFinite(Number(filter.threshold)) ? Number(filter.threshold) : histogram.threshold,
  );
}

/** Heights are logarithms, or the few bad images would not show beside the many clean ones. */
function drawBars() {
  const { low, high, flagged, unflagged, beyond } = histogram;
  const totals = flagged.map((count, bin) => count + unflagged[bin]);
  const tallest = Math.log1p(Math.max(...totals));
  const bar = (total, bin) => {
    const element = make("div", {}, make("i"));
    element.style.height = `${(100 * Math.log1p(total)) / tallest}%`;
    element.firstChild.style.height = `${(100 * flagged[bin]) / (total || 1)}%`;
    return element;
  };
  fill($("#bars"), totals.map(bar));
  const tick = (_, at) => {
    const value = (low + ((high - low) * at) / (TICKS - 1)).toFixed(2);
    return make("span", {}, at === TICKS - 1 && beyond ? `${value} and more` : value);
  };
  fill($("#axis"), Array.from({ length: TICKS }, tick));
  const step = 10 ** Math.floor(Math.log10((high - low) / 100));
  Object.assign(slider, { min: (Math.floor(low / step) * step).toFixed(6), max: high, step });
}

function setThreshold(value) {
  threshold = Number(value.toFixed(6));
  slider.value = threshold;
  if (document.activeElement !== field) field.value = threshold;
  const share = (threshold - histogram.low) / (histogram.high - histogram.low);
  $("#marker").style.left = `${100 * clamp(share, 0, 1)}%`;
  showSides();
}

export const showSides = latestOnly(async () => {
  if (!score) return;
  const [name, at] = [score, threshold];
  const answer = await get(`threshold/${name}`, { at });
  for (const side of ["below", "above"]) drawSide(side, answer[side], { score: name, [side]: at });
});

function drawSide(side, { total, undecided, rows }, filter) {
  const isAbove = side === "above";
  const action = isAbove ? "reject" : "keep";
  const inBulk = async () => {
    const wanted = { ...filter, decision: "undecided", ...(isAbove ? {} : { alone: 1 }) };
    // Keeping the duplicates below the threshold says that they are no copies, so the images
    // that they were taken for copies of stay too.
    const areNoCopies = !isAbove && filter.score === "duplicate";
    decide(areNoCopies ? "keep_too" : action, await getRows(wanted));
  };
  const [text, title] = isAbove
    ? [`Reject ${number(undecided)} undecided`, "The undecided images above the threshold"]
    : [
        `Keep ${number(undecided)} flagged`,
        "The undecided images below the threshold that only this score flags",
      ];
  const panel = $(`#${side}`);
  // Cards that stay keep their images, so that a drag does not flicker.
  const old = new Map(
    [...panel.querySelectorAll(".card")].map((x) => [`${x.dataset.score}${x.dataset.row}`, x]),
  );
  const cardOf = (row) =>
    old.get(`${filter.score}${row}`) ?? cardButton(row, () => view(side, row), filter.score);
  fill(
    panel,
    make(
      "div.line",
      {},
      make(
        "h3",
        {},
        `${plural(total, "image")} ${isAbove ? "above" : "at or below"} ${filter[side]}`,
      ),
      total > 0 && make("a", { href: link("images", filter) }, "Show all"),
      make(`button.${action}`, { title, disabled: !undecided, onclick: inBulk }, text),
    ),
    make(
      "p.muted",
      {},
      total
        ? "The nearest to the threshold come first."
        : `Drag the line to the ${isAbove ? "left" : "right"} to see some.`,
    ),
    make("div.cards", {}, rows.map(cardOf)),
  );
}

function view(side, row) {
  const rows = [...$(`#${side}`).querySelectorAll(".card")].map((each) => Number(each.dataset.row));
  openViewer(rows, rows.indexOf(row));
}

/** Puts the threshold into the address, so that a reload or another view does not lose it. */
function remember() {
  history.replaceState(null, "", link("scores", { score, threshold }));
  $("nav [data-view=scores]").href = location.hash;
}

menu.onchange = () => (location.hash = link("scores", { score: menu.value }));
slider.oninput = () => setThreshold(slider.valueAsNumber);
field.oninput = () => Number.isFinite(field.valueAsNumber) && setThreshold(field.valueAsNumber);
slider.onchange = field.onchange = remember;
