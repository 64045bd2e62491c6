import pytest

from rkm.scan.checks.odd_size import OddSize
from tests.scan.checks.made_up import scanned_set


def reasons(sizes):
    scanned = scanned_set(sizes=sizes)
    scores, words, *_ = OddSize.fit(scanned).score(scanned, {})
    return [word.split()[1] if score > 1 else "" for score, word in zip(scores, words, strict=True)]


@pytest.mark.parametrize(
    ("usual", "odd", "word"),
    [
        ([(320, 240)], (24, 18), "smaller"),
        ([(320, 240)], (1200, 60), "narrower"),
        ([(320, 240), (240, 320)], (60, 1200), "narrower"),
        ([(1200, 60)], (320, 240), "squarer"),
        ([(320, 240)], (240, 320), ""),
        ([(320, 240)], (4000, 3000), ""),
        ([(24, 18)], (28, 28), ""),
        ([(4000, 3000), (4000, 3000), (640, 480)], (500, 375), ""),
    ],
)
def test_a_size_is_odd_against_its_set(usual, odd, word):
    assert reasons([odd] * 5 + usual * 100) == [word] * 5 + [""] * len(usual) * 100
