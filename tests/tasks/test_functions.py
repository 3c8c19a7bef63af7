import shutil
from dataclasses import replace

import numpy as np
import pytest

import zoo
from tests.geometry.creatures import creature, placed, regions, sphere
from zoo.deploy.server import Server
from zoo.geometry.formats import write_ply
from zoo.geometry.shape import Shape
from zoo.models.dictionaries.residual import Overlaps
from zoo.tasks.functions import Functions

SMALL = [
    "Functions.stand_in = 500",
    "Functions.basis = 40",
    "Functions.points = 128",
    "Functions.batch_size = 4",
    "ResidualBackbone.width = 24",
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Training shapes that are each meshed differently, and test shapes with one connectivity."""
    root = tmp_path_factory.mktemp("creatures")
    for pose in range(6):
        write_ply(root / f"train/{pose}.ply", creature(pose, pose, 1200 + 100 * pose)[0])
    for pose in range(6, 9):
        write_ply(root / f"test/{pose}.ply", creature(pose, count=1500)[0])
    return root


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    settings = [*SMALL, "Functions.atoms = 8", "Functions.eigenfunctions = 8", "train.steps = 200"]
    return zoo.load(zoo.train("functions", data, tmp_path_factory.mktemp("run"), gin=settings))


def test_labels_values_and_the_map_land_on_a_remeshed_copy(model):
    (source, here), (target, there) = creature(10, 10), creature(11, 11, 4000)
    target = replace(target, points=target.points * 250 - 1e5)
    painted, right = (regions(p[s.triangles].mean(1)) for s, p in ((source, here), (target, there)))
    result = model.transfer(source, painted, dense_map=True)(target)
    assert np.mean(result.labels == right) > 0.94
    assert np.linalg.norm(source.points[result.map] - placed(there, 10), axis=1).mean() < 0.15
    assert not result.unfamiliar
    for method, limit in (("map", 5), ("projection", 15)):
        carried = model.transfer(source, 100 * here[:, 0] + 1000, method=method)(target)
        assert np.abs(carried.data - 100 * there[:, 0] - 1000).mean() < limit


def test_a_cloud_is_a_target_too(model):
    (source, here), (target, there) = creature(10, 10), creature(12, 12, 6000)
    found = model.transfer(source, regions(here))(Shape(target.points)).labels
    assert np.mean(found == regions(there)) > 0.9


def test_atoms_ignore_order_unit_and_origin(model):
    shape = creature(10, 10)[0]
    order = np.random.default_rng(0).permutation(len(shape.points))
    copy = Shape(shape.points[order] * 1000 + 3e6, np.argsort(order)[shape.triangles][::-1])
    first, second = model.predict(shape), model.predict(copy)
    assert first.explained > 85
    assert np.abs(first.atoms - second.atoms[::-1]).mean() < 0.02


def test_another_kind_of_shape_is_unfamiliar(model):
    assert model.predict(sphere()).json()["unfamiliar"]


def test_evaluate_scores_the_map_only_with_a_ground_truth(model, data, tmp_path):
    scored = model.evaluate(data).metrics
    assert (scored["shapes"], scored["pairs"]) == (3, 2)
    assert scored["geodesic_error"] < 0.02
    for name in ("0.ply", "1.ply"):
        shutil.copy(data / "train" / name, tmp_path)
    unscored = model.evaluate(tmp_path, "all").metrics
    assert unscored["geodesic_error"] is None
    assert "ground truth" in unscored["note"]


def test_signatures_weigh_by_area_and_ignore_padding(model):
    signatures = Functions.signatures(network := model.keras_model())
    assert len(network.backbone.firsts) == 7
    rng = np.random.default_rng(0)
    points, values = rng.random((1, 60, network.channels), "f4"), rng.random((1, 60, 1), "f4")
    areas = points[0, :50, -1] / points[0, :50, -1].sum()
    points[:, 50:] = np.nan
    atoms = signatures["serving_default"].function(points, np.int32([50]))["dictionary"].numpy()[0]
    np.testing.assert_allclose(areas @ atoms[:50] ** 2, 1, rtol=1e-4)
    found = signatures["project"].function(points, np.int32([50]), values)["coefficients"]
    weighted = atoms[:50].T * areas
    expected = network.solver.solve((weighted @ atoms[:50])[None], weighted @ values[:, :50])
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_overlaps_counts_what_is_not_orthogonal():
    a, b = np.float32([1, 1, -1, -1]), np.float32([1, -1, 1, -1])
    assert float(Overlaps()(np.stack([a, b], axis=1)[None])) == 0
    assert float(Overlaps(3.0)(np.stack([a, a], axis=1)[None])) == pytest.approx(3)


def test_a_served_model_transfers_as_the_local_one(model, tmp_path):
    zoo.export(model.folder, tmp_path, "functions")
    (source, here), target = creature(10, 10), creature(7, count=1500)[0]
    with (
        Server(tmp_path, port=0, rest_port=0) as server,
        zoo.Client(server.address, "functions") as client,
    ):
        served = client.transfer(source, regions(here), dense_map=True)(target)
    assert served.json() == model.transfer(source, regions(here), dense_map=True)(target).json()


def test_the_papers_config_trains_and_projects(data, tmp_path):
    paper = zoo.load(zoo.train("paper/functions", data, tmp_path, gin=[*SMALL, "train.steps = 2"]))
    shape, places = creature(10, 10)
    assert paper.predict(shape).atoms.shape == (shape.face_count, 10)
    result = paper.transfer(shape, np.full(len(places), 42.0), dense_map=True)(shape)
    np.testing.assert_allclose(result.data, 42, rtol=1e-4)
    assert np.mean(result.map == np.arange(len(places))) > 0.99
