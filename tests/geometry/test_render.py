import math

import numpy as np
import pytest

from zoo.geometry.render import UP_FRAMES, in_unit_ball, orbit, render

NO_FACES = np.zeros((0, 3), int)


def cast_rays(points, triangles, cameras, height, width):
    """Every pixel's ray against every triangle, each by a linear solve."""
    rows, columns = np.mgrid[:height, :width] + 0.5
    pitch = 2 * cameras.half_width / min(height, width)
    plane = np.stack([(columns - width / 2) * pitch, (height / 2 - rows) * pitch, 0 * rows], -1)
    ways = plane / cameras.distance + [0, 0, -1]
    indices, depths = [], []
    for rotation in cameras.rotations:
        a, b, c = (points @ rotation.T)[triangles.T]
        system = np.stack(np.broadcast_arrays(b - a, c - a, -ways[:, :, None]), -1)
        solved = np.linalg.solve(system, (plane[:, :, None] - a)[..., None])[..., 0]
        u, v, depth = np.moveaxis(solved, -1, 0)
        depth = np.where((u >= 0) & (v >= 0) & (u + v <= 1), depth, np.inf)
        depths.append(depth.min(-1))
        indices.append(np.where(np.isfinite(depths[-1]), depth.argmin(-1), -1))
    return np.array(indices), np.array(depths)


@pytest.mark.parametrize("distance", [math.inf, 3.0])
@pytest.mark.parametrize("seed", range(3))
def test_pixels_equal_ray_casting(distance, seed):
    rng = np.random.default_rng(seed)
    points = rng.uniform(-1, 1, (45, 3))
    triangles = np.arange(45).reshape(-1, 3)
    cameras = orbit(rng.uniform(0, 360, 3), rng.uniform(-90, 90, 3), "y", distance, 0.8)
    buffers = render(points, triangles, cameras, (24, 31))
    index, depth = cast_rays(points, triangles, cameras, 24, 31)
    assert 0.2 < (index >= 0).mean() < 1
    np.testing.assert_array_equal(buffers.index, index)
    np.testing.assert_allclose(buffers.depth, depth, atol=1e-4)


def test_cameras_equal_tensorflow_graphics():
    from tensorflow_graphics.geometry.transformation import rotation_matrix_3d
    from tensorflow_graphics.rendering.camera import perspective

    points = np.random.default_rng(0).uniform(-0.5, 0.5, (20, 3))
    cameras = orbit(70, 30, "y", distance=2.5, half_width=1.25)
    turn = rotation_matrix_3d.from_euler(np.radians([0.0, -70, 0])).numpy()
    tilt = rotation_matrix_3d.from_euler(np.radians([30.0, 0, 0])).numpy()
    # Their camera looks along +z, with y down.
    seen = (points @ (tilt @ turn).T - [0, 0, 2.5]) * [1, -1, -1]
    focal, centre = np.full((20, 2), 32 * 2.5 / 1.25), np.full((20, 2), 32.0)
    pixels = perspective.project(seen, focal, centre).numpy()
    np.testing.assert_allclose(cameras.project(points, 64)[0, :, :2], pixels, atol=1e-6)


def test_shared_edges_leave_no_crack_whichever_way_faces_are_wound():
    # Every vertex and edge of this grid passes through pixel centres.
    steps = (np.arange(0, 17, 2) + 0.5) / 8.5 - 1
    points = np.array([(x, 0, z) for x in steps for z in steps])
    corners = [9 * i + j for i in range(8) for j in range(8)]
    triangles = np.array([t for c in corners for t in ((c, c + 1, c + 10), (c, c + 9, c + 10))])
    assert (render(points, triangles, orbit([0, 180], 0), 17).index[:, 1:-1, 1:-1] >= 0).all()


def test_a_cloud_shows_its_nearest_points_and_no_missing_ones():
    points = np.array([[0, 0.5, 0], [0, -0.5, 0], [np.nan, 0, 0], [0.5, 0, 0.5]])
    buffers = render(points, NO_FACES, orbit(0, 0), 41, point_radius=0.1)
    assert set(np.unique(buffers.index)) == {-1, 1, 3}
    assert (buffers.index[0, 20, 20], buffers.index[0, 10, 30]) == (1, 3)
    assert buffers.depth[0, 20, 20] == pytest.approx(-0.6)


def test_faces_with_missing_corners_are_left_out_and_false_indices_refused():
    points = np.array([[-1, 0, -1], [1, 0, -1], [0, 0, 1], [np.nan, 0, 0], [0, np.inf, 0]])
    triangles = np.array([[0, 1, 3], [4, 1, 2], [0, 0, 1], [0, 1, 2]])
    assert set(np.unique(render(points, triangles, orbit(10, 10), 16).index)) == {-1, 3}
    with pytest.raises(ValueError, match="does not exist"):
        render(points, np.array([[0, 1, 5]]), orbit(0, 0), 16)


def test_the_unit_ball_ignores_origin_and_unreferenced_vertices():
    points = np.array([[0, 0, 0], [0.02, 0, 0], [0, 0.02, 0], [50, 50, 50]]) + 5e6
    fitted = in_unit_ball(points, np.array([[0, 1, 2]]))
    np.testing.assert_allclose(np.linalg.norm(fitted[:3], axis=1), 1, atol=1e-5)


@pytest.mark.parametrize("axis", range(3))
def test_up_frames_are_rotations_onto_z(axis):
    frame = UP_FRAMES["xyz"[axis]]
    assert np.linalg.det(frame) == pytest.approx(1)
    np.testing.assert_array_equal(frame[:, axis], [0, 0, 1])
