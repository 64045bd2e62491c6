import numpy as np
import pytest

from rkm.utils.errors import RKMError, naming_flags
from rkm.utils.parameters import (
    CONTAMINATION,
    COUNT,
    POSITIVE,
    one_or_more,
    optional,
    seed_of,
)


@pytest.mark.parametrize(
    ("constraint", "valid", "invalid"),
    [
        (COUNT, [1, np.int64(7)], [0, 1.0, True, "1", None, [1]]),
        (POSITIVE, [1e-9, 3, np.float32(2)], [0, np.nan, np.inf, True]),
        (CONTAMINATION, ["auto", 0, 0.5], ["none", 0.6, np.array([0.1, 0.2])]),
        (one_or_more(optional(COUNT)), [None, 2, [2, None], np.arange(1, 3)], [[], [[1]], (1, 0)]),
    ],
)
def test_a_constraint_passes_only_its_values(constraint, valid, invalid):
    for value in valid:
        constraint.check("size", value)
    for value in invalid:
        with pytest.raises(RKMError, match=r"^size.* is not valid\. Pass "):
            constraint.check("size", value)


def test_an_error_names_the_entry_of_a_sequence():
    with pytest.raises(RKMError, match=r"^eta\[1\]=-2 is not valid\. Pass a finite number"):
        one_or_more(POSITIVE).check("eta", [1, -2])


def test_a_command_names_its_flag_and_does_not_offer_none():
    with pytest.raises(RKMError, match=r"^epochs=0 .* 1 or more, or None\.$"):
        optional(COUNT).check("epochs", 0)
    with (
        naming_flags({"epochs": "--epochs"}),
        pytest.raises(RKMError, match=r"^--epochs 0 .* 1 or more\.$"),
    ):
        optional(COUNT).check("epochs", 0)


def test_a_seed_is_the_one_given_or_is_drawn_from_the_generator():
    assert seed_of(np.int64(5)) == 5
    first, second = (seed_of(np.random.RandomState(1)) for _ in range(2))
    assert first == second != seed_of(np.random.RandomState(2))
    with pytest.raises(RKMError, match="random_state=-1"):
        seed_of(-1)
