import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from zoo.datasets.generated import generate
from zoo.errors import InputError
from zoo.geometry.compass import Compass
from zoo.geometry.poses import Stance, cube_rotations, guess_up, survey, turn, upright
from zoo.geometry.sampling import Samples, centred, element_weights, sample
from zoo.geometry.shape import Shape
from zoo.geometry.smoothing import smoothed
from zoo.geometry.spreading import spread

# A quad of area 3, a triangle of area 1, and a triangle of none.
SHEET = Shape(
    np.array([[0, 0, 0], [3, 0, 0], [3, 1, 0], [0, 1, 0], [5, 0, 0]], float),
    np.array([[0, 1, 2], [0, 2, 3], [1, 4, 2], [0, 1, 4]]),
    np.array([0, 0, 1, 2]),
)


def test_a_mesh_is_sampled_evenly_by_area():
    samples = sample(SHEET, 4000)
    assert element_weights(SHEET).tolist() == [3, 1, 0]
    assert np.bincount(samples.elements).tolist() == pytest.approx([3000, 1000], abs=2)
    np.testing.assert_allclose(
        samples.points[samples.elements == 0].mean(0), [1.5, 0.5, 0], atol=0.04
    )
    np.testing.assert_array_equal(samples.points[:, 0] > 3, samples.elements == 1)


def test_a_mesh_without_area_is_refused():
    with pytest.raises(InputError, match="area"):
        sample(Shape(SHEET.points, SHEET.triangles[3:]), 10)


@pytest.mark.parametrize("seed", range(3))
def test_a_clouds_sample_is_fair_and_ignores_order_unit_and_origin(seed):
    rng = np.random.default_rng(seed)
    points, order = rng.random((5000, 3)), rng.permutation(5000)
    points[:10] = np.nan
    first, second = sample(Shape(points), 1000), sample(Shape(points[order] * 1e3 + 5e6), 1000)
    np.testing.assert_array_equal(order[second.elements], first.elements)
    np.testing.assert_allclose(first.points.mean(axis=0), 0.5, atol=0.04)


def test_centring_keeps_the_centimetres_of_map_coordinates():
    points = np.array([[512345.01, 5412345.0, 310], [512345.02, 5412345.01, 310.01]])
    unit, centre, size = centred(points)
    np.testing.assert_allclose(unit.astype(float) * size + centre, points, atol=1e-6, rtol=0)


def test_elements_take_their_samples_mean_or_the_nearest_sample():
    samples = Samples(np.array([[0.5, 0.5, 0], [2.5, 0.5, 0], [4, 0.1, 0]]), np.array([0, 0, 1]))
    found = spread(SHEET, samples, np.array([[1.0, 0], [0.6, 0.4], [0, 1]]))
    np.testing.assert_allclose(found.values(), [[0.8, 0.2], [0, 1], [0.6, 0.4]])
    assert found.largest().tolist() == [0, 1, 0]


def test_smoothing_moves_a_border_onto_the_crease_however_faces_are_wound():
    """A strip folded in the middle, whose doubtful border lies one cell from the fold."""
    along = np.arange(-20, 21.0)
    spine = np.stack([np.minimum(along, 0), np.maximum(along, 0), 0 * along], axis=1)
    points, cells = np.vstack([spine, spine + np.array([0, 0, 4])]), np.arange(40)[:, None]
    triangles = np.stack([cells + np.array([0, 1, 41]), cells + np.array([1, 41, 42])], axis=1)
    belief = np.repeat(np.select([cells < 20, cells < 21], [0.95, 0.6], 0.05), 2, axis=0)
    found = smoothed(Shape(points, triangles.reshape(-1, 3)), np.hstack([belief, 1 - belief]))
    assert found.argmax(axis=1).tolist() == [0] * 40 + [1] * 40


def test_turns_match_scipy():
    for axis in "xyz":
        expected = Rotation.from_euler(axis, 0.7).as_matrix()
        np.testing.assert_allclose(turn(axis, np.array([0.7]))[0].T, expected, atol=1e-12)
        for wanted in "xyz":
            moved = np.eye(3)["xyz".index(axis)] @ upright(axis, wanted)
            assert moved.tolist() == np.eye(3)["xyz".index(wanted)].tolist()
    assert Rotation.from_matrix(cube_rotations()).magnitude().round(3).tolist().count(0) == 1
    assert len(np.unique(cube_rotations(), axis=0)) == 24


def test_a_survey_tells_how_a_collection_stands():
    chairs = [centred(sample(generate("chair", s).shape, 512).points)[0] for s in range(20)]
    spins, tumbles = turn("y", np.arange(20) * 2.4), Rotation.random(20, rng=0).as_matrix()
    assert survey(chairs, "y") == Stance(True, (0,))
    assert survey(list(chairs @ spins), "y") == Stance(True, (0, 2), spin=True)
    assert survey(list(chairs @ tumbles), "y") == Stance(False)


@pytest.mark.parametrize("kind", ["chair", "table", "lamp", "airplane"])
def test_a_collection_tells_its_up_axis(kind):
    clouds = np.array([sample(generate(kind, seed).shape, 512).points for seed in range(12)])
    assert guess_up(list(clouds)) == "y"
    if kind != "airplane":  # It rests on nothing, so the custom wins.
        assert guess_up(list(clouds @ upright("y", "z"))) == "z"


def test_a_compass_turns_other_poses_back_and_leaves_its_own():
    chairs = [centred(sample(generate("chair", s).shape, 1024).points)[0] for s in range(70)]
    compass = Compass.fit(chairs[:60], [Stance(True, (0,))] * 60, "y")
    for number, chair in enumerate(chairs[60:]):
        up = "yz"[number % 2]
        pose = turn("y", np.array([0.8 + number / 2]))[0] @ upright("y", up)
        back, found = compass.other_poses(chair @ pose, None)[0]
        assert found == up
        assert Rotation.from_matrix(pose @ back).magnitude() < 0.06
        for rotation, _ in compass.other_poses(chair, None)[:1]:
            assert Rotation.from_matrix(rotation).magnitude() < 0.06
