import warnings
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rkm.review.export.splitting import parse_shares, split_images
from rkm.utils.errors import RKMError
from tests.embedded_sets import embedded_set, unrelated

TWO = {"train": 0.8, "val": 0.2}
THREE = {"train": 0.8, "val": 0.1, "test": 0.1}
HALVES = {"train": 0.5, "val": 0.5}


@pytest.fixture
def make(tmp_path, monkeypatch):
    warnings.simplefilter("error", UserWarning)
    return lambda *arguments, **options: embedded_set(tmp_path, monkeypatch, *arguments, **options)


def splits_of(reviewed, names, shares, classes=None, seed=0):
    found = split_images(reviewed, names, classes or [[]] * len(names), shares, seed, None)
    return np.array([found[name] for name in names])


@pytest.mark.parametrize(
    ("expected", "spellings"),
    [
        (TWO, ["80/20", "0.8/0.2", ".8,.2", "0,8/0,2", "80,20", "80:20", "80%/20%", "80 % / 20 %"]),
        (TWO, ["80-20", "80 20", "80/20/0", "4:1", [80, 20], (0.8, 0.2), np.array([0.8, 0.2])]),
        (THREE, ["80/10/10", "80, 10, 10", "8:1:1", "[0.8, 0.1, 0.1]", THREE]),
        ({"train": 0.8, "test": 0.2}, ["80/0/20", {"test": 20, "train": 80}]),
        (dict.fromkeys(THREE, 1 / 3), ["33/33/33", "0.33/0.33/0.33"]),
    ],
)
def test_shares_are_read_as_people_type_them(expected, spellings):
    for value in spellings:
        assert parse_shares(value) == pytest.approx(expected), value


@pytest.mark.parametrize(
    ("cause", "values"),
    [
        ("two or three", ["", "80", 0.8, None, "a/b", "70/10/10/10", "120/-20", "80//20", "nan/1"]),
        ("two or three", [[[80], [20]], {"train": 80, "dev": 20}, "inf/1"]),
        ("above 0", ["100/0", "0/50/50"]),
        ("add up to", ["80/10", "80/20/10", "0.8/20", "0.8/0.1"]),
    ],
)
def test_other_shares_are_refused_with_the_cause(cause, values):
    for value in values:
        with pytest.raises(RKMError, match=f"split=.*{cause}.*such as 80/10/10"):
            parse_shares(value)


def test_each_class_is_divided_in_the_shares_and_a_rare_one_reaches_every_split(make):
    sizes = {"a": 200, "b": 100, "c": 47, "rare": 3}
    labels = np.repeat(list(sizes), list(sizes.values()))
    splits = splits_of(*make(unrelated(350)), THREE, labels[:, None].tolist())
    assert Counter(splits) == {"train": 280, "val": 35, "test": 35}
    for label, size in sizes.items():
        counts = Counter(splits[labels == label])
        assert set(counts) == set(THREE)
        assert counts["val"] == pytest.approx(size / 10, abs=1)


