"""Transfer and paintings, with a stand-in for a parts model that knows the true regions."""

import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from tests.geometry.creatures import creature, regions, sphere
from zoo.errors import InputError, ZooError
from zoo.geometry.formats import read_shape
from zoo.geometry.shape import Shape
from zoo.tasks.painting import element_centres
from zoo.tasks.predictor import Options
from zoo.tasks.transfer import Painting, Transfer, read_painting


class Regions:
    def atoms(self, shape, options):
        centres = element_centres(shape)
        middle = np.nanmean(shape.points, axis=0)
        atoms = np.eye(6, dtype=np.float32)[regions(np.nan_to_num(centres - middle))]
        return np.where(np.isfinite(centres).all(axis=1, keepdims=True), atoms, np.nan)

    def predict(self, shape, options):
        return SimpleNamespace(
            shape=shape, atoms=self.atoms(shape, options), unfamiliar=False, up="y"
        )


def carrier(shape, array, **settings):
    return Transfer(Regions(), shape, Painting.of(array, shape), Options(), **settings)


def parts(shape):
    return Regions().atoms(shape, Options()).argmax(axis=1)


@pytest.mark.parametrize("method", ["map", "projection"])
def test_labels_keep_their_ids(method):
    ids, source, target = np.array([70, 3, -1, 12, 3]), creature(0)[0], creature(1, 1, 900)[0]
    result = carrier(source, ids[parts(source)], method=method)(target)
    np.testing.assert_array_equal(result.labels, ids[parts(target)])


def test_a_painting_may_be_finer_than_the_parts():
    source, target = sphere(), sphere(900, seed=1)
    carry = carrier(source, element_centres(source)[:, 2] > 0)
    found = carry(replace(target, points=target.points * 50 + 1e6)).labels
    assert np.mean(found == (element_centres(target)[:, 2] > 0)) > 0.97


@pytest.mark.parametrize("method", ["map", "projection"])
@pytest.mark.parametrize("count", [300, 6000])
def test_values_keep_their_size(method, count):
    sizes, source, target = np.array([-500, 0.25, 7, 1e4, 3]), sphere(), sphere(count, seed=1)
    result = carrier(source, sizes[parts(source)], method=method)(target)
    np.testing.assert_allclose(result.data, sizes[parts(target)], atol=0.2)
    assert result.per == "face"


def test_values_on_vertices_are_interpolated():
    source, target = sphere(100), sphere(2000, seed=1)
    result = carrier(source, source.points[:, :2] + 10)(target)
    assert result.per == "vertex"
    assert np.abs(result.data - 10 - target.points[:, :2]).mean() < 0.04


def test_a_shape_maps_onto_itself():
    shape, values = sphere(400), np.random.default_rng(0).normal(size=400)
    result = carrier(shape, values, dense_map=True)(shape)
    np.testing.assert_array_equal(result.map, np.arange(400))
    np.testing.assert_allclose(result.data, values)


@pytest.mark.parametrize("method", ["map", "projection"])
def test_points_without_a_position_get_no_answer(method):
    source, cloud = sphere(), Shape(np.vstack([[np.nan] * 3, sphere(500, seed=2).points]))
    labelled = carrier(source, parts(source), method=method, dense_map=True)(cloud).json()
    assert labelled["labels"][0] == labelled["map"][0] == -1
    assert min(labelled["labels"][1:]) == 0
    measured = carrier(cloud, cloud.points[:, 0], method=method)(cloud).json()
    assert json.loads(json.dumps(measured, allow_nan=False))["values"].count(None) == 1


def test_polygons_and_loose_vertices_each_get_a_result():
    ball = sphere(300)
    faces = np.arange(len(ball.triangles)) // 2
    target = Shape(np.vstack([ball.points, [0, 1.01, 0]]), ball.triangles, faces)
    assert len(carrier(ball, parts(ball))(target).labels) == target.face_count
    assert carrier(ball, ball.points[:, 1])(target).data[-1] > 0.9


def test_written_results_read_back(tmp_path):
    shape = sphere(200)
    for data, suffix in ((parts(shape), ".seg"), (np.full(200, 5.0), ".values")):
        result = carrier(shape, data, dense_map=True)(shape)
        for ending, write in result.writers().items():
            write(tmp_path / f"a{ending}")
        again = read_painting(tmp_path / f"a{suffix}", read_shape(tmp_path / "a.ply"))
        assert again.is_labels == (suffix == ".seg")
        np.testing.assert_allclose(again.data, data)
        np.testing.assert_array_equal(np.loadtxt(tmp_path / "a.map"), result.map)


@pytest.mark.parametrize(
    ("name", "row", "kind", "labels"),
    [
        ("a.seg", "3", None, True),
        ("a.seg", "3.000", None, True),
        ("a.seg", "0.5", None, False),
        ("a.txt", "3", None, True),
        ("a.txt", "3", "values", False),
        ("a.txt", "3.0", None, False),
        ("a.txt", "3.0", "labels", True),
        ("a.csv", "1e-3", None, False),
        ("a.csv", "255,0,17", None, False),
        ("a.txt", "arm", None, True),
    ],
)
def test_labels_are_told_from_values(tmp_path, name, row, kind, labels):
    shape = sphere(60)
    (tmp_path / name).write_text(f"{row}\r\n" * shape.face_count)
    painting = read_painting(tmp_path / name, shape, kind)
    assert painting.is_labels == labels
    assert len(painting.data) == shape.face_count


def test_bad_paintings_are_refused(tmp_path):
    shape = sphere(60)
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    np.save(tmp_path / "short.npy", np.ones(7))
    (tmp_path / "short.seg").write_text("1\n" * 7)
    (tmp_path / "short.txt").write_text("1.5\n" * 7)
    causes = {"objects.npy": "not an array of numbers", "absent.txt": "absent.txt"}
    for name, cause in (
        causes | {f"short.{e}": "7 .* 116 faces" for e in ("npy", "seg", "txt")}
    ).items():
        with pytest.raises(InputError, match=cause):
            read_painting(tmp_path / name, shape)
    with pytest.raises(InputError, match="whole number"):
        Painting.of(np.full(60, 0.5), shape, "labels")
    with pytest.raises(ZooError, match="no atoms"):
        Transfer(object(), shape, Painting.of(np.ones(60), shape), Options())
