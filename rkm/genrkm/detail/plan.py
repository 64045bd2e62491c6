"""Sizing the detail network and its training for the time that it is given."""

import math
from collections.abc import Callable
from typing import NamedTuple

# The widths to choose from, each with its batch. A wider network needs a steadier gradient, and is
# chosen only on a device that a small batch would leave idle.
BATCH_SIZES = {16: 16, 24: 32, 32: 32, 48: 32, 64: 64, 96: 128, 128: 128, 192: 256}
DEEP_WIDTH = 64  # From this width, each level of the network has two blocks.
# A network is worth its cost once it can be shown this many images, times the square of its width.
# So the network and its training grow alike, each as the root of the time (Hoffmann et al. 2022).
IMAGES_PER_SQUARED_WIDTH = 250

# The default is an amount of work and not a time, so that a seed gives one model on any machine.
# It is that of 10,000 steps of 32 images, with 32×32 pixels, at a width of 32.
DEFAULT_WORK = 10_000 * 32 * (32 * 32) * 32**2
MAX_DEFAULT_STEPS = 10_000  # A step on tiny images takes longer than its arithmetic does.
MAX_SHOWINGS = 200  # By default no image is shown more often, since it would be learnt by heart.
MIN_STEPS = 10
MAX_WIDTH, MAX_MINUTES = 512, 60 * 24 * 30


class Plan(NamedTuple):
    """The size of a detail network and of its training."""

    width: int  # the channels of the first level
    batch_size: int
    steps: int

    def as_parameters(self) -> dict[str, int]:
        """Return the estimator's parameters that ask for this very plan."""
        return {f"detail_{name}": value for name, value in self._asdict().items()}


class Budget(NamedTuple):
    """What the user asks of the detail network. None leaves a value to the plan."""

    minutes: float | None = None
    width: int | None = None
    batch_size: int | None = None
    steps: int | None = None


def default_plan(budget: Budget, pixels: int, count: int) -> Plan:
    """Return the plan for `count` images of this many pixels, if no time is given."""

    def steps(width: int, batch_size: int) -> float:
        shown = min(DEFAULT_WORK / (pixels * width**2 * depth_of(width)), MAX_SHOWINGS * count)
        return min(shown / batch_size, MAX_DEFAULT_STEPS)

    plan = widest_affordable(budget, steps)
    return plan._replace(steps=budget.steps or plan.steps)


def widest_affordable(budget: Budget, steps_for: Callable[[int, int], float]) -> Plan:
    """Return the widest network that can be trained well enough, or else the narrowest.

    `steps_for` tells how many steps there is time for, with a width and a batch size.
    """
    chosen = None
    for width in [budget.width] if budget.width else BATCH_SIZES:
        usual = BATCH_SIZES[min(BATCH_SIZES, key=lambda listed: abs(listed - width))]
        batch_size = budget.batch_size or usual
        steps = steps_for(width, batch_size)
        if chosen and steps * batch_size < IMAGES_PER_SQUARED_WIDTH * width**2:
            break
        chosen = Plan(width, batch_size, max(MIN_STEPS, int(float(f"{steps:.2g}"))))
    assert chosen
    return chosen


def widths_of(width: int, side: float) -> list[int]:
    """Return the channels at each level, from half the images' side down to about four pixels."""
    levels = max(2, round(math.log2(side / 4)))
    return [width * min(2**level, 4) for level in range(levels)]


def depth_of(width: int) -> int:
    """Return how many blocks each level has."""
    return 2 if width >= DEEP_WIDTH else 1