def test_rounding_does_not_add_up_over_many_small_classes(make):
    classes = [[str(number // 7)] for number in range(280)]
    assert Counter(splits_of(*make(unrelated(280)), TWO, classes))["val"] == 56


def test_a_rare_object_reaches_every_split_though_it_comes_with_common_ones(make):
    classes = [["person", "person", "car"][: number % 4] for number in range(200)]
    for number in (1, 2, 3):
        classes[number].append("yak")
    reviewed, names = make(unrelated(200))
    for seed in range(5):
        splits = splits_of(reviewed, names, THREE, classes, seed)
        assert set(splits[1:4]) == set(THREE)
        assert Counter(splits[::4])["val"] in (4, 5, 6)  # These show no object.


def test_a_small_class_that_is_alike_by_nature_is_still_divided(make):
    embeddings = unrelated(100)
    embeddings[:3] = 1.5 * unrelated(1, 1) + embeddings[:3]
    splits = splits_of(*make(embeddings), THREE, [["rare"]] * 3 + [["common"]] * 97)
    assert set(splits[:3]) == set(THREE)


def test_groups_hold_through_an_image_that_is_not_exported(make):
    # In each three, the first is a copy of the second, which is a look-alike of the third.
    copies = [f"{number + 1:04}.png" if number % 3 == 0 else "" for number in range(90)]
    groups = [number // 3 + 1 if number % 3 else "" for number in range(90)]
    reviewed, names = make(unrelated(90), duplicate_of=copies, similar_group=groups)
    splits = splits_of(reviewed, names[::3] + names[2::3], HALVES)
    assert splits[:30].tolist() == splits[30:].tolist()


def test_roboflows_versions_stay_together_even_if_the_table_lacks_them(make):
    folders = ("train", "valid")
    names = [
        f"{folder}/{n}_jpg.rf.{n}a{len(folder)}{folder}.jpg"
        for folder in folders
        for n in range(30)
    ]
    splits = splits_of(*make(unrelated(60), names, order=range(40)), HALVES)
    assert splits[:30].tolist() == splits[30:].tolist()


@pytest.mark.parametrize("noise", [0.2, 0.8], ids=["look-alikes", "close images"])
def test_the_embeddings_group_what_the_table_does_not(make, noise):
    scenes = unrelated(50)
    splits = splits_of(*make(np.vstack([scenes, scenes + noise * unrelated(50, 1)])), HALVES)
    assert splits[:50].tolist() == splits[50:].tolist()


def test_the_seed_decides_and_not_the_order_of_the_rows(make):
    groups = [number // 2 if number < 60 else "" for number in range(200)]
    classes = [[str(number % 3)] for number in range(200)]
    reviewed, names = make(unrelated(200), similar_group=groups)
    first = split_images(reviewed, names, classes, THREE, 5)
    assert first != split_images(reviewed, names, classes, THREE, 6)
    order = np.random.default_rng(0).permutation(200)
    reviewed, _ = make(unrelated(200), order=order, similar_group=groups)
    assert first == split_images(reviewed, names[::-1], classes[::-1], THREE, 5)


def test_rejecting_a_few_images_moves_few_others(make):
    reviewed, names = make(unrelated(400))
    classes = [[str(number % 4)] for number in range(400)]
    before = splits_of(reviewed, names, THREE, classes)
    after = splits_of(reviewed, names[6:], THREE, classes[6:])
    assert (before[6:] != after).sum() <= 6  # A new draw would move 130.


def test_one_long_video_is_cut_into_runs_with_a_warning(make):
    steps = unrelated(460)
    frames = np.array([steps[start : start + 60].sum(axis=0) for start in range(400)])
    with pytest.warns(UserWarning, match="may leak.*one video"):
        splits = splits_of(*make(frames), TWO)
    assert (splits[1:] != splits[:-1]).sum() < 20  # A random split has 128 such ends.
    assert (splits == "val").mean() == pytest.approx(0.2, abs=0.02)


def test_frames_in_which_little_changes_get_a_warning(make):
    with pytest.warns(UserWarning, match="may leak: 20 of the 20 held-out"):
        splits_of(*make(unrelated(1, 1) + 0.05 * unrelated(100)), TWO)


def test_a_split_that_could_not_be_checked_gets_a_warning(make):
    with pytest.warns(UserWarning, match="may leak.*lacks the embeddings of 20 images.*rkm scan"):
        splits_of(*make(np.zeros((20, 8))), TWO)
    with pytest.warns(UserWarning, match="copies may leak.*the check duplicate"):
        splits_of(*make(unrelated(20), duplicate=None), TWO)


def test_a_large_group_goes_where_it_fits(make):
    reviewed, names = make(unrelated(100), similar_group=[1] * 60 + [""] * 40)
    for seed in range(10):
        assert Counter(splits_of(reviewed, names, TWO, seed=seed)[60:])["val"] == 20


def test_groups_that_are_too_large_for_the_shares_are_told_of(make):
    reviewed, names = make(unrelated(40), similar_group=[1] * 24 + [2] * 16)
    with pytest.warns(UserWarning, match="val has 40% for 20%.*groups of up to 24"):
        splits_of(reviewed, names, TWO)
    with pytest.raises(RKMError, match="Cannot make 3 splits of 40 images in 2 groups"):
        splits_of(reviewed, names, THREE)


def test_a_class_of_one_group_stays_in_training_unless_all_are_such(make):
    reviewed, names = make(unrelated(50), similar_group=np.arange(50) // 5 + 1)
    with pytest.warns(UserWarning, match="1 of 2 .* 'rare', which is not in val"):
        assert set(splits_of(reviewed, names, TWO, [["rare"]] * 5 + [["a"]] * 45)[:5]) == {"train"}
    with pytest.warns(UserWarning, match="10 of 10"):
        splits = splits_of(reviewed, names, TWO, [[f"video {n // 5}"] for n in range(50)])
    assert Counter(splits)["val"] == 10


@pytest.mark.filterwarnings("ignore")
@given(
    st.lists(
        st.tuples(st.integers(0, 12), st.lists(st.sampled_from("abcd"), max_size=2)), max_size=30
    ),
    st.sampled_from([TWO, THREE, {"train": 0.1, "val": 0.8, "test": 0.1}]),
)
def test_any_set_fills_every_split_and_parts_no_group(tmp_path_factory, images, shares):
    groups, classes = zip((1, ["a", "b"]), (2, ["a"]), (3, ["b"]), *images, strict=True)
    with pytest.MonkeyPatch.context() as patch:
        root = tmp_path_factory.mktemp("set")
        made = embedded_set(root, patch, unrelated(len(groups)), similar_group=groups)
        splits = splits_of(*made, shares, classes)
    assert set(splits) == set(shares)
    for group in set(groups) - {0}:
        assert len(set(splits[np.equal(groups, group)])) == 1
