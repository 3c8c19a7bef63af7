import numpy as np
import pytest
from scipy.spatial import KDTree

from zoo.datasets.generated import KINDS, generate, generate_room, write_collection
from zoo.datasets.generated.scanning import scanned
from zoo.errors import ZooError
from zoo.geometry.formats import read_shape
from zoo.geometry.sampling import centred, sample, triangle_vectors


def labelled_cloud(kind, seed, count=400):
    shape = generate(kind, seed).shape
    cloud = sample(shape, count)
    return centred(cloud.points)[0], shape.labels[cloud.elements]


def winding_numbers(shape, points):
    """How many solids enclose each point, by the solid angles of all the triangles."""
    a, b, c = shape.points[shape.triangles.T][:, None] - points[:, None]
    la, lb, lc = (np.linalg.norm(v, axis=-1) for v in (a, b, c))
    below = la * lb * lc + np.vecdot(a, b) * lc + np.vecdot(b, c) * la + np.vecdot(c, a) * lb
    return np.arctan2(np.vecdot(a, np.cross(b, c)), below).sum(axis=1) / (2 * np.pi)


@pytest.mark.parametrize("kind", KINDS)
def test_shapes_are_light_labelled_and_repeatable(kind):
    made = [generate(kind, seed) for seed in range(60)]
    for one in made:
        assert 200 <= one.shape.face_count <= 2000
        assert one.shape.labels.shape == (one.shape.face_count,)
        assert one.keypoints.shape == (len(made[0].keypoint_names), 3)
        assert np.linalg.norm(triangle_vectors(one.shape)[1], axis=1).min() > 0
    seen = np.unique(np.concatenate([one.shape.labels for one in made]))
    assert seen.tolist() == list(made[0].shape.label_names)
    presence = np.mean([np.isfinite(one.keypoints[:, 0]) for one in made], axis=0)
    assert 0.1 < presence.min() < 0.9
    np.testing.assert_array_equal(generate(kind, 7).shape.points, made[7].shape.points)


@pytest.mark.parametrize("kind", KINDS)
def test_keypoints_lie_on_the_surface_and_on_their_side(kind):
    for seed in range(10):
        made = generate(kind, seed)
        surface = KDTree(sample(made.shape, 8000).points)
        size = np.linalg.norm(np.ptp(made.shape.bounds, axis=0))
        for name, point in zip(made.keypoint_names, made.keypoints, strict=True):
            if np.isfinite(point).all():
                assert surface.query(point)[0] < 0.025 * size, (seed, name)
                assert point[0] > 0 or not name.endswith("left")
                assert point[0] < 0 or not name.endswith("right")


def test_a_chair_has_arm_keypoints_just_when_it_has_arms():
    for seed in range(20):
        made = generate("chair", seed)
        parts = {made.shape.label_names[label] for label in made.shape.labels}
        tip = made.keypoints[made.keypoint_names.index("arm_left")]
        assert np.isfinite(tip).all() == ("arm" in parts)


@pytest.mark.parametrize("kind", KINDS)
def test_faces_point_outwards_and_little_is_buried(kind):
    buried = []
    for seed in range(8):
        shape = generate(kind, seed).shape
        cloud = sample(shape, 150)
        normals = triangle_vectors(shape)[1][cloud.elements]
        normals /= np.linalg.norm(normals, axis=1, keepdims=True)
        buried.append(winding_numbers(shape, cloud.points + 1e-4 * normals) > 0.5)
        assert (winding_numbers(shape, cloud.points[:30] - 1e-4 * normals[:30]) > 0.5).mean() > 0.9
    assert np.mean(buried) < 0.05


@pytest.mark.parametrize("kind", KINDS)
def test_position_alone_does_not_give_the_part(kind):
    clouds = [labelled_cloud(kind, seed) for seed in range(80)]
    points, labels = map(np.concatenate, zip(*clouds[:60], strict=True))
    known, scores = KDTree(points), []
    for cloud, truth in clouds[60:]:
        votes = labels[known.query(cloud, 9)[1]]
        guess = np.eye(4)[votes].sum(axis=1).argmax(axis=1)
        pairs = [(guess == part, truth == part) for part in np.unique(truth)]
        scores.append(np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs]))
    assert np.mean(scores) < 0.75


