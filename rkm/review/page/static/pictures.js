// Pictures in frames, which say why when there is none. Thumbnails wait their turn.

import { fill, make } from "./dom.js";
import { events, Lost, request } from "./server.js";

const AT_ONCE = 4; // of a browser's six connections, so that a decision never waits
const PIXELLATED = 128; // an image under this size is enlarged without smoothing
const waiting = new Set();
let busy = 0;

/** `kind` is "thumbnail", "original" or "heat-map". */
export function frame(kind, row) {
  const element = make("div.frame.loading");
  element.dataset.source = `${kind}/${row}`;
  if (kind !== "thumbnail") {
    load(element);
  } else {
    waiting.add(element);
    setTimeout(loadNext); // by when it is in the page
  }
  return element;
}

function loadNext() {
  for (const element of waiting) {
    if (busy >= AT_ONCE) return;
    waiting.delete(element);
    if (!element.isConnected) continue; // scrolled past
    busy += 1;
    load(element).finally(() => {
      busy -= 1;
      loadNext();
    });
  }
}

async function load(element) {
  try {
    const response = await request(element.dataset.source);
    const image = make("img", { alt: "", decoding: "async", src: URL.createObjectURL(await response.blob()) });
    await new Promise((resolve, reject) => {
      image.onload = resolve;
      image.onerror = () => reject(new Error("This file is damaged, and cannot be shown."));
    }).finally(() => URL.revokeObjectURL(image.src));
    image.classList.toggle(
      "coarse",
      Math.max(image.naturalWidth, image.naturalHeight) < PIXELLATED,
    );
    const changed = response.headers.get("X-Changed") === "1";
    fill(element, image, changed && make("span.note", {}, "Changed since the scan"));
  } catch (error) {
    element.classList.toggle("retry", error instanceof Lost);
    fill(element, make("p", { title: error.message }, error.message));
  }
  element.classList.remove("loading");
}

events.addEventListener("back", () => {
  for (const element of document.querySelectorAll(".frame.retry")) {
    element.classList.remove("retry");
    waiting.add(element);
  }
  loadNext();
});
