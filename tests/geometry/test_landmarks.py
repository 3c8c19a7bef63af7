import numpy as np
import pytest

from zoo.geometry.landmarks import describe_marks, match_marks
from zoo.geometry.poses import turn
from zoo.geometry.sampling import centred


def figure(rng):
    """Sticks: a trunk, and two arms that point anywhere. Returns points and five landmarks."""
    neck, hip = np.array([0, 1.0, 0]), np.zeros(3)
    shoulders = [neck + np.array([side, 0, 0]) for side in (-0.3, 0.3)]
    angles = rng.uniform(-1.3, 1.3, 2)
    hands = [
        shoulder + 0.7 * np.array([side * np.cos(angle), np.sin(angle), 0.3])
        for shoulder, side, angle in zip(shoulders, (-1, 1), angles, strict=True)
    ]
    sticks = [(hip, neck), shoulders, *zip(shoulders, hands, strict=True)]
    points = np.concatenate([np.linspace(a, b, 60) for a, b in sticks])
    points, centre, size = centred(rng.permutation(points + rng.normal(0, 0.002, points.shape)))
    return points, (np.array([hip, *shoulders, *hands]) - centre) / size


@pytest.mark.parametrize("count", [None, 5])
def test_marks_match_across_bends_and_a_turned_shape(count):
    rng, shapes, truth = np.random.default_rng(0), [], []
    for index in range(30):
        rotation = turn("y", np.array([2.4 * (index == 7)]))[0]
        points, landmarks = (part @ rotation for part in figure(rng))
        truth.append(rng.permutation(5)[:4])
        shapes.append(describe_marks(points, landmarks[truth[-1]]))
    found = np.concatenate(match_marks(shapes, count=count))
    assert len(set(zip(found, np.concatenate(truth), strict=True))) == len(set(found)) == 5


def test_paths_follow_the_surface():
    angles = np.random.default_rng(0).permutation(np.linspace(0, 1.9 * np.pi, 400))
    ring = np.stack([np.cos(angles), np.sin(angles), 0 * angles], axis=1)
    paths = describe_marks(ring, ring[np.argsort(angles)[[0, 200, 399]]])["paths"]
    assert paths[0, 2] == pytest.approx(2 * paths[0, 1], rel=0.01)


@pytest.mark.parametrize(("shapes", "marks"), [(1, 1), (1, 5), (2, 1), (3, 2)])
def test_the_smallest_collections(shapes, marks):
    points, landmarks = figure(np.random.default_rng(0))
    found = match_marks([describe_marks(points, landmarks[:marks])] * shapes)
    assert sorted(found[0]) == list(range(marks))
    assert all((labels == found[0]).all() for labels in found)
