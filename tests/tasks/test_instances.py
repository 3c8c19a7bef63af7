from dataclasses import replace

import h5py
import numpy as np
import pytest

import zoo
from zoo.datasets.generated import generate_room
from zoo.errors import InputError
from zoo.geometry.formats import read_labels, write_ply
from zoo.geometry.patches import over_segment
from zoo.geometry.room_blocks import patch_blocks, point_blocks, point_channels, room_extent
from zoo.geometry.scans import scan_of
from zoo.tasks.instance_metrics import Recall, best_ious, confusion

DENSITY = 150


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("rooms")
    for seed, split in enumerate(["test", "train", "train"]):
        room = generate_room(seed, DENSITY)
        (root / split).mkdir(exist_ok=True)
        write_ply(root / split / f"{seed}.ply", room, room.labels, names=room.label_names)
    return root


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    small = ["train.steps = 200", "Instances.size = 48", "PatchBackbone.rounds = 1"]
    small += ["Instances.versions = 4", "ProjectedGradient.iterations = 8"]
    return zoo.load(zoo.train("instances", data, tmp_path_factory.mktemp("run"), gin=small))


@pytest.fixture(scope="module")
def room():
    return generate_room(0, DENSITY)


def test_ious_match_brute_force():
    rng = np.random.default_rng(0)
    instances, labels = rng.integers(-1, 6, 300) * 7, rng.integers(0, 9, 300)
    ids, ious = best_ious(instances, labels)
    masks = [(labels == label) & (instances >= 0) for label in range(9)]
    expected = [
        max((mask & (instances == i)).sum() / (mask | (instances == i)).sum() for mask in masks)
        for i in range(0, 42, 7)
    ]
    assert ids.tolist() == list(range(0, 42, 7))
    np.testing.assert_allclose(ious, expected)


def test_recall_and_confusion_on_a_worked_example():
    recall, classes = Recall(), {0: "wall", 1: "door", 2: "wall", 3: "door"}
    recall.add(np.repeat([0, 1, 2, 3], [30, 20, 25, 5]), np.repeat([4, 0], [50, 30]), classes, 20)
    assert recall.by_class() == {"door": 0, "wall": 100}
    np.testing.assert_allclose(recall.curve()[[0, 2, 3, 7]], [200 / 3, 200 / 3, 100 / 3, 0])
    np.testing.assert_allclose(confusion(np.array([[3, 4], [9, 0]])), [[1, 0.6], [0.6, 1]])


def test_it_finds_the_objects_of_a_new_room(model, data):
    scores = model.evaluate(data).metrics
    assert scores["room_recall"] > 50
    assert scores["block_recall"] > 60
    assert scores["class_recall"]["room"]["floor"] == 100
    assert "wall" in scores["confusion"]["classes"]


def test_labels_follow_the_points_whatever_their_order_unit_and_origin(model, room):
    expected = model.predict(room)
    order = np.random.default_rng(0).permutation(len(room.points))
    points = np.vstack([100 * room.points[order] + [5e7, 4e8, 1e4], [np.nan] * 3])
    labels = model.predict(np.hstack([points, room.colours[[*order, 0]]]), unit="cm").labels
    assert labels[-1] == -1
    assert (labels[:-1] == expected.labels[order]).mean() > 0.99
    assert not expected.unfamiliar


def test_a_scan_without_colour(model, room):
    labels = model.predict(room.points).labels
    grey = replace(room, colours=np.full_like(room.colours, 128))
    np.testing.assert_array_equal(model.predict(grey).labels, labels)
    assert (best_ious(room.labels, labels)[1] >= 0.5).mean() > 0.4


def test_odd_scans(model, room):
    rng = np.random.default_rng(0)
    assert model.predict(2 * rng.random((6000, 3))).unfamiliar
    assert model.predict(np.array([[0.0, 0, 0], [3, 3, 2]])).labels.tolist() == [0, 1]
    with pytest.raises(InputError, match="--unit mm"):
        model.predict(1000 * room.points)


def test_a_written_result_is_an_annotation(model, room, tmp_path):
    result = model.predict(room)
    result.writers()[".seg"](tmp_path / "room.seg")
    np.testing.assert_array_equal(read_labels(tmp_path / "room.seg", room).labels, result.labels)


@pytest.mark.parametrize("count", [1, 40, 200])
def test_the_export_ignores_padding_and_its_rows_sum_to_one(model, room, count, tmp_path):
    scan = scan_of(room)
    rows = next(patch_blocks(over_segment(scan.points, scan.colours, 0.01, 4)[0], 100, 1))[1][
        :count
    ]
    assert len(rows) == count
    run = zoo.load(zoo.export(model.folder, tmp_path, "rooms")) if count == 40 else model
    padded = np.pad(rows, [(0, 170), (0, 0)], constant_values=3)
    alone = model.predictor.run(
        "serving_default", {"points": rows[None], "counts": np.int32([count])}
    )
    batch = {"points": np.stack([padded, padded]), "counts": np.int32([count, count + 9])}
    outputs = run.predictor.run("serving_default", batch)
    assert alone["dictionary"].shape == (1, count, 150)
    np.testing.assert_allclose(alone["dictionary"].sum(axis=2), 1, atol=1e-5)
    for name in ("dictionary", "links", "affinities"):
        np.testing.assert_allclose(outputs[name][0, :count], alone[name][0], atol=1e-4)


def test_the_papers_config_trains_on_sgpn_blocks_and_labels_a_room(room, tmp_path):
    scan, data = scan_of(room), tmp_path / "data"
    blocks = [np.resize(rows, 256) for rows in point_blocks(scan) if len(rows) > 256][:4]
    data.mkdir()
    with h5py.File(data / "room.h5", "w") as file:
        file["data"] = [point_channels(scan, rows, room_extent(scan)) for rows in blocks]
        file["pid"], file["seglabel"] = room.labels[blocks], np.full((4, 256), 2)
    for split in ("train", "test"):
        (data / f"{split}_hdf5_file_list.txt").write_text("room.h5\n")
    small = ["train.steps = 2", "train.jit = False", "Instances.size = 64", "Instances.overlap = 1"]
    small += ["Instances.batch_size = 2", "PointNet.global_widths = (8, 16)"]
    small += ["PointNet.head_widths = (16, 8)", "ProjectedGradient.iterations = 4"]
    model = zoo.load(zoo.train("paper/instances", data, tmp_path / "run", gin=small))
    scores = model.evaluate(data).metrics
    assert scores["shapes"] == 4
    assert scores["block_recall"] == scores["atom_recall"]
    assert "room_recall" not in scores
    assert model.predict(room).labels.shape == room.labels.shape
