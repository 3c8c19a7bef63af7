from dataclasses import replace

import numpy as np
import pytest

from zoo.datasets.generated import generate
from zoo.errors import InputError
from zoo.geometry.poses import facing_turn, turn
from zoo.geometry.render import UP_FRAMES
from zoo.geometry.sampling import sample
from zoo.geometry.shape import Shape
from zoo.geometry.views import Rig, part_boxes, photograph

RIG = Rig(tuple((20 + 90 * quarter, 25) for quarter in range(4)), 32)
CHAIR = generate("chair", 1).shape


def difference(first, second):
    return np.abs(first.astype(float) - second).mean()


def z_up(shape, angle=0.0):
    return replace(shape, points=shape.points @ UP_FRAMES["y"].T @ turn("z", np.array([angle]))[0])


def test_views_ignore_unit_origin_winding_and_up_axis():
    moved = replace(z_up(CHAIR), triangles=CHAIR.triangles[:, ::-1])
    moved = replace(moved, points=moved.points * 25.4 + 3e6)
    views = photograph(CHAIR, RIG, "y").views
    assert views.shape == (4, 32, 32, 3) and views.mean() > 10
    assert difference(views, photograph(moved, RIG, "z").views) < 0.1


@pytest.mark.parametrize("angle", [0.3, 1.9, 4.0])
def test_any_facing_only_shifts_the_ring(angle):
    views, turned = (photograph(z_up(CHAIR, a), RIG).views for a in (0, angle))
    assert min(difference(views, np.roll(turned, shift, axis=0)) for shift in range(4)) < 0.1
    assert RIG.codes() == [0, 0, 0, 0]
    assert replace(RIG, aligned=True).codes() == [0, 1, 2, 3]


def test_walls_decide_the_facing_and_slanted_pairs_cancel():
    angles = np.array([0, np.pi / 2, np.pi, 0.2, -0.2]) + 0.4
    normals = np.array([*((np.cos(a), np.sin(a), 0) for a in angles), (0, 0, 1), (np.nan,) * 3])
    found = facing_turn(normals, np.array([1, 2, 1, 3, 3, 50, np.nan]))
    np.testing.assert_allclose(found, turn("z", np.array([-0.4]))[0], atol=1e-9)


def test_a_cloud_looks_like_its_mesh_and_keeps_its_row_numbers():
    points = sample(CHAIR, 20000).points
    points[::2] = np.nan
    taken = photograph(Shape(points), RIG, "y")
    mesh = photograph(CHAIR, RIG, "y").views
    assert difference(taken.views, mesh) < 0.5 * mesh.mean()
    assert (taken.elements[taken.elements >= 0] % 2 == 1).all()


def test_polygons_give_face_numbers():
    points = np.array([[0, 0, 0], [1, 0, 0], [1, 0, 1], [0, 0, 1.0]])
    quad = Shape(points, np.array([[0, 1, 2], [0, 2, 3]]), np.array([0, 0]))
    assert set(np.unique(photograph(quad, RIG).elements)) == {-1, 0}


@pytest.mark.parametrize(
    "shape",
    [Shape(np.ones((60, 3))), Shape(np.outer(range(3), [1.0, 0, 0]), np.array([[0, 1, 2]]))],
)
def test_a_shape_with_nothing_to_see_is_refused(shape):
    with pytest.raises(InputError, match="to see"):
        photograph(shape, RIG)


def test_part_boxes_follow_the_papers_rule():
    elements = np.full((10, 20), -1)
    elements[0:2, 0:20] = 0  # A top.
    elements[2:10, 0:2] = 1  # Three legs, of 16, 8 and 6 pixels: the last is under 0.45 of 16.
    elements[2:6, 8:10] = 2
    elements[2:5, 14:16] = 1
    elements[9, 19] = 3  # Not annotated.
    boxes = part_boxes(elements, np.array([7, 4, 4, -1]))
    expected = np.array([[0, 0, 20, 2], [0, 2, 2, 10], [8, 2, 10, 6]]) / [20, 10, 20, 10]
    np.testing.assert_allclose(boxes, expected)
    assert part_boxes(elements, np.full(4, -1)).shape == (0, 4)
