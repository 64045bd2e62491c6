"""Independent random streams from one seed."""

import zlib

import numpy as np


def derive_seed(seed: int, purpose: str, index: int = 0) -> int:
    """Return a 32-bit seed that depends on these arguments only.

    No stream's position is carried from one step to the next, so a resumed run draws the same
    numbers as an unbroken one.
    """
    sequence = np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()), index))
    return int(sequence.generate_state(1)[0])
