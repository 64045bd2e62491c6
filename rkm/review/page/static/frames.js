// A frame holds an image's pixels, with its boxes and masks over them, or says why it cannot.

import { $$, fill, make } from "./dom.js";
import { events, OfflineError, request, server } from "./server.js";
import { recall, remember } from "./storage.js";

const PARALLEL_THUMBNAILS = 4; // A browser has six connections, so a decision never waits for one.
const PIXELLATED_BELOW = 128; // An image of fewer pixels a side is enlarged without smoothing.
const queued = new Set(); // the frames whose thumbnails wait to be loaded
let loadingCount = 0;

const sized = (isLarge) => (isLarge ? { large: 1 } : {});

/** Returns a frame that loads a row's "thumbnail", "original" or "heat-map". */
export function frame(kind, row, isLarge = false) {
  const element = Object.assign(make("div.frame.loading"), { kind, row, isLarge });
  enqueue(element);
  return element;
}

/** Loads the frame again if its file is no longer what it shows. `content` is from its card. */
export function renew(element, content = element.wanted) {
  element.wanted = content;
  if (!content || element.shown === undefined || element.shown === content) return;
  if (element.renewedFor === content) return;
  element.renewedFor = content;
  enqueue(element);
}

function enqueue(element) {
  if (element.kind !== "thumbnail") return load(element);
  queued.add(element);
  setTimeout(loadNext); // By then the frame is in the page.
}

function loadNext() {
  for (const element of queued) {
    if (loadingCount >= PARALLEL_THUMBNAILS) return;
    queued.delete(element);
    element.isDropped = !element.isConnected; // The user has scrolled past it.
    if (element.isDropped) continue;
    loadingCount += 1;
    load(element).finally(() => {
      loadingCount -= 1;
      loadNext();
    });
  }
}

async function load(element) {
  const { kind, row, isLarge, renewedFor } = element;
  const options = { cache: renewedFor ? "reload" : "default" };
  try {
    const response = await request(`${kind}/${row}`, sized(isLarge), options);
    element.shown = response.headers.get("X-Content");
    const image = await imageOf(response);
    const side = Math.max(image.naturalWidth, image.naturalHeight);
    image.classList.toggle("coarse", side < PIXELLATED_BELOW);
    const isDrawnOn = server.about.hasDrawings && kind !== "heat-map";
    fill(element, image, isDrawnOn && (await drawingOf(element)));
  } catch (error) {
    element.shown = element.wanted ?? null;
    element.classList.toggle("retry", error instanceof OfflineError);
    fill(element, make("p", { title: error.message }, error.message));
  }
  element.classList.remove("loading");
  renew(element);
}

/** Resolves to the image's boxes and masks as a layer of its own, or to nothing. */
async function drawingOf({ kind, row, isLarge }) {
  try {
    const response = await request(`drawing/${row}`, sized(isLarge || kind === "original"));
    if (response.status === 204) return null;
    return Object.assign(await imageOf(response), { className: "drawing" });
  } catch (error) {
    return make("span.note.drawing", { title: error.message }, error.message);
  }
}

async function imageOf(response) {
  const src = URL.createObjectURL(await response.blob());
  const image = make("img", { alt: "", decoding: "async", draggable: false, src });
  await new Promise((resolve, reject) => {
    image.onload = resolve;
    image.onerror = () => reject(new Error("This file is damaged, and cannot be shown."));
  }).finally(() => URL.revokeObjectURL(src));
  return image;
}

export function toggleDrawings() {
  remember("hidesDrawings", !recall("hidesDrawings"));
  showDrawings();
}

export function showDrawings() {
  const isHidden = Boolean(recall("hidesDrawings"));
  document.body.classList.toggle("no-drawings", isHidden);
  for (const button of $$(".show-drawings")) {
    button.hidden = !server.about.hasDrawings;
    button.ariaPressed = String(!isHidden);
    button.onclick = toggleDrawings;
  }
}

events.addEventListener("recovered", () => {
  for (const element of $$(".frame.retry")) {
    element.classList.remove("retry");
    enqueue(element);
  }
});
