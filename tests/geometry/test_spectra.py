from dataclasses import replace

import numpy as np
import potpourri3d
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from tests.geometry.creatures import creature, directions, sphere
from zoo.datasets import spectra as stored
from zoo.errors import InputError
from zoo.geometry.descriptors import Features, handedness, heat_signature, wave_signature
from zoo.geometry.shape import Shape
from zoo.geometry.spectra import spectrum


def small(shape):
    return spectrum(shape, 600, 30)


def soup(shape):
    corners = shape.points[shape.triangles].reshape(-1, 3)
    return Shape(corners, np.arange(len(corners)).reshape(-1, 3))


@pytest.fixture(scope="module")
def animal():
    shape = creature(0)[0]
    return shape, small(shape)


BALLS = {
    "mesh": lambda: sphere(),
    "cloud": lambda: Shape(directions(4000)),
    "strays": lambda: Shape(np.vstack([directions(3000), directions(30, seed=1) * 40])),
    "soup": lambda: soup(sphere()),
    "coarse": lambda: sphere(150),
    "huge": lambda: Shape(*(lambda m: (m.vertices, m.faces))(trimesh.creation.icosphere(7))),
}


@pytest.mark.parametrize("form", BALLS)
def test_a_sphere_has_its_known_spectrum(form):
    found = small(BALLS[form]())
    degrees = np.repeat([0, 1, 2, 3], [1, 3, 5, 7])
    expected = 4 * np.pi * degrees * (degrees + 1)
    np.testing.assert_allclose(found.values[:16], expected, rtol=0.06, atol=1e-3)
    gram = found.vectors.T @ (found.vectors * found.mass[:, None])
    np.testing.assert_allclose(gram, np.eye(30), atol=1e-3)
    assert found.size**2 == pytest.approx(4 * np.pi, rel=0.05)
    assert (found.normals * found.points).sum(axis=1).min() > 0.25  # The radius is 0.28.
    assert len(found.points) <= 1200 and len(found.dense) <= 80_000


def test_a_rectangle_of_two_triangles_has_its_known_spectrum():
    corners = np.array([[0.0, 0, 0], [2, 0, 0], [2, 1, 0], [0, 1, 0]])
    found = small(Shape(corners, np.array([[0, 1, 2], [0, 2, 3]])))
    np.testing.assert_allclose(found.values[1:5], np.pi**2 * np.array([0.5, 2, 2, 2.5]), rtol=0.08)


def test_order_winding_soup_and_junk_change_nothing(animal):
    shape, expected = animal
    rng = np.random.default_rng(0)
    order = rng.permutation(len(shape.points))
    faces = rng.permuted(rng.permutation(np.argsort(order)[shape.triangles]), axis=1)
    count = len(order)
    junk = np.vstack([faces[:5], [[0, 0, 1], [0, 1, count]]])
    points = np.vstack([shape.points[order], [np.nan] * 3, [0, 0, 0]])
    for copy in (Shape(points, np.vstack([faces, junk])), soup(shape)):
        found = small(copy)
        np.testing.assert_array_equal(found.points, expected.points)
        np.testing.assert_allclose(found.normals, expected.normals, atol=1e-5)
        np.testing.assert_allclose(found.values, expected.values, rtol=1e-4, atol=1e-4)


def test_unit_origin_turn_and_meshing_change_little(animal):
    other = creature(0, meshing=1, count=4000)[0]
    points = Rotation.random(rng=0).apply(other.points) * 1000 + 5e6
    found = small(replace(other, points=points))
    np.testing.assert_allclose(found.values[1:15], animal[1].values[1:15], rtol=0.06)


def test_pieces_and_fins_make_one_surface():
    ball = sphere(500)
    fin = [[*ball.triangles[0, :2], 1500]]
    points = np.vstack([np.add(ball.points, [x, 0, 0]) for x in (0, 1.9, 6)] + [[0, 0, 1.5]])
    found = small(Shape(points, np.vstack([ball.triangles + 500 * i for i in range(3)] + [fin])))
    assert found.values[1] > 0.05
    assert np.isfinite(found.distances(0)).all()


