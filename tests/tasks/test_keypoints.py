from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.stats import mannwhitneyu

import zoo
from zoo.datasets.generated import generate, write_collection
from zoo.datasets.keypoints import read_keypoints
from zoo.errors import InputError
from zoo.geometry.poses import turn, upright
from zoo.geometry.sampling import sample
from zoo.geometry.shape import Shape
from zoo.models.dictionaries.keypoints import assign, bumps, peaks
from zoo.tasks import keypoint_metrics as metrics
from zoo.tasks.keypoint_atoms import reduce_atoms

SMALL = ["train.steps = 340", "Keypoints.points = 256", "LocalBackbone.support = 256"]
SMALL += ["LocalBackbone.centres = 32", "LocalBackbone.rounds = 1"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("chairs")
    write_collection(root, "chair", 60, points=(700, 900), shuffle=True, withhold=0.3, val=0)
    return root


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    return zoo.load(zoo.train("keypoints", data, tmp_path_factory.mktemp("run"), gin=SMALL, up="y"))


@pytest.fixture(scope="module")
def chair():
    return sample(generate("chair", 999).shape, 900).points


def test_pck_under_both_matchings():
    distances = np.array([[[0.005, 1], [1, 0.035]]] * 2 + [[[1, 0.015], [np.nan, np.nan]]])
    assert metrics.pck(metrics.per_shape_errors(distances))[[0, 1, 2, 4]].tolist() == [
        0,
        40,
        60,
        100,
    ]
    assert metrics.pck(metrics.per_category_errors(distances))[[2, 4, 10]].tolist() == [40, 80, 80]
    assert metrics.pck(metrics.per_category_errors(distances[:2, :, :1]))[10] == 50


def test_auc_matches_scipy():
    rng = np.random.default_rng(0)
    scores, present = rng.integers(0, 5, 60), rng.random(60) < 0.7
    expected = mannwhitneyu(scores[present], scores[~present]).statistic
    assert metrics.auc(scores, present) == pytest.approx(
        expected / present.sum() / (~present).sum()
    )
    assert metrics.auc(scores, np.ones(60, bool)) is None


def test_shuffled_annotations_are_not_taken_for_ordered_ones():
    rng = np.random.default_rng(0)
    keypoints = rng.random((10, 3)) + rng.normal(0, 0.03, (8, 10, 3))
    assert metrics.in_one_order(keypoints)
    assert not metrics.in_one_order(np.stack([rng.permutation(rows) for rows in keypoints]))


def test_assignment_matches_scipy_where_the_best_is_clear():
    rng = np.random.default_rng(0)
    costs = rng.random((4, 5, 7), np.float32) + 9
    for table in costs:
        table[np.arange(5), rng.permutation(7)[:5]] -= 9
    marked = np.arange(5) < np.array([[5], [3], [1], [0]])
    for table, real, chosen in zip(costs, marked, assign(costs, marked).numpy(), strict=True):
        np.testing.assert_array_equal(np.nonzero(chosen), linear_sum_assignment(table[real]))


def test_a_peak_is_found_between_the_points():
    grid = np.stack(np.meshgrid(*[np.arange(12) * 0.02] * 2, [0]), -1).reshape(1, -1, 3)
    grid, mark = grid.astype(np.float32), np.float32([[[0.109, 0.091, 0]]])
    atom = bumps(grid, mark, 0.001)
    assert np.linalg.norm(peaks(grid, atom, 0) - mark) > 0.012
    assert np.linalg.norm(peaks(grid, atom, 0.06) - mark) < 0.002


def test_duplicates_are_joined_and_close_neighbours_are_not():
    # Atoms 0 and 1 share one keypoint, 2 lies beside it but is marked with both, and 3 is stray.
    together = np.array([[40, 0, 28, 0], [0, 30, 21, 0], [28, 21, 70, 1], [0, 0, 1, 1]], float)
    found = np.array([[40, 35, 40, 0], [30, 30, 30, 0], [70, 60, 70, 0], [0, 0, 0, 1]], float)
    assert reduce_atoms(together, found, 2) == [[0, 1], [2]]
    assert len(reduce_atoms(together, found, 4)) == 4


def test_it_learns_the_full_set_from_partial_unordered_marks(model, data):
    scores = model.evaluate(data).metrics
    assert scores["shapes"] == 12
    assert 75 < scores["per_category_pck"] <= scores["per_shape_pck"]
    assert scores["presence_auc"] > 0.85
    unordered = model.evaluate(data, "train").metrics
    assert unordered["per_category_pck"] is None
    assert unordered["per_shape_pck"] > 75


def test_results_are_in_the_files_own_coordinates(model, chair):
    result, origin = model.predict(chair), np.array([5e5, 4e6, 100])
    shuffled = np.random.default_rng(0).permutation(chair)
    moved = model.predict(np.vstack([1000 * shuffled + origin, [np.nan] * 3]))
    np.testing.assert_allclose((moved.keypoints - origin) / 1000, result.keypoints, atol=2e-3)
    turned = model.predict(chair @ upright("y", "z"), up="z")
    gaps = np.linalg.norm(turned.keypoints @ upright("z", "y") - result.keypoints, axis=1)
    assert np.median(gaps) < 0.01
    assert not result.unfamiliar


def test_a_z_up_chair_that_faces_another_way_is_stood_up(model, chair):
    pose = turn("y", np.array([2.2]))[0] @ upright("y", "z")
    result, turned = model.predict(chair), model.predict(chair @ pose)
    assert (result.up, turned.up) == ("y", "z")
    assert np.median(np.linalg.norm(turned.keypoints @ pose.T - result.keypoints, axis=1)) < 0.03


def test_odd_shapes(model):
    ball = np.random.default_rng(0).normal(size=(900, 3))
    assert model.predict(ball / np.linalg.norm(ball, axis=1, keepdims=True)).unfamiliar
    assert np.isfinite(model.predict(ball[:2]).keypoints).all()
    with pytest.raises(InputError, match="one place"):
        model.predict(Shape(np.ones((5, 3))))


def test_a_written_result_is_an_annotation(model, chair, tmp_path):
    result = model.predict(chair)
    result = replace(result, scores=np.arange(len(result.scores)) % 2)
    result.writers()[".keypoints"](tmp_path / "a.keypoints")
    written = read_keypoints(tmp_path / "a.keypoints")
    np.testing.assert_array_equal(written[1::2], result.keypoints[1::2])
    assert np.isnan(written[::2]).all()


def test_the_export_ignores_padding_and_answers_as_the_run_does(model, chair, tmp_path):
    exported = zoo.load(zoo.export(model.folder, tmp_path, "chairs"))
    expected = model.predict(chair)
    padded = np.vstack([7 * chair + 3, np.full((50, 3), np.nan)])[None].astype(np.float32)
    outputs = exported.predictor.run(
        "serving_default", {"points": padded, "counts": np.int32([900])}
    )
    np.testing.assert_allclose((outputs["keypoints"][0] - 3) / 7, expected.keypoints, atol=2e-3)
    np.testing.assert_allclose(outputs["scores"][0], expected.scores, atol=0.01)
    np.testing.assert_allclose(outputs["dictionary"][0, :900].sum(axis=0), 1, atol=1e-4)


def test_the_papers_config_trains_and_answers(data, chair, tmp_path):
    small = ["train.steps = 2", "train.jit = False", "Keypoints.points = 64"]
    small += ["Keypoints.batch_size = 2", "PointNet.global_widths = (8, 16)"]
    result = zoo.load(zoo.train("paper/keypoints", data, tmp_path, gin=small)).predict(chair)
    assert result.keypoints.shape == (10, 3)
    assert np.linalg.norm(result.keypoints[:, None] - chair, axis=2).min(axis=1).max() < 1e-5
