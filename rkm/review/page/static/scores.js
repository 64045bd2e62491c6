// A score's histogram, with a cut to drag and the images nearest to it on each side.

import { cardButton } from "./cards.js";
import { decide } from "./deciding.js";
import { $, clamp, fill, findingName, latestOnly, link, make, number, plural } from "./dom.js";
import { currentFilter } from "./filters.js";
import { get, getRows, known } from "./server.js";
import { openViewer } from "./viewer.js";

const TICKS = 5;
const [menu, slider, field] = [$("#score"), $("#slider"), $("#cut")];
let score;
let histogram;
let cut;

export async function showScores() {
  const { scores } = known.about;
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
  setCut(Number.isFinite(Number(filter.cut)) ? Number(filter.cut) : histogram.cut);
}

/** Heights are logarithms, or the few bad images would not show beside the many sound ones. */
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

function setCut(value) {
  cut = Number(value.toFixed(6));
  slider.value = cut;
  if (document.activeElement !== field) field.value = cut;
  const share = (cut - histogram.low) / (histogram.high - histogram.low);
  $("#marker").style.left = `${100 * clamp(share, 0, 1)}%`;
  showSides();
}

export const showSides = latestOnly(async () => {
  if (!score) return;
  const [name, at] = [score, cut];
  const answer = await get(`cut/${name}`, { at });
  for (const side of ["below", "above"]) drawSide(side, answer[side], { score: name, [side]: at });
});

function drawSide(side, { total, open, rows }, filter) {
  const isAbove = side === "above";
  const action = isAbove ? "reject" : "keep";
  const inBulk = async () => {
    const wanted = { ...filter, decision: "undecided", ...(isAbove ? {} : { alone: 1 }) };
    // A higher cut for duplicates says that those below it are no copies, so their originals stay.
    const areNoCopies = !isAbove && filter.score === "duplicate";
    decide(areNoCopies ? "keep_too" : action, await getRows(wanted));
  };
  const [text, title] = isAbove
    ? [`Reject ${number(open)} undecided`, "The undecided images above the cut"]
    : [
        `Keep ${number(open)} flagged`,
        "The undecided images below the cut that only this score flags",
      ];
  const panel = $(`#${side}`);
  // Cards that stay keep their pictures, so that a drag does not flicker.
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
      make(`button.${action}`, { title, disabled: !open, onclick: inBulk }, text),
    ),
    make(
      "p.muted",
      {},
      total
        ? "The nearest to the cut come first."
        : `Drag the line to the ${isAbove ? "left" : "right"} to see some.`,
    ),
    make("div.cards", {}, rows.map(cardOf)),
  );
}

function view(side, row) {
  const rows = [...$(`#${side}`).querySelectorAll(".card")].map((each) => Number(each.dataset.row));
  openViewer(rows, rows.indexOf(row));
}

function remember() {
  history.replaceState(null, "", link("scores", { score, cut }));
  $("nav [data-view=scores]").href = location.hash;
}

menu.onchange = () => (location.hash = link("scores", { score: menu.value }));
slider.oninput = () => setCut(slider.valueAsNumber);
field.oninput = () => Number.isFinite(field.valueAsNumber) && setCut(field.valueAsNumber);
slider.onchange = field.onchange = remember;
