from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from tests.geometry.creatures import creature, placed, regions, sphere
from zoo.geometry.bending import Bender, Pairs
from zoo.geometry.descriptors import extremities
from zoo.geometry.maps import Mapper, geodesic_errors, nearest_rows, pulled
from zoo.geometry.spectra import spectrum


@pytest.fixture(scope="module")
def mapper():
    return Mapper(spectrum(creature(0)[0], 600, 40))


def error(mapper, shape, places, atoms=None):
    target = spectrum(shape, 600, 40)
    found = mapper(target, atoms and atoms(mapper.source, target))
    landed = target.lift(pulled(found, mapper.source.points), shape.points)
    return np.linalg.norm(landed - mapper.source.local(placed(places, 0)), axis=1).mean()


@pytest.mark.parametrize("pose", [1, 2])
def test_left_is_told_from_right_whichever_way_the_target_faces(mapper, pose):
    shape, places = creature(pose, meshing=pose, count=3000)
    turned = replace(shape, points=Rotation.random(rng=pose).apply(shape.points) * 40)
    assert error(mapper, turned, places) < 0.02


def test_the_extremities_are_the_head_and_limbs(mapper):
    (shape, places), source = creature(0), mapper.source
    tips = KDTree(source.local(shape.points)).query(source.points[extremities(source, 5)[0]])[1]
    assert sorted(regions(places[tips])) == [0, 1, 2, 3, 4]


def test_a_mirrored_start_is_overruled(mapper):
    shape, places = creature(3, meshing=3)
    assert error(mapper, shape, places, lambda a, b: (a.points, b.points * [-1, 1, 1])) < 0.02


def test_the_atoms_decide_on_a_symmetric_shape():
    a, b = (replace(s, points=s.points * [3, 2, 1]) for s in (sphere(), sphere(seed=1)))
    source, target = spectrum(a, 400, 30), spectrum(b, 400, 30)
    found = Mapper(source)(target, (source.points, target.points))
    assert np.linalg.norm(pulled(found, source.points) - target.points, axis=1).mean() < 0.03


def test_bending_recovers_a_rigid_motion(mapper):
    source, turn = mapper.source, Rotation.random(rng=0)
    target = replace(
        source, points=turn.apply(source.points) + 1, normals=turn.apply(source.normals)
    )
    pairs = Pairs(np.arange(len(source.mass)), np.arange(len(source.mass)), source.mass)
    bender = Bender(source)
    for points, normals in (bender.fitted(target, pairs, 0.05), bender.untwisted(target, pairs)):
        np.testing.assert_allclose(points, target.points, atol=1e-3)
        np.testing.assert_allclose(normals, target.normals, atol=1e-2)


def test_nearest_rows_agree_with_a_tree():
    rng = np.random.default_rng(0)
    queries, rows = rng.normal(size=(300, 12)), rng.normal(size=(200, 12))
    np.testing.assert_array_equal(nearest_rows(queries, rows, 3), KDTree(rows).query(queries, 3)[1])


def test_geodesic_errors_are_a_little_above_the_great_circles():
    ball, truth = sphere(), np.arange(100)
    arcs = np.arccos((ball.points[truth] * ball.points[truth + 100]).sum(axis=1))
    errors = geodesic_errors(ball.points * 7, ball.triangles, truth, np.stack([truth + 100, truth]))
    assert 1 < errors[0].mean() / (arcs.mean() / np.sqrt(4 * np.pi)) < 1.12
    assert not errors[1].any()
