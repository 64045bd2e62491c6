import pytest
import torch
from safetensors.torch import save_file

from rkm.io import checkpoint
from rkm.utils.errors import RKMError

GROUPS = {"a": {"x": torch.arange(6.0).reshape(2, 3).T}, "b": {"y.z": torch.tensor(2)}}


def test_round_trip_and_repeatable_bytes(tmp_path):
    contents = set()
    for _ in range(5):
        checkpoint.write(tmp_path / "f", GROUPS, {"p": 1, "q": [0.1], "r": "s"})
        contents.add((tmp_path / "f").read_bytes())
    groups, settings = checkpoint.read(tmp_path / "f")
    torch.testing.assert_close(groups, GROUPS)
    assert settings == {"p": 1, "q": [0.1], "r": "s"}
    assert len(contents) == 1


@pytest.mark.parametrize("kept", [0, 5, 100, -1])
def test_truncated_file_is_refused(tmp_path, kept):
    path = tmp_path / "f"
    checkpoint.write(path, GROUPS, {})
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(RKMError, match="damaged"):
        checkpoint.read(path)


def test_any_changed_byte_is_refused_or_harmless(tmp_path):
    path = tmp_path / "f"
    checkpoint.write(path, GROUPS, {"p": 123})
    whole, refused = path.read_bytes(), 0
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            groups, settings = checkpoint.read(path)
        except RKMError:
            refused += 1
        else:
            torch.testing.assert_close(groups, GROUPS, rtol=0, atol=0)
            assert settings == {"p": 123}
    assert refused > 0.9 * len(whole)


def test_foreign_file_is_refused(tmp_path):
    save_file({"x": torch.zeros(1)}, tmp_path / "f")
    with pytest.raises(RKMError, match="not written by rkm"):
        checkpoint.read(tmp_path / "f")


def test_newer_format_is_refused_by_name(tmp_path):
    checkpoint.write(tmp_path / "f", GROUPS, {"format": 99})
    with pytest.raises(RKMError, match=r"format 99.*Upgrade"):
        checkpoint.read(tmp_path / "f")


@pytest.mark.parametrize(("old", "new"), [(b'"F32"', b'"I32"'), (b"[3,2]", b"[2,3]")])
def test_another_type_or_shape_for_the_same_bytes_is_refused(tmp_path, old, new):
    path = tmp_path / "f"
    checkpoint.write(path, GROUPS, {})
    path.write_bytes(path.read_bytes().replace(old, new))
    with pytest.raises(RKMError, match="type or shape"):
        checkpoint.read(path)
