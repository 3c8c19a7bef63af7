"""How a collection of shapes stands: whether they face one way, and which way is up."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.geometry.sampling import centred

AXES = "xyz"
_POINTS = 256
_SHAPES = 24
_GRID, _REACH = 24, 2.4


def turn(axis: str, angles: np.ndarray) -> np.ndarray:
    """Rotations [n,3,3] about an axis by `angles` [n], to multiply row vectors from the right."""
    a, b, c = np.roll(np.arange(3), -AXES.index(axis))
    matrices = np.zeros((len(angles), 3, 3))
    matrices[:, a, a] = 1
    matrices[:, b, b] = matrices[:, c, c] = np.cos(angles)
    matrices[:, b, c], matrices[:, c, b] = np.sin(angles), -np.sin(angles)
    return matrices


def upright(up: str, wanted: str) -> np.ndarray:
    """The quarter turn [3,3] that takes the axis `up` to the axis `wanted`, for row vectors."""
    if up == wanted:
        return np.eye(3)
    (about,) = set(AXES) - {up, wanted}
    forward = (AXES.index(wanted) - AXES.index(up)) % 3 == 1
    return turn(about, np.array([np.pi / 2 if forward else -np.pi / 2]))[0].round()


def cube_rotations() -> np.ndarray:
    """The 24 rotations [24,3,3] that take axes to axes. The first is the identity."""
    signed = np.array(
        [
            np.eye(3)[list(order)] * signs
            for order in itertools.permutations(range(3))
            for signs in itertools.product((1, -1), repeat=3)
        ]
    )
    return signed[np.linalg.det(signed) > 0]


@dataclass(frozen=True)
class Stance:
    """What `survey` found.

    Attributes:
        aligned: The shapes agree on which way is up and, unless `spin`, face one way.
        mirrors: The axes along which a mirrored shape looks as usual as the shape itself.
        spin: So does a shape that is turned about the up axis.
    """

    aligned: bool
    mirrors: tuple[int, ...] = ()
    spin: bool = False


def survey(clouds: Sequence[np.ndarray], up: str) -> Stance:
    """Compares shapes of one kind, each [N,3] in random order, with one another in many poses."""
    if len(clouds) < 3:
        return Stance(aligned=True)
    chosen = np.linspace(0, len(clouds) - 1, min(len(clouds), _SHAPES)).astype(int)
    shapes = np.stack([_standard(clouds[index]) for index in chosen])
    ring = turn(up, np.arange(16) * np.pi / 8)
    flips = np.eye(3) * (1 - 2 * np.eye(3))[:, None]
    misfits = _misfits(shapes, np.concatenate([ring, flips]))
    given, spun, mirrored = misfits[..., 0], misfits[..., :16], misfits[..., 16:]
    axes = np.linalg.eigh(shapes.transpose(0, 2, 1) @ shapes)[1]
    axes *= np.sign(np.linalg.det(axes))[:, None, None]
    free = _misfits(shapes @ axes, cube_rotations()).min(axis=-1)
    tumbles = np.linalg.qr(np.random.default_rng(0).normal(size=(len(shapes), 3, 3)))[0]
    tumbled = _misfits(shapes @ tumbles, ring).min(axis=-1)

    def agree(misfit: np.ndarray) -> bool:
        """Whether nearly every shape matches most others about as well as in any other pose."""
        return bool(np.quantile(np.median(misfit / free, axis=1), 0.85) < 1.3)

    # Round shapes match in any pose, so being upright must also beat being tumbled at random.
    if not agree(spun.min(axis=-1)) or tumbled.mean() < 1.04 * spun.min(axis=-1).mean():
        return Stance(aligned=False)
    level = tuple(axis for axis in range(3) if AXES[axis] != up)
    if not agree(given) or spun.mean() < 1.05 * given.mean():
        return Stance(aligned=True, mirrors=level, spin=True)
    usual = mirrored.mean(axis=(0, 1)) < 1.04 * given.mean()
    return Stance(aligned=True, mirrors=tuple(axis for axis in level if usual[axis]))


def _misfits(shapes: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """[n,n-1,R]: how far each of `shapes` [n,P,3], in `poses` [R,3,3], is from each other one."""
    fields = _distance_fields(shapes) ** 2

    def one_way(matrices: np.ndarray) -> np.ndarray:
        cells = _cells(shapes[:, None] @ matrices)
        return np.stack([field[cells].mean(axis=-1) for field in fields], axis=1)

    both = one_way(poses) + one_way(poses.transpose(0, 2, 1)).transpose(1, 0, 2)
    return np.sqrt(both[~np.eye(len(shapes), dtype=bool)].reshape(len(shapes), -1, len(poses)))


def guess_up(clouds: Sequence[np.ndarray]) -> str:
    """Whether a collection is Y-up or Z-up, from some of its shapes [N,3] in random order.

    Made things rest on a base that is level and wide. Where that leaves doubt, they are also
    mirror-symmetric across an upright plane, and seldom from top to bottom.
    """
    from scipy.spatial import KDTree

    def evidence(cloud: np.ndarray, axis: int) -> tuple[float, float]:
        cloud = centred(cloud[:1024])[0]
        height, plan = cloud[:, axis], np.delete(cloud, axis, axis=1)
        feet = plan[height <= height.min() + 0.04 * np.ptp(height)]
        lopsided = KDTree(cloud).query(cloud * np.where(np.arange(3) == axis, -1, 1))[0].mean()
        return (_spread(feet) / _spread(plan)) ** 0.5, lopsided

    if not clouds:
        return "y"
    firmness, lopsided = np.array([[evidence(c, axis) for c in clouds] for axis in (1, 2)]).T
    on_y, on_z = np.median(firmness, axis=0)
    if max(on_y, on_z) > max(1.5 * min(on_y, on_z), 0.35):
        return "z" if on_z > on_y else "y"
    on_y, on_z = (np.minimum(firmness, 1) + 10 * lopsided).mean(axis=0)
    return "z" if on_z > on_y + 0.03 else "y"


def facing_turn(normals: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The rotation [3,3] about z that sets a Z-up shape square to the axes, up to quarter turns.

    Raised to the fourth power as complex numbers, the unit `normals` [N,3] of walls at right angles
    agree, however they are wound. Their mean by `areas` [N] is exact for any mirror-symmetric
    shape, and moves smoothly as a shape changes, where a bounding rectangle would jump.
    """
    walls = np.square(np.square(normals[:, 0] + 1j * normals[:, 1].astype(np.float64))) * areas
    return turn("z", np.array([-np.angle(np.nansum(walls)) / 4]))[0]


def _spread(plan: np.ndarray) -> float:
    return abs(float(np.linalg.det(np.cov(plan.T, bias=True)))) + 1e-18


def _standard(cloud: np.ndarray) -> np.ndarray:
    """[_POINTS,3] about the mean, with a root-mean-square radius that no turn can change."""
    points = np.resize(cloud, (_POINTS, 3)) - cloud.mean(axis=0)
    return points / (np.sqrt((points**2).sum(axis=1).mean()) + 1e-12)


def _cells(points: np.ndarray) -> np.ndarray:
    index = np.clip((points + _REACH) * (_GRID / (2 * _REACH)), 0, _GRID - 1).astype(np.intp)
    return index @ np.array([_GRID**2, _GRID, 1])


def _distance_fields(shapes: np.ndarray) -> np.ndarray:
    """[n,_GRID**3]: the distance from each cell of a grid to each of `shapes` [n,P,3]."""
    from scipy.spatial import KDTree

    ticks = (np.arange(_GRID) + 0.5) * (2 * _REACH / _GRID) - _REACH
    centres = np.stack(np.meshgrid(ticks, ticks, ticks, indexing="ij"), axis=-1).reshape(-1, 3)
    return np.stack([KDTree(shape).query(centres)[0] for shape in shapes])
