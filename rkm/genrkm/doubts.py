"""The warnings of `fit` that concern the model itself, which its report repeats."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from rkm.genrkm.generation import ENOUGH_DETAIL

# A user's scheme is called between `fit` and the places that warn, so no argument can carry this.
_collected: ContextVar[list[str] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting() -> Iterator[list[str]]:
    """Yield a list that gains the lasting form of each warning that `warn` gives in the block."""
    collected: list[str] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def warn(message: str, lasting: str | None = None) -> None:
    """Give a warning. `lasting` is its form for a model's file, which must name no image."""
    warnings.warn(message, stacklevel=3)
    collected = _collected.get()
    if collected is not None:
        collected.append(lasting or message)


def of_blurs(detail_kept: float, n_components: int, adds_detail: bool) -> list[str]:
    """Return the warning that the generator draws only blurs, if it does."""
    if adds_detail or not detail_kept < ENOUGH_DETAIL:
        return []
    return [
        f"The generator cannot represent these images: {n_components} components redraw "
        f"{detail_kept:.0%} of their detail, so samples and denoised images will be blurs. "
        "--detail makes samples sharper; more --n-components or a smaller --size keep more. "
        "`rkm repair` restores images, and `rkm scan` finds bad ones, without a generator."
    ]
