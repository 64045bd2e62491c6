from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rkm import Scanner
from rkm.review.export import best
from rkm.review.export.best import best_images
from rkm.review.export.splitting import split_images
from rkm.review.reviewed_set import ReviewedSet
from rkm.utils.errors import RKMError
from tests.embedded_sets import embedded_set, unrelated

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

TOPICS = np.arange(200) // 20
BY_TOPIC = unrelated(10, 1)[TOPICS] + 0.5 * unrelated(200)


@pytest.fixture
def make(tmp_path, monkeypatch):
    return lambda *arguments, **options: embedded_set(tmp_path, monkeypatch, *arguments, **options)


def picked(reviewed, names, count, classes=None):
    found = best_images(reviewed, names, classes or [[]] * len(names), count, None)
    return [int(name[:4]) for name in found]


def test_the_pick_is_the_best_of_each_topic_though_one_topic_rates_higher(make):
    quality = np.where(TOPICS == 0, 70, 60) + 10 * (np.arange(200) % 10 == 3)
    rows = picked(*make(BY_TOPIC, quality=quality), 10)
    assert TOPICS[rows].tolist() == list(range(10))
    assert {row % 10 for row in rows} == {3}


def test_a_set_without_quality_that_is_alike_by_nature_gives_varied_images_of_low_score(make):
    scores = np.arange(200) % 10 / 10
    rows = picked(*make(10 * unrelated(1, 2) + BY_TOPIC, score=scores), 10)
    assert len(set(TOPICS[rows])) == 10
    assert scores[rows].max() <= 0.5


def test_an_unrated_image_comes_between_the_good_and_the_poor(make):
    quality = [90] * 5 + [""] * 5 + [70] * 2 + [20] * 2
    reviewed, names = make(np.eye(14), quality=quality)
    assert picked(reviewed, names, 5) == list(range(5))
    assert picked(reviewed, names, 12) == list(range(12))


def test_flagged_images_and_second_look_alikes_come_last(make):
    quality = [99, 98, 97, 50, 50, 50]
    made = make(
        unrelated(6), quality=quality, flagged=[1] + [0] * 5, similar_group=[0, 1, 1] + [0] * 3
    )
    assert picked(*made, 4) == [1, 3, 4, 5]
    assert picked(*made, 7) == list(range(6))


def test_a_large_class_is_picked_from_in_parts(make, monkeypatch):
    monkeypatch.setattr(best, "SETTINGS", best.Settings(max_part=30))
    topics = np.arange(200) // 25
    quality = 50 + 30 * (np.arange(200) % 5 == 0)
    embeddings = unrelated(8, 1)[topics] + 0.5 * unrelated(200)
    rows = picked(*make(embeddings, quality=quality, flagged=(topics == 7).astype(int)), 14)
    assert set(topics[rows]) == set(range(7))
    assert quality[rows].tolist() == [80] * 14


def test_the_order_of_the_rows_does_not_matter(make):
    reviewed, names = make(BY_TOPIC)
    first = picked(reviewed, names, 20)
    reviewed, _ = make(BY_TOPIC, order=range(199, -1, -1))
    assert picked(reviewed, names[::-1], 20) == first[::-1]


def test_embeddings_that_are_not_cached_get_a_remedy(make):
    with pytest.raises(RKMError, match=r"lacks the embeddings of 9 images.*rkm scan.*backbone"):
        picked(*make(np.zeros((9, 8))), 3)
    with pytest.warns(UserWarning, match="of 2 images, so those images were picked last"):
        assert picked(*make(np.eye(9)[:, :7]), 7) == list(range(7))


@pytest.mark.parametrize("count", [0, -1, 2.5, "3", True])
def test_a_count_must_be_a_whole_number(make, count):
    with pytest.raises(RKMError, match=r"best=.* whole number of 1 or more"):
        picked(*make(unrelated(5)), count)


@given(
    st.lists(st.sampled_from(["a", "a", "b", "c", ""]), min_size=1, max_size=40), st.integers(1, 40)
)
def test_each_class_gets_its_proportion_to_within_one(tmp_path_factory, labels, count):
    with pytest.MonkeyPatch.context() as patch:
        root = tmp_path_factory.mktemp("set")
        made = embedded_set(root, patch, unrelated(len(labels)), order=range(0, len(labels), 2))
        rows = picked(*made, count, [list(label) for label in labels])
    assert len(set(rows)) == len(rows) == min(count, len(labels))
    counts = Counter(labels[row] for row in rows)
    for label, size in Counter(labels).items():
        assert abs(counts[label] - len(rows) * size / len(labels)) < 1


def test_a_scanned_array_is_picked_from_and_split(tmp_path, digits, tiny_backbone):
    np.save(tmp_path / "digits.npy", digits[[*range(90), *range(10)]].numpy())
    scanner = Scanner("duplicate", backbone=tiny_backbone).fit(tmp_path / "digits.npy")
    scanner.write_table(tmp_path / "scan.csv")
    reviewed = ReviewedSet(tmp_path / "digits.npy", tmp_path / "scan.csv")
    arguments = reviewed, reviewed.files, [[]] * 100
    names = best_images(*arguments, 15, tiny_backbone)
    assert len({int(name) % 90 for name in names}) == 15
    with pytest.warns(UserWarning, match="The splits may leak"):  # This network sees all as alike.
        found = split_images(*arguments, {"train": 0.5, "val": 0.5}, 0, tiny_backbone)
    splits = list(found.values())
    assert splits[:10] == splits[90:]
