// A scrolling grid of any length, of which only the cards in sight exist.

import { $, clamp } from "./dom.js";

const [WIDTH, CAPTION, GAP] = [176, 48, 12]; // pixels
const TALLEST = 8_000_000; // browsers cap an element's height; a longer grid scrolls to scale
const view = $("#grid");
const sheet = $("#sheet");

export class Sheet {
  cards = new Map(); // by place
  length = 0;

  constructor(create) {
    this.create = create;
    view.addEventListener("scroll", () => this.draw(), { passive: true });
    new ResizeObserver(() => this.measure()).observe(view);
  }

  reset(length) {
    this.length = length;
    this.cards.clear();
    sheet.replaceChildren();
    view.scrollTop = 0;
    this.measure();
  }

  measure() {
    if (!view.clientWidth) return;
    const room = view.clientWidth - GAP;
    this.columns = Math.max(1, Math.floor(room / (WIDTH + GAP)));
    this.across = room / this.columns;
    this.down = Math.round((this.across - GAP) * 0.75) + CAPTION + GAP;
    this.page = this.columns * Math.max(1, Math.floor(view.clientHeight / this.down));
    const whole = Math.ceil(this.length / this.columns) * this.down + GAP;
    const height = Math.min(whole, TALLEST);
    this.scale = whole > TALLEST ? (whole - view.clientHeight) / (height - view.clientHeight) : 1;
    sheet.style.height = `${this.length ? height : 0}px`;
    sheet.style.setProperty("--width", `${this.across - GAP}px`);
    sheet.style.setProperty("--height", `${this.down - GAP}px`);
    this.draw();
  }

  draw() {
    if (!this.columns) return;
    const top = view.scrollTop * this.scale;
    const shift = view.scrollTop - top;
    const place = (line) => clamp(line * this.columns, 0, this.length);
    const first = place(Math.floor(top / this.down) - 1);
    const end = place(Math.ceil((top + view.clientHeight) / this.down) + 1);
    for (const [at, element] of this.cards) {
      if (at >= first && at < end) continue;
      element.remove();
      this.cards.delete(at);
    }
    for (let at = first; at < end; at++) {
      if (!this.cards.has(at)) this.cards.set(at, sheet.appendChild(this.create(at)));
      const { style } = this.cards.get(at);
      style.left = `${GAP + (at % this.columns) * this.across}px`;
      style.top = `${Math.round(GAP + Math.floor(at / this.columns) * this.down + shift)}px`;
    }
  }

  reveal(at) {
    const above = Math.floor(at / this.columns) * this.down;
    const below = above + this.down + GAP - view.clientHeight;
    const top = view.scrollTop * this.scale;
    if (top > above) view.scrollTop = Math.floor(above / this.scale);
    else if (top < below) view.scrollTop = Math.ceil(below / this.scale);
    this.draw();
  }
}