def test_an_unknown_kind_names_the_known_ones():
    with pytest.raises(ZooError, match="chair, table"):
        generate("teapot", 0)


def test_a_collection_reads_back_as_generated(tmp_path):
    paths = write_collection(tmp_path, ["chair", "lamp"], 10, seed=2)
    folders = [path.parent.relative_to(tmp_path).as_posix() for path in paths]
    assert folders[:10] == ["chair/train"] * 7 + ["chair/val"] + ["chair/test"] * 2
    made, shape = generate("lamp", 2_000_009), read_shape(paths[-1])
    np.testing.assert_allclose(shape.points, made.shape.points, atol=1e-6)
    np.testing.assert_array_equal(shape.triangles, made.shape.triangles)
    np.testing.assert_array_equal(np.loadtxt(paths[-1].with_suffix(".seg")), made.shape.labels)
    keypoints = np.loadtxt(paths[-1].with_suffix(".keypoints"))
    np.testing.assert_allclose(keypoints, made.keypoints, atol=1e-6)


def test_only_training_shapes_are_shuffled_and_withheld(tmp_path):
    paths = write_collection(tmp_path, "chair", 60, shuffle=True, withhold=0.5)
    segments, keypoints, renamed = [], [], []
    for number, path in enumerate(paths):
        made, ids = generate("chair", number), np.loadtxt(path.with_suffix(".seg"), int)
        truth, marked = made.shape.labels, np.loadtxt(path.with_suffix(".keypoints"), ndmin=2)
        if path.parent.name != "train":
            np.testing.assert_array_equal(ids, truth)
            np.testing.assert_allclose(marked, made.keypoints, atol=1e-6)
            continue
        pairs = np.unique(np.stack([truth, ids], axis=1), axis=0)
        kept = pairs[pairs[:, 1] >= 0]
        assert len(pairs) == len(set(truth))
        assert len(kept) == len(set(kept[:, 1])) > 0
        present = made.keypoints[np.isfinite(made.keypoints[:, 0])]
        assert KDTree(present).query(marked)[0].max() < 1e-5
        segments.append(len(kept) / len(pairs))
        keypoints.append(len(marked) / len(present))
        renamed.append((kept[:, 0] != kept[:, 1]).any())
    assert np.mean(segments) == pytest.approx(0.5, abs=0.07)
    assert np.mean(keypoints) == pytest.approx(0.5, abs=0.03)
    assert np.mean(renamed) > 0.5


def test_clouds_have_mixed_sizes_and_a_label_for_each_point(tmp_path):
    paths = write_collection(tmp_path, "table", 6, points=(100, 300))
    sizes = [len(read_shape(path).points) for path in paths]
    assert len(set(sizes)) > 3 and min(sizes) >= 100 and max(sizes) <= 300
    assert sizes == [len(np.loadtxt(path.with_suffix(".seg"))) for path in paths]


def test_rooms_are_upright_furnished_and_in_metres():
    ceilings = []
    for seed in range(12):
        room = generate_room(seed, density=60)
        assert room.colours.shape == room.points.shape and room.colours.dtype == np.uint8
        assert np.unique(room.labels).tolist() == list(room.label_names)
        names = np.array(list(room.label_names.values()))
        assert len(set(names)) == len(names) > 8
        assert {"floor_1", "wall_4"} <= set(names)
        assert np.abs(room.points[names[room.labels] == "floor_1", 2]).max() < 0.05
        assert 2.4 < room.bounds[1, 2] < 3.5
        ceilings.append("ceiling_1" in names)
    assert 0 < sum(ceilings) < 12
    np.testing.assert_array_equal(generate_room(11, density=60).points, room.points)


def test_a_scanned_room_keeps_its_labels_on_its_surfaces_and_loses_its_ceiling():
    from scipy.spatial import KDTree

    room = next(r for r in map(generate_room, range(9)) if "ceiling_1" in r.label_names.values())
    scan = scanned(room, 0, count=20_000)
    gaps, nearest = KDTree(room.points).query(scan.points)
    assert len(scan.points) == 20_000 and 0.002 < np.median(gaps) < 0.04
    assert np.mean(room.labels[nearest] == scan.labels) > 0.9
    ceiling = list(room.label_names.values()).index("ceiling_1")
    assert np.mean(scan.labels == ceiling) < 0.5 * np.mean(room.labels == ceiling)