def test_a_mesh_of_crumbs_is_taken_as_a_cloud():
    corners = sphere().points[sphere().triangles]
    corners += 0.05 * (corners.mean(axis=1, keepdims=True) - corners)
    found = small(Shape(corners.reshape(-1, 3), np.arange(3 * len(corners)).reshape(-1, 3)))
    np.testing.assert_allclose(found.values[1:4], 8 * np.pi, rtol=0.08)


def test_sheets_that_nearly_touch_stay_apart():
    x, y = np.array([0, 1, 1, 0.0]).repeat(2), np.tile([0, 0.3], 4)
    z = np.array([0, 0, 0.002, 0.002]).repeat(2)
    faces = np.array([[[i, i + 2, i + 3], [i, i + 3, i + 1]] for i in (0, 2, 4)]).reshape(-1, 3)
    found = small(Shape(np.stack([x, y, z], axis=1), faces))
    assert found.farthest(2)[1].max() * found.size == pytest.approx(2, rel=0.06)


@pytest.mark.parametrize(
    ("shape", "cause"),
    [
        (Shape(np.eye(3).repeat(30, axis=0)), "3 distinct points"),
        (Shape(np.arange(9.0).reshape(3, 3), np.array([[0, 1, 2]])), "no face has any area"),
        (Shape(np.arange(300.0).reshape(100, 3)), "surface"),
    ],
)
def test_what_is_no_surface_is_refused(shape, cause):
    with pytest.raises(InputError, match=cause):
        small(shape)


def test_the_smallest_cloud_has_an_eigenfunction_for_each_point():
    assert small(Shape(directions(20))).vectors.shape == (20, 20)


def test_geodesics_agree_with_the_heat_method(animal):
    shape, found = animal
    (tip,), (ours,) = found.farthest(1)
    local = found.local(shape.points).astype(float)
    start = np.linalg.norm(local - found.points[tip], axis=1).argmin()
    theirs = potpourri3d.compute_distance(local, shape.triangles, start)
    assert np.abs(found.lift(ours[:, None], shape.points)[:, 0] - theirs).mean() < 0.02


def test_lifting_is_right_to_first_order():
    found, places = small(sphere()), directions(200, seed=5)
    places[0] = np.nan
    lifted = found.lift(found.points, places)
    assert np.isnan(lifted[0]).all()
    np.testing.assert_allclose(lifted[1:], found.local(places[1:]), atol=0.005)


def test_signatures_follow_their_definitions(animal):
    found = animal[1]
    heat, waves = heat_signature(found, 2), wave_signature(found, 2)
    kernel = np.diag(found.vectors * np.exp(-found.values / 3) @ found.vectors.T)
    np.testing.assert_allclose(heat[:, 1], kernel / (found.mass @ kernel), rtol=1e-3)
    band = np.exp(-(np.log(found.values[1:] / 6) ** 2) / (2 * 0.35**2))
    np.testing.assert_allclose(waves[:, 0], found.vectors[:, 1:] ** 2 @ band / band.sum(), 1e-3)


def test_handedness_is_the_side_that_two_gradients_turn_to():
    found = small(sphere())
    clear = np.abs(found.normals[:, 2]) > 0.2
    turns = handedness(found, found.points[:, :2])[clear, 0]
    np.testing.assert_allclose(turns, np.sign(found.normals[clear, 2]), atol=1e-5)


def test_landmarks_take_the_order_of_the_reference(animal):
    rows, tips = Features().unordered(animal[1])
    order = [2, 0, 3, 1]
    found = Features(reference=tips[order].tolist()).of(animal[1])
    assert found.shape[1] == Features().channels
    np.testing.assert_array_equal(found[:, -5:-1], rows[:, -5:-1][:, order])


def test_spectra_are_cached_by_content(monkeypatch):
    first = stored.cached_spectrum(sphere(300), 200, 20)
    monkeypatch.setattr(stored, "spectrum", None)
    again = stored.cached_spectrum(replace(sphere(300), source="other.ply"), 200, 20)
    np.testing.assert_array_equal(first.vectors, again.vectors)
    with pytest.raises(TypeError):
        stored.cached_spectrum(sphere(301), 200, 20)


def test_faust_has_its_customary_split(tmp_path):
    names = ["training/registrations/tr_reg_079", "training/registrations/tr_reg_080", "test/scan"]
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / f"{name}.ply").touch()
    assert [entry.split for entry in stored.function_entries(tmp_path)] == ["train", "test"]
