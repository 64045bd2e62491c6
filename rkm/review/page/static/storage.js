// What a tab remembers over a reload. It lasts as long as the server's session, since the rows and
// the numbers of changes mean nothing in another.

import { server } from "./server.js";

const keyOf = (name) => `${location.pathname}${server.about.session}/${name}`;
const remembered = new Map(); // This still serves the open page if the browser stores nothing.

export function recall(name) {
  try {
    if (!remembered.has(name))
      remembered.set(name, JSON.parse(sessionStorage.getItem(keyOf(name))));
  } catch {
    // The storage is turned off.
  }
  return remembered.get(name);
}

export function remember(name, value) {
  remembered.set(name, value);
  try {
    sessionStorage.setItem(keyOf(name), JSON.stringify(value));
  } catch {
    // The storage is full or turned off.
  }
}
