import numpy as np
import pytest
import trimesh
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from scipy.spatial.transform import Rotation

from zoo.datasets.generated import generate_room
from zoo.geometry.sampling import element_weights
from zoo.geometry.shape import Shape
from zoo.report.blocks import Curves, Matrix, Scene, Views
from zoo.report.cutaway import find_cutaway
from zoo.report.figure import figure_of
from zoo.report.palette import GREY, label_colours, value_colours
from zoo.report.summaries import attention_of, confusion_of, curve_points, ticks


def test_label_colours_are_distinct_and_do_not_depend_on_the_other_labels():
    colours = label_colours(np.arange(-1, 1024))
    assert tuple(colours[0]) == GREY
    assert len(np.unique(colours, axis=0)) == 1025
    assert pdist(colours[:301]).min() > 14
    np.testing.assert_array_equal(label_colours(np.array([20, 3], np.uint8)), colours[[21, 4]])
    assert label_colours(np.array([2**40, -7])).shape == (2, 3)


def test_value_colours_brighten_with_the_value_and_are_grey_without_one():
    colours = value_colours(np.array([1.0, 2.0, 3.0, np.nan]))
    assert (np.diff(colours[:3].sum(axis=1, dtype=int)) > 0).all()
    assert tuple(colours[3]) == GREY


def test_decimation_keeps_the_surface_and_where_each_face_came_from():
    ball = trimesh.creation.icosphere(5)
    figure = figure_of(Scene("", Shape(ball.vertices * 3 + 1e7, ball.faces)), 2000, 0)
    assert 1000 < len(figure.triangles) <= 2000
    area = element_weights(Shape(figure.points, figure.triangles)).sum()
    assert area == pytest.approx(4 * np.pi, rel=0.03)
    centres = figure.points[figure.triangles].mean(axis=1)
    assert np.linalg.norm(centres - ball.triangles_center[figure.elements], axis=1).max() < 0.15
    assert np.linalg.norm(figure.points - ball.vertices[figure.vertices], axis=1).max() < 0.15


def test_decimation_keeps_a_rod_thinner_than_its_grid():
    rod = trimesh.creation.cylinder(0.005, 2, sections=2000).apply_translation([0.3, 0.2, 0])
    shape = trimesh.util.concatenate([rod, trimesh.creation.box([0.1] * 3)])
    figure = figure_of(Scene("", Shape(shape.vertices, shape.faces)), 500, 0)
    areas = element_weights(Shape(figure.points * figure.size, figure.triangles))
    assert areas[figure.elements < len(rod.faces)].sum() > 0.6 * rod.area


@pytest.mark.parametrize("count", [1500, 50_000])
def test_a_cloud_is_sampled_fairly_without_its_gaps_and_strays(count):
    points = np.random.default_rng(0).random((count, 3))
    points = points[np.argsort(points[:, 0])]
    points[::3], points[1] = np.nan, 1e6
    figure = figure_of(Scene("", Shape(points)), 0, 1000)
    restored = figure.points * figure.size + figure.centre
    assert 990 < len(restored) <= 1000
    np.testing.assert_allclose(restored, points[figure.elements], atol=1e-6)
    assert KDTree(restored).query(points[2::3])[0].max() < 0.2


@pytest.mark.parametrize(("seed", "turn"), [(0, 0), (1, 25), (2, 70)])
def test_the_cutaway_takes_the_ceiling_and_near_walls_and_leaves_the_rest(seed, turn):
    room = generate_room(seed, density=200)
    rotation = Rotation.from_euler("z", turn, degrees=True)
    hidden = find_cutaway(rotation.apply(room.points), 2).hidden(rotation.apply([0.4, -0.6, 0.7]))
    shares = {name: hidden[room.labels == i].mean() for i, name in room.label_names.items()}
    assert min(shares.get("ceiling_1", 1), shares["wall_1"], shares["wall_2"]) > 0.85
    assert max(shares["wall_3"], shares["wall_4"]) < 0.25
    assert shares["floor_1"] == 0


def test_ticks_are_few_and_enclose_the_values():
    assert ticks(np.array([0.0, 0.1])) == [0, 0.02, 0.04, 0.06, 0.08, 0.1]
    rng = np.random.default_rng(0)
    for _ in range(200):
        values = rng.normal(rng.normal(0, 5), 1, rng.integers(1, 4)) * 10.0 ** rng.integers(-9, 9)
        marks = ticks(values)
        assert marks[0] <= values.min() <= values.max() <= marks[-1]
        assert 2 <= len(marks) <= 8


def test_a_long_curve_keeps_its_spike():
    y = np.zeros(50_000)
    y[31_337] = 9
    x, lines = curve_points(Curves("", np.arange(len(y)), {"loss": y}, "", ""))
    assert len(x) < 700 and x[lines[0].argmax()] == 31_337


def test_a_large_matrix_keeps_its_confused_classes():
    values = 4 * np.eye(200)
    values[150, 199] = 12
    shown = confusion_of(Matrix("", [str(n) for n in range(200)], values))
    row, column = shown.names.index("150"), shown.names.index("199")
    assert (shown.texts[row][column], shown.shares[row, column]) == ("12", 0.75)
    assert "200" in shown.note


def test_attention_rows_follow_their_boxes_and_columns_their_patterns():
    rng = np.random.default_rng(0)
    boxes, weights = rng.random((2, 6, 4)), rng.random((2, 6))
    alpha, beta = rng.random((2, 6, 90)), rng.random(90)
    region, pattern = weights[1].argmax(), beta.argmax()
    alpha[1, region, pattern] = 5
    shown = attention_of(Views("", np.zeros((2, 8, 8), np.uint8), boxes, weights, alpha, beta))
    np.testing.assert_array_equal(shown.boxes[1, 0], boxes[1, region])
    assert shown.alpha[3, 0] == shown.beta[0] == 1
