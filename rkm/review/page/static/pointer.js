// Which card the mouse points at. A mouse that merely lies over the grid points at nothing, and
// neither does a finger, so that only a deliberate move takes the mark from the cursor.

const MIN_MOVE = 8; // in pixels

export class Pointer {
  at = null; // the position of the card, or null
  #mouse = null; // where the mouse is, if it is over the grid
  #restedAt = null; // where it was at the last key, if it has not moved since

  constructor(box, changed) {
    this.changed = changed;
    box.addEventListener("pointermove", ({ pointerType, clientX, clientY }) => {
      if (pointerType === "touch") return;
      this.#mouse = [clientX, clientY];
      const [x, y] = this.#restedAt ?? [Infinity, Infinity];
      if (Math.hypot(clientX - x, clientY - y) >= MIN_MOVE) this.#follow();
    });
    const turnWheel = ({ clientX, clientY }) => {
      this.#mouse = [clientX, clientY];
      this.#restedAt = null;
    };
    box.addEventListener("wheel", turnWheel, { passive: true });
    box.addEventListener("scroll", () => this.#restedAt || this.#follow());
    box.addEventListener("pointerleave", () => {
      this.#mouse = null;
      this.#set(null);
    });
    // A mouse that the grid appears under has not moved there.
    addEventListener("pointermove", ({ target, clientX, clientY }) => {
      if (!box.contains(target)) this.#restedAt = [clientX, clientY];
    });
  }

  /** Points at the card that is under the mouse now. */
  #follow() {
    this.#restedAt = null;
    const card = this.#mouse && document.elementFromPoint(...this.#mouse)?.closest("[role=option]");
    this.#set(card ? card.position : null);
  }

  /** Points at nothing until the mouse moves again. */
  rest() {
    this.#restedAt = this.#mouse ?? this.#restedAt;
    this.#set(null);
  }

  #set(at) {
    if (at === this.at) return;
    this.at = at;
    this.changed();
  }
}
