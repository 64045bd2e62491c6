"""The names under which model files hold their tensors. Users' files fix them for good.

A record's fields are paired with its names by position, so the fields are free to be renamed.
The networks' weights go by their `state_dict` keys, which tests compare with stored models.
"""

from collections.abc import Iterable, Mapping
from typing import TypeVar

Value = TypeVar("Value")

NAMES = {
    # In the group `images`
    "per_image": ("codes", "weights", "scores"),
    # In the group `samples`, of a multi-view model
    "per_sample": ("codes", "classes", "scores"),
    # In the group `detector`: the cut, the template, and one of the two scorers
    "cut": ("cut", "scan_weight"),
    "template": ("median", "surprise", "edges"),
    "code_scorer": ("location", "whitener"),
    "profile_scorer": (
        *("shares", "means", "covariances", "foreign"),
        *("scale", "pixel_mean", "pixel_axes", "quartiles", "counts"),
    ),
    # In the group `scan`, as <check>.<name>, beside `about` and `originals`
    "damaged": ("trusted", "whitener", "lessons", "kinds", "reasons", "medians", "cuts"),
    "off_topic": (
        *("trusted_keys", "trusted_subjects", "ends", "limits"),
        *("centres", "member_keys", "member_norms"),
    ),
}


def named(record: str, values: Iterable[Value | None]) -> dict[str, Value]:
    """The values by their saved names. None is left out."""
    pairs = zip(NAMES[record], values, strict=True)
    return {name: value for name, value in pairs if value is not None}


def in_order(record: str, saved: Mapping[str, Value]) -> list[Value]:
    """The reverse of `named`, for a record that leaves out only its last fields."""
    return [saved[name] for name in NAMES[record] if name in saved]
