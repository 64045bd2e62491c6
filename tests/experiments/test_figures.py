import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rkm.experiments.figures import (
    code_maps,
    code_pairs,
    image_panels,
    in_rows,
    learning_curves,
    mosaic,
    save_figure,
)


def test_mosaic_fills_row_by_row_and_leaves_the_rest_white():
    images = np.arange(3, dtype=np.uint8).reshape(3, 1, 1, 1)
    expected = [[0, 255, 1], [255, 255, 255], [2, 255, 255]]
    assert np.array_equal(mosaic(images, 2, 2), np.dstack([expected] * 3))


@given(st.integers(1, 30), st.integers(1, 12))
def test_rows_keep_the_order_and_drop_less_than_one_row(count, columns):
    rows = in_rows(np.arange(count).reshape(-1, 1, 1, 1), columns)
    assert rows.shape[1] == min(count, columns)
    assert count - rows.shape[1] < rows.size <= count
    assert np.array_equal(rows.ravel(), np.arange(rows.size))


def test_each_strip_stands_beside_its_label_under_its_panels_name():
    def strip(level):
        return np.full((1, 2, 4, 4, 1), level, np.uint8)

    panels = {"one": {"a": strip(10), "b": strip(20)}, "two": {"c": strip(30)}}
    shown = [
        (axes.get_title(), axes.get_ylabel(), axes.images[0].get_array().min())
        for axes in image_panels(panels).axes
    ]
    assert shown == [("one", "a", 10), ("", "b", 20), ("two", "c", 30)]


@pytest.mark.parametrize("draw", [code_maps, code_pairs])
@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_codes_are_split_by_the_truth(draw, dimensions):
    codes, outlier = np.random.default_rng(0).normal(size=(9, dimensions)), np.arange(9) < 2
    clean, marked = draw({"name": codes}, outlier).axes[0].collections
    assert (clean.get_label(), marked.get_label()) == ("clean", "true outlier")
    assert np.array_equal(marked.get_offsets()[:, :dimensions], codes[:2, :2])
    assert np.array_equal(clean.get_offsets()[:, :dimensions], codes[2:, :2])


def test_each_method_has_one_colour_in_both_curves():
    curves = {"a": np.array([[1, 0.3], [2, 0.2]]), "b": np.array([[1, 0.5]])}
    left, right = learning_curves(curves, {name: 2 * rows for name, rows in curves.items()}).axes
    assert [line.get_label() for line in right.lines] == ["a", "b"]
    assert [line.get_color() for line in left.lines] == [line.get_color() for line in right.lines]
    assert right.lines[0].get_xydata().tolist() == [[2, 0.6], [4, 0.4]]


def test_a_pdf_is_repeatable_and_has_no_type_3_font(tmp_path, monkeypatch):
    for year in ("1", "2"):
        monkeypatch.setenv("SOURCE_DATE_EPOCH", f"{year}00000000")
        figure = image_panels({"one": {"β": np.zeros((1, 2, 4, 4, 1), np.uint8)}})
        save_figure(figure, tmp_path / f"{year}.pdf")
    content = (tmp_path / "1.pdf").read_bytes()
    assert content == (tmp_path / "2.pdf").read_bytes()
    assert b"/FontFile2" in content
    assert b"/Type3" not in content
