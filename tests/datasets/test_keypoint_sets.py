import json

import h5py
import numpy as np
import pytest

from zoo.datasets.keypoints import keypoint_entries
from zoo.errors import InputError

CLOUD = np.random.default_rng(0).random((50, 3)).round(4)


def user_shape(root, text):
    np.savetxt(root / "a.xyz", CLOUD)
    (root / "a.keypoints").write_bytes(text)
    return keypoint_entries(root)[0]


@pytest.mark.parametrize(
    "text",
    [
        b"0.1 0.2 0.3\nnan nan nan\n0.5 0.5 0.5\n",
        b"\xef\xbb\xbfx,y,z\r\n0.1,0.2,0.3\r\nNaN,NaN,NaN\r\n0.5,0.5,0.5\r\n",
        b"# clicked\n0.1\t0.2\t0.3\n\nnan\t1\t1\n0.5\t0.5\t0.5",
    ],
)
def test_keypoint_files_as_people_save_them(tmp_path, text):
    expected = [[0.1, 0.2, 0.3], [np.nan] * 3, [0.5] * 3]
    np.testing.assert_array_equal(user_shape(tmp_path, text).load().keypoints, expected)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (b"", "marks no keypoint"),
        (b"0.1 0.2 0.3 0.4\n", "4 columns"),
        (b"100 200 300\n", "same unit"),
        (b"0.5 0.5 0.5\n" * 200, "limit is 128"),
    ],
)
def test_bad_keypoint_files_name_their_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=f"a.keypoints: .*{cause}"):
        user_shape(tmp_path, text).load()


def test_a_folder_without_keypoints_says_what_it_needs(tmp_path):
    np.savetxt(tmp_path / "a.xyz", CLOUD)
    with pytest.raises(InputError, match=r"a\.xyz needs a a\.keypoints"):
        keypoint_entries(tmp_path)


def test_syncspeccnn(tmp_path):
    for split in ("train", "test"):
        with h5py.File(tmp_path / f"Chair_{split}.h5", "w") as file:
            file["point_clouds"] = np.stack([CLOUD, CLOUD + 1])
            file["keypoints"] = [[3, -1, 7], [0, 1, 50]]
            file["mesh_names"] = [b"a", b"b"]
    entries = keypoint_entries(tmp_path)
    assert [(e.category, e.split) for e in entries[1:3]] == [("Chair", "test"), ("Chair", "train")]
    marked = entries[0].load()
    assert marked.ordered
    np.testing.assert_array_equal(marked.keypoints, [CLOUD[3], [np.nan] * 3, CLOUD[7]])
    with pytest.raises(InputError, match="marks point 50"):
        entries[1].load()


def test_keypointnet(tmp_path):
    for folder in ("pcds/03001627", "annotations", "splits"):
        (tmp_path / folder).mkdir(parents=True)
    header = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 50\nHEIGHT 1\n"
    header += "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 50\nDATA ascii"
    np.savetxt(tmp_path / "pcds/03001627/abc.pcd", CLOUD, "%.4f", header=header, comments="")
    marks = [{"xyz": CLOUD[i].tolist(), "semantic_id": i} for i in (2, 0)]
    records = json.dumps([{"class_id": "03001627", "model_id": "abc", "keypoints": marks}])
    for name in ("chair", "all"):
        (tmp_path / f"annotations/{name}.json").write_text(records)
    (tmp_path / "splits/val.txt").write_text("03001627-abc\n")
    (entry,) = keypoint_entries(tmp_path)
    assert (entry.category, entry.split) == ("chair", "val")
    np.testing.assert_array_equal(entry.load().keypoints, [CLOUD[0], [np.nan] * 3, CLOUD[2]])

    (tmp_path / "annotations/chair.json").write_text('[{"class_id": "03001627"}]')
    with pytest.raises(InputError, match="model_id"):
        keypoint_entries(tmp_path)
