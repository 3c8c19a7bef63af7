"""From a shape to a scan, to patches, to blocks, and back to instances. None needs TensorFlow."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import trimesh

from zoo.datasets.generated import generate_room
from zoo.errors import InputError
from zoo.geometry import patch_kernels
from zoo.geometry.merging import atom_votes, merge, pooled
from zoo.geometry.patch_rows import OTHERS, PLACE, TRAITS, patch_rows
from zoo.geometry.patches import over_segment
from zoo.geometry.poses import upright
from zoo.geometry.room_blocks import patch_blocks, point_blocks, point_channels, room_extent
from zoo.geometry.scans import METRES, element_labels, scan_of
from zoo.geometry.shape import Shape


@pytest.fixture(scope="module")
def room():
    return generate_room(0, density=200)


@pytest.fixture(scope="module")
def cut(room):
    scan = scan_of(room)
    return scan, *over_segment(scan.points, scan.colours)


def test_importing_needs_no_tensorflow():
    code = "import sys, zoo.geometry.room_blocks, zoo.geometry.merging, zoo.datasets.rooms;"
    code += "sys.exit('tensorflow' in sys.modules or 'keras' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize("unit", METRES)
def test_a_scan_ignores_unit_and_origin(room, cut, unit):
    moved = replace(room, points=(room.points + np.array([5e5, 4e6, 300])) / METRES[unit])
    np.testing.assert_allclose(scan_of(moved, unit=unit).points, cut[0].points, atol=1e-3)


@pytest.mark.parametrize(
    ("scale", "unit", "advice"), [(1000, "m", "mm"), (100, "m", "cm"), (1, "mm", "m")]
)
def test_an_implausible_size_is_refused_with_the_likely_unit(room, scale, unit, advice):
    with pytest.raises(InputError, match=f"implausible for a room; try --unit {advice}"):
        scan_of(replace(room, points=room.points * scale), unit=unit)


def test_stray_returns_do_not_make_a_room_implausible(room):
    points = np.vstack([room.points, [[1e7, 0, 0], [0, 0, -900], [np.nan] * 3]])
    scan = scan_of(Shape(points))
    patches, owners = over_segment(scan.points, None)
    assert len(list(patch_blocks(patches))) < 60
    assert element_labels(Shape(points), scan, owners)[-1] == -1


def test_reflections_do_not_lower_the_floor(room, cut):
    points = np.vstack([room.points, room.points[::50] * [1, 1, -1]])
    heights = scan_of(Shape(points)).points[: len(room.points), 2]
    np.testing.assert_allclose(heights, cut[0].points[:, 2], atol=0.06)


def test_the_up_axis_is_found_or_given():
    room = next(r for r in map(generate_room, range(20)) if np.ptp(r.points[:, 1]) > 5)
    lying = replace(room, points=room.points @ upright("z", "y"))
    assert (scan_of(room).up, scan_of(lying).up) == ("z", "y")
    np.testing.assert_allclose(scan_of(lying, "y").points, scan_of(room).points, atol=0.02)


def test_a_mesh_gets_a_label_for_every_face():
    box = trimesh.creation.box([2, 2, 2])
    sliver = [[0, 0, 1]]
    shape = Shape(np.array(box.vertices), np.vstack([box.faces, sliver]))
    scan = scan_of(shape)
    labels = element_labels(shape, scan, scan.elements // 2)
    assert labels[:12].tolist() == [face // 2 for face in range(12)]
    assert labels[12] >= 0


def test_normals_match_an_eigen_decomposition():
    rng = np.random.default_rng(0)
    points = (rng.normal(size=(9, 3)) * [1, 0.6, 0.1] @ rng.normal(size=(3, 3))).astype(np.float32)
    neighbours = np.array([np.delete(np.arange(9), row) for row in range(9)], np.int32)
    expected = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    assert np.abs(patch_kernels.plane_normals(points, neighbours) @ expected).min() > 0.9999


def test_patches_seldom_span_two_objects(room, cut):
    _, patches, owners = cut
    table = np.zeros((len(patches), room.labels.max() + 1))
    np.add.at(table, (owners, room.labels), 1)
    assert table.max(axis=1).sum() > 0.92 * len(owners)
    assert len(patches) < len(owners) / 20


def test_patches_ignore_the_order_of_the_points(cut):
    scan, _, owners = cut
    order = np.random.default_rng(0).permutation(len(owners))
    np.testing.assert_array_equal(
        over_segment(scan.points[order], scan.colours[order])[1], owners[order]
    )


def test_joining_in_two_steps_equals_joining_in_one(cut):
    patches, rng = cut[1], np.random.default_rng(0)
    first, second = rng.permutation(len(patches)) % 20, rng.permutation(20) % 6
    stepwise, direct = patches.joined(first).joined(second), patches.joined(second[first])
    np.testing.assert_allclose(patch_rows(stepwise), patch_rows(direct), atol=1e-4)


def test_rows_ignore_where_the_room_lies(cut):
    patches = cut[1]
    sums, borders = patches.sums.copy(), patches.borders.copy()
    flip = np.array([-1, -1, 1])  # Half a turn.
    sums[:, 1:4] *= flip
    sums[:, 10:] *= np.tile(np.outer(flip, flip).ravel(), 2)
    borders[:, 1:4] *= flip
    reach = patches.reach[:, [*range(8, 16), *range(8), 16, 17]]
    turned = patch_rows(replace(patches, sums=sums, borders=borders, reach=reach))
    np.testing.assert_allclose(turned[:, PLACE:], patch_rows(patches)[:, PLACE:], atol=1e-3)


@pytest.mark.parametrize("overlap", [1, 2])
def test_point_blocks_match_brute_force(cut, overlap):
    scan = cut[0]
    cells = np.floor(scan.points[:, :2] * overlap)
    expected = [
        np.flatnonzero(((cells >= corner) & (cells < corner + overlap)).all(axis=1)).tolist()
        for corner in np.argwhere(np.ones((24, 24))) - 4
    ]
    blocks = list(point_blocks(scan, 1.0, overlap))
    assert [sorted(rows) for rows in blocks] == [rows for rows in expected if rows]
    channels = point_channels(scan, blocks[len(blocks) // 2], room_extent(scan))
    assert channels.shape[1] == 9
    assert np.abs(channels[:, :2]).max() <= 0.5


def test_patch_blocks_hold_every_patch_and_point_at_their_own_rows(cut):
    patches, seen = cut[1], set()
    rows = patch_rows(patches)
    for chosen, block in patch_blocks(patches, 2.0):
        seen |= set(chosen)
        assert (np.diff(patches.areas[chosen]) <= 0).all()
        np.testing.assert_array_equal(block[:, : PLACE + TRAITS], rows[chosen, : PLACE + TRAITS])
        local, whole = block[:, OTHERS].astype(int), rows[chosen][:, OTHERS]
        expected = np.where(np.isin(whole, chosen), whole, -1)
        np.testing.assert_array_equal(np.where(local < 0, -1, chosen[local]), expected)
    assert len(seen) == len(patches)


def test_right_blocks_merge_into_the_right_room_whatever_their_atoms(room, cut):
    scan, patches, owners = cut
    objects, rng = np.zeros(len(patches), int), np.random.default_rng(0)
    objects[owners] = room.labels
    votes = (
        atom_votes(patches, owners[rows], np.eye(150)[rng.permutation(150)[objects[owners[rows]]]])
        for rows in point_blocks(scan, 1.0, 2)
    )
    groups = merge(patches.areas, pooled(votes), 0.5)
    assert len(set(zip(groups, objects, strict=True))) == groups.max() + 1
    assert groups.max() + 1 <= 1.2 * len(set(objects))
    assert (np.diff(np.bincount(groups, patches.areas)) <= 0).all()


def test_one_wrong_vote_does_not_chain_two_objects():
    pairs = np.argwhere(np.triu(np.ones((6, 6)), 1))
    shares = np.where(pairs[:, 0] // 3 == pairs[:, 1] // 3, 0.95, 0.05)
    shares[(pairs == [2, 3]).all(axis=1)] = 0.8
    votes = pairs, np.stack([shares, np.ones(len(pairs))], axis=1)
    assert merge(np.arange(6.0) + 1, votes, 0.5).tolist() == [1, 1, 1, 0, 0, 0]
