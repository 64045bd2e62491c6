// A score's histogram, with a threshold to drag and the images nearest to it on each side.

import { cardButton } from "./cards.js";
import { decide } from "./decisions.js";
import { $, $$, clamp, fill, findingName, latestOnly, link, make, number, plural } from "./dom.js";
import { currentFilter } from "./filters.js";
import { toast } from "./notices.js";
import { get, getRows, server } from "./server.js";
import { hold } from "./turns.js";
import { openAmong } from "./viewer.js";

const TICKS = 5;
const DECIMAL = /^[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?$/i; // with a point or a comma
const [menu, slider, field] = [$("#score"), $("#slider"), $("#threshold")];
const chart = $("#histogram");
let score;
let histogram;
let threshold; // This is NaN while the field holds no number.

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
  const given = parsed(filter.threshold ?? "");
  setThreshold(Number.isFinite(given) ? given : Number(histogram.threshold.toFixed(6)));
  await showSides();
}

const parsed = (text) => (DECIMAL.test(text.trim()) ? Number(text.replace(",", ".")) : NaN);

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

/** The field, the line and the buttons follow this one value, so that they cannot disagree. */
function setThreshold(value, isTyped = false) {
  threshold = value;
  const isNumber = Number.isFinite(value);
  if (!isTyped) field.value = value;
  field.ariaInvalid = String(!isNumber);
  $("#threshold-note").textContent = isNumber
    ? "Drag the line. It changes no flag until you decide."
    : "Type a number, such as 0.9.";
  disableSides();
  if (!isNumber) return;
  slider.value = value;
  const share = (value - histogram.low) / (histogram.high - histogram.low);
  $("#marker").style.left = `${100 * clamp(share, 0, 1)}%`;
  showSides();
}

/** The buttons count the images of the earlier threshold until the server has answered. */
function disableSides() {
  $("#sides").ariaBusy = "true";
  for (const button of $$("#sides .line button")) button.disabled = true;
}

export const showSides = latestOnly(async () => {
  if (!score || !Number.isFinite(threshold)) return;
  const [name, at] = [score, threshold];
  const answer = await get(`threshold/${name}`, { at });
  const isCurrent = name === menu.value && at === threshold;
  for (const side of ["below", "above"]) {
    drawSide(side, answer[side], { score: name, [side]: at }, isCurrent);
  }
  $("#sides").ariaBusy = String(!isCurrent);
});

function drawSide(side, { total, undecided, rows }, filter, isCurrent) {
  const isAbove = side === "above";
  const part = (selector) => $(`#${side} ${selector}`);
  const where = isAbove ? "above" : "at or below";
  part("h3").textContent = `${plural(total, "image")} ${where} ${filter[side]}`;
  Object.assign(part("a"), { hidden: !total, href: link("images", filter) });
  Object.assign(part("button"), {
    textContent: isAbove
      ? `Reject ${number(undecided)} undecided`
      : `Keep ${number(undecided)} flagged`,
    disabled: !undecided || !isCurrent,
    onclick: () => hold(decideSide(isAbove, filter, undecided)),
  });
  part("p").textContent = total
    ? "The nearest to the threshold come first."
    : `Drag the line to the ${isAbove ? "left" : "right"} to see some.`;
  // Cards that stay keep their images, so that a drag does not flicker.
  const cards = part(".cards");
  const old = new Map([...cards.children].map((x) => [`${x.dataset.score}${x.dataset.row}`, x]));
  const open = (row) =>
    openAmong(
      [...cards.children].map((each) => Number(each.dataset.row)),
      row,
    );
  const cardOf = (row) =>
    old.get(`${filter.score}${row}`) ?? cardButton(row, () => open(row), filter.score);
  fill(cards, rows.map(cardOf));
}

/** Decides the images that a side's button has counted. */
async function decideSide(isAbove, filter, counted) {
  const rows = await getRows({ ...filter, decision: "undecided", ...(!isAbove && { alone: 1 }) });
  if (rows.length !== counted) return toast("Their number has just changed, so nothing was done.");
  // Keeping the duplicates below the threshold says that they are no copies, so the images that
  // they were taken for copies of stay too.
  const keeping = filter.score === "duplicate" ? "keep_too" : "keep";
  return decide(isAbove ? "reject" : keeping, rows);
}

/** Puts the threshold into the address, so that a reload or another view does not lose it. */
function rememberThreshold() {
  if (!Number.isFinite(threshold) || !location.hash.startsWith("#scores")) return;
  history.replaceState(history.state, "", link("scores", { score, threshold }));
  dispatchEvent(new Event("addressreplaced"));
}

function dragTo({ clientX }) {
  const { left, width } = chart.getBoundingClientRect();
  const { low, high } = histogram;
  slider.value = low + (high - low) * clamp((clientX - left) / width, 0, 1); // This rounds it.
  setThreshold(slider.valueAsNumber);
}

// A mouse sets the threshold anywhere. A finger must take the handle, or a swipe would not scroll.
chart.onpointerdown = (event) => {
  if (event.button || (event.pointerType === "touch" && event.target.id !== "handle")) return;
  event.preventDefault();
  chart.setPointerCapture(event.pointerId);
  slider.focus({ preventScroll: true });
  if (event.target.id !== "handle") dragTo(event);
};
chart.onpointermove = (event) => chart.hasPointerCapture(event.pointerId) && dragTo(event);
chart.onlostpointercapture = slider.onchange = field.onchange = rememberThreshold;
menu.onchange = () => {
  disableSides();
  location.hash = link("scores", { score: menu.value });
};
slider.oninput = () => setThreshold(slider.valueAsNumber);
field.oninput = () => setThreshold(parsed(field.value), true);
