import pytest

from rkm.io.listing import list_files


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


@pytest.mark.parametrize("link", ["latest", "zzz", "a/deep/link", "tulips/again"])
@pytest.mark.parametrize("target", ["tulips/red", "roses"])
def test_a_real_folder_wins_over_a_link_to_it(tmp_path, link, target):
    names = ["a/deep/1.jpg", "roses/1.jpg", "tulips/1.jpg", "tulips/red/1.jpg"]
    touch(tmp_path, *names)
    (tmp_path / link).symlink_to(tmp_path / target)
    assert list_files(tmp_path, {}, []) == names


def test_a_folder_outside_the_set_is_listed_under_its_most_direct_link(tmp_path):
    touch(tmp_path, "store/tulips/1.jpg", "store/tulips/red/1.jpg", "set/1.jpg")
    (tmp_path / "set/tulips").symlink_to("../store/tulips")
    (tmp_path / "set/latest").symlink_to("tulips")
    (tmp_path / "set/best").symlink_to("../store/tulips/red")
    assert list_files(tmp_path / "set", {}, []) == ["1.jpg", "tulips/1.jpg", "tulips/red/1.jpg"]


def test_a_systems_folders_are_no_part_of_a_set(tmp_path):
    own = ["#1/a.jpg", "@home/a.jpg", "recycle/a.jpg", "recycler/a.jpg", "snapshot/a.jpg"]
    foreign = ["@eaDir", "#recycle", "#snapshot", "@Recycle", "$RECYCLE.BIN", "$Recycle.Bin"]
    foreign += ["System Volume Information", "__MACOSX", "lost+found", "recycle/@eaDir/a.jpg"]
    touch(tmp_path, *own, *(f"{folder}/a.jpg" for folder in foreign))
    assert list_files(tmp_path, {}, []) == own
    assert list_files(tmp_path / "#recycle", {}, []) == ["a.jpg"]
