// A scrolling grid of any length, of which only the cards in sight exist.

import { clamp } from "./dom.js";

// These sizes are in pixels.
const CAPTION_HEIGHT = 48;
const GAP = 12;
const MAX_HEIGHT = 8_000_000; // Browsers limit the height of an element.

export class Layout {
  cards = new Map(); // by position
  length = 0;
  cardWidth = 0; // The cards stretch or shrink from this to fill their line.
  #first = 0; // the position at the top of the window, which stays there if the columns change

  /** `create` returns the card for a position. */
  constructor(box, create) {
    Object.assign(this, { box, content: box.firstElementChild, create });
    box.addEventListener("scroll", () => box.clientWidth && this.draw());
    new ResizeObserver(() => this.measure()).observe(box);
  }

  /** Creates all cards anew, with the line of this position at the top. */
  reset(length, first = 0) {
    this.length = length;
    this.cards.clear();
    this.content.replaceChildren();
    this.#first = first;
    this.cellHeight = 0;
    this.measure();
  }

  /** Fits the columns to the window. A grid over MAX_HEIGHT scrolls faster than its scroll bar. */
  measure() {
    const { box, content, columns, cellHeight } = this;
    if (!box.clientWidth || !this.cardWidth) return;
    const room = box.clientWidth - GAP;
    this.columns = Math.max(1, Math.round(room / (this.cardWidth + GAP)));
    this.cellWidth = room / this.columns;
    const frameHeight = Math.min((this.cellWidth - GAP) * 0.75, innerHeight / 2);
    this.cellHeight = Math.round(frameHeight) + CAPTION_HEIGHT + GAP;
    this.page = this.columns * Math.max(1, Math.floor(box.clientHeight / this.cellHeight));
    const whole = Math.ceil(this.length / this.columns) * this.cellHeight + GAP;
    const height = Math.min(whole, MAX_HEIGHT);
    this.scale = whole > MAX_HEIGHT ? (whole - box.clientHeight) / (height - box.clientHeight) : 1;
    content.style.height = `${this.length ? height : 0}px`;
    content.style.setProperty("--width", `${this.cellWidth - GAP}px`);
    content.style.setProperty("--height", `${this.cellHeight - GAP}px`);
    const isSame = columns === this.columns && cellHeight === this.cellHeight;
    this.#scrollTo(isSame ? box.scrollTop : this.#topOf(this.#first) / this.scale);
  }

  /** Creates and places the cards in sight, with one line to spare, and removes the others. */
  draw() {
    if (!this.cellHeight) return;
    const top = this.box.scrollTop * this.scale;
    const shift = this.box.scrollTop - top;
    const startOf = (line) => clamp(line * this.columns, 0, this.length);
    const first = startOf(Math.floor(top / this.cellHeight) - 1);
    const end = startOf(Math.ceil((top + this.box.clientHeight) / this.cellHeight) + 1);
    this.#first = startOf(Math.round(top / this.cellHeight));
    for (const [at, element] of this.cards) {
      if (at >= first && at < end) continue;
      element.remove();
      this.cards.delete(at);
    }
    for (let at = first; at < end; at++) {
      if (!this.cards.has(at)) this.cards.set(at, this.content.appendChild(this.create(at)));
      const { style } = this.cards.get(at);
      style.left = `${GAP + (at % this.columns) * this.cellWidth}px`;
      style.top = `${Math.round(GAP + this.#topOf(at) + shift)}px`;
    }
  }

  /** The first position of the top line that is mostly in sight. */
  get first() {
    return Math.min(this.#first, this.length - 1);
  }

  /** Returns whether enough of this position's card is in the window to know its image by. */
  isInSight(at) {
    const top = GAP + this.#topOf(at) - this.box.scrollTop * this.scale;
    const bottom = top + this.cellHeight - GAP - CAPTION_HEIGHT;
    const visible = Math.min(bottom, this.box.clientHeight) - Math.max(top, 0);
    return visible >= Math.min(bottom - top, this.box.clientHeight) / 4;
  }

  /** Scrolls as little as brings this position into sight. */
  reveal(at) {
    if (!this.cellHeight) return;
    const above = this.#topOf(at);
    const below = Math.min(above, above + this.cellHeight + GAP - this.box.clientHeight);
    const top = this.box.scrollTop * this.scale;
    if (top > above) this.#scrollTo(Math.floor(above / this.scale));
    else if (top < below) this.#scrollTo(Math.ceil(below / this.scale));
  }

  #topOf(at) {
    return Math.floor(at / this.columns) * this.cellHeight;
  }

  #scrollTo(top) {
    if (top !== this.box.scrollTop) this.box.scrollTop = top;
    this.draw();
  }
}
