// A list of rows with a cursor and a selection. The cursor can stand after the last row, on none.

import { clamp } from "./dom.js";

// A key this soon after the page has moved the cursor by itself was meant for the old place.
const REACTION_MS = 300;

/** Fires "change" whenever the cursor, the selection or the rows change, and "added". */
export class Marks extends EventTarget {
  rows;
  cursor;
  selected; // a set of positions in `rows`
  #anchor = 0; // the position at which a selected range starts
  #movedAt = -Infinity;

  constructor(rows = [], cursor = 0) {
    super();
    this.set(rows, cursor);
  }

  /** The row under the cursor, which is undefined at the list's end. */
  get row() {
    return this.rows[this.cursor];
  }

  get isAtEnd() {
    return this.cursor >= this.rows.length;
  }

  get hasJustMoved() {
    return performance.now() - this.#movedAt < REACTION_MS;
  }

  movedUnasked() {
    this.#movedAt = performance.now();
  }

  set(rows, cursor = 0, selected = []) {
    Object.assign(this, { rows, cursor, selected: new Set(selected) });
    this.#anchor = cursor;
    this.#changed();
  }

  /** Takes rows that start with the present ones. A cursor at the end is then on a new one. */
  extendTo(rows) {
    if (this.isAtEnd) this.movedUnasked();
    this.rows = rows;
    this.dispatchEvent(new Event("added"));
    this.#changed();
  }

  /** Moves to the nearest row. With `extending`, the rows on the way are selected. */
  moveTo(at, extending = false) {
    this.#movedAt = -Infinity;
    const last = Math.max(0, this.rows.length - 1);
    const visitRange = (end, visit) => {
      const to = Math.min(Math.max(this.#anchor, end), last);
      for (let each = Math.min(this.#anchor, end); each <= to; each++) visit(each);
    };
    if (extending) visitRange(this.cursor, (each) => this.selected.delete(each));
    this.cursor = clamp(at, 0, last);
    if (extending) visitRange(this.cursor, (each) => this.selected.add(each));
    else this.#anchor = this.cursor;
    this.#changed();
  }

  /** Moves past this position, which leaves the selection. After the last row that is the end. */
  moveAfter(at) {
    this.selected.delete(at);
    this.cursor = this.#anchor = Math.min(at + 1, this.rows.length);
    this.#changed();
  }

  toggle() {
    if (!this.isAtEnd && !this.selected.delete(this.cursor)) this.selected.add(this.cursor);
    this.#changed();
  }

  select(positions) {
    this.#movedAt = -Infinity;
    this.selected = new Set(positions);
    this.#changed();
  }

  /** Returns the positions of these rows, in the order of the list. */
  positionsOf(rows) {
    const wanted = new Set(rows);
    const positions = [];
    if (wanted.size) this.rows.forEach((row, at) => wanted.has(row) && positions.push(at));
    return positions;
  }

  #changed() {
    this.dispatchEvent(new Event("change"));
  }
}

/** The grid's marks, which the viewer and the queue also move and extend. */
export const gridMarks = new Marks();
