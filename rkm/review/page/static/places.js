// The cursor, the selection and the scroll position of the lists that were seen last.
// They are stored as rows, since a list can have lost some by the time that it is shown again.

import { recall, remember } from "./storage.js";

const MAX_PLACES = 8;
const FALLBACKS = 100; // If a row has left its list, the first that remains of this many stands in.

export function savePlace(address, marks, first) {
  const { rows, cursor, selected } = marks;
  const from = (at) => [...rows.slice(at, at + FALLBACKS)];
  const place = {
    address,
    cursor: from(cursor),
    last: rows.at(-1),
    first: from(first),
    selected: packed([...selected].map((at) => rows[at])),
  };
  remember("places", [place, ...others(address)].slice(0, MAX_PLACES));
}

export const forgetPlace = (address) => remember("places", others(address));

/** Returns the positions of the `cursor`, the `first` card and the `selected` ones in `rows`. */
export function findPlace(address, rows) {
  const place = recall("places")?.find((each) => each.address === address);
  if (!place) return { cursor: 0, first: 0, selected: [] };
  const firstOf = (wanted) => rows.indexOf(wanted.find((row) => rows.includes(row)));
  const wasAtEnd = !place.cursor.length && rows.includes(place.last);
  const cursor = wasAtEnd ? rows.indexOf(place.last) + 1 : Math.max(0, firstOf(place.cursor));
  const first = firstOf(place.first);
  const bits = atob(place.selected);
  const selected = [];
  if (bits) {
    rows.forEach((row, at) => (bits.charCodeAt(row >> 3) >> (row & 7)) & 1 && selected.push(at));
  }
  return { cursor, first: first < 0 ? cursor : first, selected };
}

const others = (address) => (recall("places") ?? []).filter((each) => each.address !== address);

/** Returns a bit for each row as text, since the storage would not hold two million numbers. */
function packed(rows) {
  const bytes = new Uint8Array(rows.reduce((most, row) => Math.max(most, (row >> 3) + 1), 0));
  for (const row of rows) bytes[row >> 3] |= 1 << (row & 7);
  return btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
}
