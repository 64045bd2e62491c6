"""The queue: the images that the page has shown, and which to add to them.

The page keeps the list, and only ever appends to it, so that nothing on screen moves.
"""

from collections.abc import Sequence

import numpy as np

from rkm.io.decisions.table import REJECT
from rkm.review.page.queries import Json
from rkm.review.page.suggestions import Decided, Suggestions
from rkm.review.selection import STATES, UNDECIDED

# This many undecided images wait ahead of the cursor. A decision takes effect that many images
# later, which is about as soon as in the learner's benchmark. Fewer would leave the screen empty.
WAITING = 6
RECENT = 20  # The page counts the rejections among this many of the last decisions.


def extend_queue(
    suggestions: Suggestions, decided: Decided, shown: Sequence[int], cursor: int
) -> Json:
    """Return the `rows` that fill up the queue, with their `hints`, and how the review is going.

    `undecided` has the shown rows that still wait, and `recent` whether each of the last decided
    ones was rejected. `loading` and `note` say why the rows are none, or in the table's order.
    """
    rows = np.array(shown, int)
    states = decided.states[rows]
    is_undecided = states == UNDECIDED
    answer: Json = {
        "rows": [],
        "hints": {},
        "undecided": rows[is_undecided].tolist(),
        "recent": (states[~is_undecided][-RECENT:] == STATES[REJECT]).tolist(),
    }
    wanted = WAITING - int(is_undecided[cursor:].sum())
    if wanted <= 0:
        return answer
    ranked = suggestions.queue(decided)
    if ranked.loading:
        return answer | {"loading": True}
    leading = ranked.rows[: len(rows) + wanted]
    added = leading[~np.isin(leading, rows)][:wanted].tolist()
    hints = {row: hint._asdict() for row, hint in suggestions.hints(added).items()}
    return answer | {"rows": added, "hints": hints, "note": ranked.note}
