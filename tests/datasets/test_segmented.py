"""Users' folders and the published layouts of part data sets."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest

from tests.geometry.formats import samples
from tests.geometry.formats.samples import BOX, rows
from zoo.datasets.cache import content_key
from zoo.datasets.folders import shape_entries, shape_files
from zoo.datasets.segmented import segmented_entries
from zoo.errors import InputError
from zoo.outputs import Outputs

MESH, CLOUD, SEG = samples.off(), rows(BOX), "1\n" * 8 + "2\n" * 4


def make(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return root


def listed(entries):
    return [(entry.name, entry.category, entry.split) for entry in entries]


def test_shapes_are_told_from_what_lies_among_them(tmp_path):
    shapes = {"a/Chaise é.OFF": MESH, "a/x.txt": CLOUD, "b/x.txt": CLOUD, "license 2.xyz": CLOUD}
    shapes |= {"broken.obj": "", "cad.step": "ISO", "named_labels.txt": CLOUD}
    others = {
        ".DS_Store": "",
        "a/._x.txt": CLOUD,
        "__MACOSX/a/x.off": MESH,
        ".git/x.off": MESH,
        "README.txt": CLOUD,
        "notes.txt": "Scanned in 2019 by 3 people.\nVersion 2\n",
        "train.txt": "0001\n0002\n",
        "index.csv": "file,class,year\nx.txt,chair,2019\n",
        "a/x.seg": SEG,
        "a/x.mtl": "",
        "a/Chaise é_labels.txt": "seat\n1 2 3\n",
    }
    make(tmp_path, shapes | others)
    assert shape_files(tmp_path) == sorted(tmp_path / name for name in shapes)
    assert shape_files(tmp_path / "a/x.txt") == [tmp_path / "a/x.txt"]


def test_linked_folders_are_followed_but_not_in_circles(tmp_path):
    make(tmp_path, {"store/a.off": MESH, "data/b.off": MESH})
    (tmp_path / "data/linked").symlink_to(tmp_path / "store")
    (tmp_path / "store/back").symlink_to(tmp_path / "data")
    (tmp_path / "data/up").symlink_to(tmp_path)
    assert [e.name for e in shape_entries(tmp_path / "data")] == ["b.off", "linked/a.off"]


def test_our_results_are_not_taken_for_data(tmp_path):
    make(tmp_path, {"a.off": MESH})
    writers = {".off": lambda path: path.write_bytes(MESH)}
    results = Outputs(tmp_path / "results").write(Path("a"), "a", writers)
    assert shape_files(tmp_path) == [tmp_path / "a.off"]
    assert shape_files(tmp_path / "results") == results


def test_a_folder_without_shapes_is_refused(tmp_path):
    with pytest.raises(InputError, match="holds no shape files"):
        segmented_entries(tmp_path)
    with pytest.raises(InputError, match="No such file"):
        segmented_entries(tmp_path / "absent")


def test_categories_and_splits_in_either_order(tmp_path):
    make(tmp_path, dict.fromkeys(["cups/test/a.off", "Val/pots/a.off", "cups/tall/b.off"], MESH))
    assert listed(shape_entries(tmp_path)) == [
        ("Val/pots/a.off", "pots", "val"),
        ("cups/tall/b.off", "cups", "train"),
        ("cups/test/a.off", "cups", "test"),
    ]


def test_a_users_folder_mixes_every_kind_of_annotation(tmp_path):
    nodes = [{"mesh": 0}, {"mesh": 0, "translation": [3, 0, 0]}]
    files = {
        "a.off": MESH,
        "a.seg": SEG,
        "b.csv": "x,y,z,label\n0,0,0,5\n1,0,0,-1\n",
        "c.gltf": samples.gltf(samples.gltf_document(nodes, [0, 1], "c.bin")),
        "c.bin": samples.GLTF_BUFFER,
        "d.xyz": CLOUD,
        "d.seg": "1\n" * 7,
        "e.off": MESH,
    }
    a, b, c, short, bare = segmented_entries(make(tmp_path / "mine", files))
    assert [np.unique(e.load().labels).tolist() for e in (a, b, c)] == [[1, 2], [-1, 5], [0, 1]]
    assert a.category == "mine"
    with pytest.raises(InputError, match=r"d\.seg: it has 7 labels, but the shape has 8 points"):
        short.load()
    with pytest.raises(InputError, match=r"e\.off: it has no e\.seg"):
        bare.load()
    before = [content_key(entry) for entry in (a, b, c)]
    make(tmp_path / "mine", {"a.seg": SEG + "\n", "c.bin": samples.GLTF_BUFFER + b"\0"})
    assert [content_key(e) != key for e, key in zip((a, b, c), before, strict=True)] == [1, 0, 1]


def test_coseg_and_labeled_psb(tmp_path):
    files = {"chairs/test/1.off": MESH, "chairs/test/1.seg": SEG}
    files |= {"Vases/shapes/1.off": MESH, "Vases/gt/1.seg": SEG}
    files |= {"Ant/1.off": MESH, "Ant/1_labels.txt": "head\n1 2 3 4 5 6 7 8\nleg\n9 10 11 12\n"}
    entries = segmented_entries(make(tmp_path, files))
    assert [entry.category for entry in entries] == ["Ant", "Vases", "chairs"]
    for entry in entries:
        (alone,) = segmented_entries(tmp_path / entry.category)
        assert (alone.category, alone.files) == (entry.category, entry.files)
        assert np.unique(entry.load().labels, return_counts=True)[1].tolist() == [8, 4]
    assert segmented_entries(tmp_path / "chairs/test")[0].category == "chairs"


@pytest.mark.parametrize("with_normals", [False, True])
def test_shapenet_part_as_text(tmp_path, with_normals):
    labels = [12, 12, 13, 13, 14, 14, 15, 15]
    files = {"synsetoffset2category.txt": "Car\t029\r\nChair\t030\r\nMug\t037\r\n"}
    for split, name in [("train", "030/a"), ("val", "029/a"), ("test", "030/b")]:
        listing = f"train_test_split/shuffled_{split}_file_list.json"
        files[listing] = json.dumps([f"shape_data/{name}"])
        if with_normals:
            files[f"{name}.txt"] = rows(np.c_[BOX, [[0, 1, 0]] * 8, labels])
        else:
            files[name.replace("/", "/points/") + ".pts"] = CLOUD
            files[name.replace("/", "/points_label/") + ".seg"] = rows([[i] for i in labels])
    root = make(tmp_path / "unzipped", files)
    entries = segmented_entries(root)
    assert [e[1:] for e in listed(entries)] == [
        ("Car", "val"),
        ("Chair", "train"),
        ("Chair", "test"),
    ]
    assert listed(segmented_entries(root / "030")) == listed(entries[1:])
    assert listed(segmented_entries(tmp_path)) == listed(entries)
    shape = entries[0].load()
    assert (shape.points.tolist(), shape.labels.tolist()) == (BOX.tolist(), labels)
    assert (shape.normals is not None) == with_normals


def test_shapenet_part_as_hdf5(tmp_path):
    make(tmp_path, {"all_object_categories.txt": "Car\t029\nChair\t030\n"})
    for split in ("train", "test"):
        make(tmp_path, {f"{split}_hdf5_file_list.txt": f"{split}0.h5\n"})
        with h5py.File(tmp_path / f"{split}0.h5", "w") as file:
            file["data"], file["label"] = [BOX, BOX * 2], np.uint8([[1], [0]])
            file["pid"] = np.arange(16, dtype=np.uint8).reshape(2, 8)
    entries = segmented_entries(tmp_path)
    assert listed(entries)[1:3] == [
        ("test0.h5#1", "Car", "test"),
        ("train0.h5#0", "Chair", "train"),
    ]
    shape = entries[1].load()
    assert (shape.points.tolist(), shape.labels.tolist()) == (
        (BOX * 2).tolist(),
        list(range(8, 16)),
    )

    with h5py.File(tmp_path / "test0.h5", "a") as file:
        del file["data"]
        file["data"] = h5py.ExternalLink("train0.h5", "data")
    with pytest.raises(InputError, match="links to data elsewhere"):
        entries[1].load()
    make(tmp_path, {"test0.h5": "damaged"})
    with pytest.raises(InputError, match=r"test0\.h5: not a valid"):
        segmented_entries(tmp_path)
