// What a tab remembers over a reload. It lasts as long as the server's session, since the rows and
// the numbers of changes mean nothing in another.

import { server } from "./server.js";

const keyOf = (name) => `${location.pathname}${server.about.session}/${name}`;
const remembered = new Map(); // This still serves the open page if the browser stores nothing.

export function recall(name) {
  try {
    return remembered.get(name) ?? JSON.parse(sessionStorage.getItem(keyOf(name)));
  } catch {
    return null;
  }
}

export function remember(name, value) {
  remembered.set(name, value);
  try {
    sessionStorage.setItem(keyOf(name), JSON.stringify(value));
  } catch {
    // The storage is full or turned off.
  }
}
