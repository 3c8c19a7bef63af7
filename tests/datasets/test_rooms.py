import h5py
import numpy as np
import pytest

from zoo.datasets.rooms import room_entries
from zoo.errors import InputError


def write_room(folder):
    (folder / "Annotations").mkdir(parents=True)
    rng = np.random.default_rng(0)
    for name in ("chair_1", "chair_2", "stairs_1"):
        table = np.hstack([3 * rng.random((300, 3)), rng.integers(0, 256, (300, 3))])
        np.savetxt(folder / f"Annotations/{name}.txt", table, "%.3f %.3f %.3f %d %d %d")
    (folder / "Annotations/Icon").touch()
    (folder / f"{folder.name}.txt").write_text("0 0 0 1 2 3\n")


def test_s3dis_has_area_5_as_its_test_and_loses_only_its_corrupt_row(tmp_path, caplog):
    write_room(tmp_path / "Area_1/office_1")
    write_room(tmp_path / "Area_5/hallway_6")
    path = tmp_path / "Area_5/hallway_6/Annotations/chair_2.txt"
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:99], b"2.350 1.692 0.048 185\x10187 182\n", *lines[100:]]))

    train, test = room_entries(tmp_path)
    assert (train.split, test.split, test.name) == ("train", "test", "Area_5/hallway_6")
    room = test.load()
    assert np.bincount(room.shape.labels).tolist() == [300, 299, 300]
    assert room.classes == {0: "chair", 1: "chair", 2: "clutter"}
    assert "line 100" in caplog.text
    assert [entry.split for entry in room_entries(tmp_path / "Area_5")] == ["test"]


def test_sgpn_blocks(tmp_path):
    data = np.random.default_rng(0).random((2, 64, 9), np.float32)
    with h5py.File(tmp_path / "Area_5_office_1.h5", "w") as file:
        file["data"], file["pid"] = data, np.tile(np.arange(64) // 32 + 5, (2, 1))
        file["seglabel"] = np.tile(np.where(np.arange(64) < 32, 1, 8), (2, 1))
    (tmp_path / "test_hdf5_file_list.txt").write_text("data/blocks/Area_5_office_1.h5\r\n\r\n")
    entries = room_entries(tmp_path)
    room = entries[1].load()
    assert [entry.split for entry in entries] == ["test", "test"]
    assert room.classes == {5: "floor", 6: "chair"}
    np.testing.assert_array_equal(room.channels, data[1])
    np.testing.assert_allclose(room.scan(None, "mm")[0].points[:, 2], data[1, :, 2])

    (tmp_path / "train_hdf5_file_list.txt").write_text("missing.h5\n")
    with pytest.raises(InputError, match=r"missing\.h5"):
        room_entries(tmp_path)


def test_a_users_scan_without_colour(tmp_path):
    np.savetxt(tmp_path / "scan.xyz", 3 * np.random.default_rng(0).random((90, 3)))
    np.savetxt(tmp_path / "scan.seg", np.arange(90) // 30 - 1, "%d")
    scan, instances = room_entries(tmp_path)[0].load().scan(None, "m")
    assert scan.colours is None
    assert instances.tolist() == [-1] * 30 + [0] * 30 + [1] * 30


def test_colours_that_paint_the_annotation_are_not_shown_to_the_model(tmp_path):
    rng, labels = np.random.default_rng(0), np.arange(90) // 30
    for name, colours in (
        ("a", 80 * labels[:, None] + [5, 9, 70]),
        ("b", rng.random((90, 3)) * 255),
    ):
        table = np.hstack([3 * rng.random((90, 3)), colours])
        np.savetxt(tmp_path / f"{name}.xyz", table, "%.3f %.3f %.3f %d %d %d")
        np.savetxt(tmp_path / f"{name}.seg", labels, "%d")
    assert [e.load().shape.colours is None for e in room_entries(tmp_path)] == [True, False]
