// Keys and buttons act in the order in which they were pressed. Most act at once. One that needs
// the server to know where the cursor goes, such as an undo, holds back those that follow it.

const waiting = [];
let holds = 0;

export const isHeld = () => holds > 0;

/** Runs a command now, or after those that are held back. */
export function inTurn(command) {
  if (isHeld()) waiting.push(command);
  else command();
}

/**
 * Holds back further commands until this promise is settled. If it fails or resolves to false they
 * are dropped, since they were meant for a place that the cursor has not reached.
 */
export async function hold(promise) {
  holds += 1;
  let succeeded = false;
  try {
    succeeded = (await promise) !== false;
  } finally {
    holds -= 1;
    if (!succeeded) waiting.length = 0;
    while (waiting.length && !isHeld()) waiting.shift()();
  }
}
