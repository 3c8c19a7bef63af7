"""Furnished rooms as a scanner sees them: coloured clouds, Z up, in metres."""

from collections import Counter
from dataclasses import dataclass, field
from typing import SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from zoo.datasets.generated.kinds import generate
from zoo.datasets.generated.solids import ALONG_Z, SQUARE, bar
from zoo.geometry.sampling import sample, triangle_vectors
from zoo.geometry.shape import Shape

Mesh = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class _Place:
    """A spot on the plan, with the turn from local axes (x across, y ahead) to the room's."""

    origin: np.ndarray
    angle: float

    def of(self, points: ArrayLike) -> np.ndarray:
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        return (
            np.asarray(points) @ np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]]) + self.origin
        )

    def moved(self, x: float, y: float, z: float = 0.0, turn: float = 0.0) -> "_Place":
        return _Place(self.of([x, y, z]), self.angle + turn)


@dataclass
class _Room:
    """A room being furnished. `solids` are the boxes [2,3] that hide the shell behind them."""

    rng: np.random.Generator
    size: np.ndarray
    objects: list[tuple[str, Mesh, np.ndarray]] = field(default_factory=list)
    taken: list[np.ndarray] = field(default_factory=list)
    solids: list[np.ndarray] = field(default_factory=list)

    def add(self, name: str, place: _Place, meshes: list[Mesh], colour: np.ndarray) -> None:
        points, triangles = _joined(meshes)
        self.objects.append((name, (place.of(points), triangles), colour))

    def claim(self, place: _Place, low: ArrayLike, high: ArrayLike, solid: bool = False) -> bool:
        """Reserves a local box, if it lies in the room and meets nothing."""
        (x0, y0, z0), (x1, y1, z1) = np.asarray(low), np.asarray(high)
        corners = place.of([[x0, y0, z0], [x1, y0, z0], [x0, y1, z1], [x1, y1, z1]])
        box = np.stack([corners.min(axis=0), corners.max(axis=0)])
        if (box[0] < -1e-6).any() or (box[1] > self.size + 1e-6).any():
            return False
        if any((box[0] < other[1]).all() and (other[0] < box[1]).all() for other in self.taken):
            return False
        self.taken.append(box)
        if solid:
            self.solids.append(box)
        return True

    def wall(self, side: int) -> tuple[_Place, float]:
        """The start of a wall, with y into the room, and the wall's length."""
        corner = np.array([[0, 0, 0], [1, 0, 0], [1, 1, 0], [0, 1, 0]])[side] * self.size
        return _Place(corner, side * np.pi / 2), self.size[side % 2]

    def by_wall(self) -> _Place:
        start, length = self.wall(int(self.rng.integers(4)))
        return start.moved(self.rng.uniform(0, length), 0)

    def anywhere(self) -> _Place:
        angle = self.rng.integers(4) * np.pi / 2 + self.rng.normal(0, 0.3) * (
            self.rng.random() < 0.3
        )
        return _Place(self.rng.random(3) * self.size * [1, 1, 0], angle)

    def paint(self, low: float = 30, high: float = 220, tint: float = 35) -> np.ndarray:
        """A colour [3]. Indoors most are greys and browns."""
        warmth = self.rng.normal(0.4, 0.7) * np.array([1, 0.1, -1])
        return self.rng.uniform(low, high) + tint * (warmth + self.rng.normal(0, 0.3, 3))


def generate_room(seed: int, density: float = 500.0) -> Shape:
    """A room with a floor, four walls, often a ceiling, and fittings and furniture.

    Args:
        seed: The same seed gives the same room.
        density: Points per square metre, before those that a scanner would miss are left out.

    Returns:
        A cloud with `colours`, an instance per point in `labels`, and `label_names` such as
        "chair_3". The classes are S3DIS's.
    """
    rng = np.random.default_rng(seed)
    room = _Room(rng, rng.uniform([3, 2.6, 2.5], [8, 6, 3.4]))
    _shell(room)
    shell_count = len(room.objects)
    _fittings(room)
    _furniture(room)

    points, triangles = _joined([mesh for _, mesh, _ in room.objects])
    owners = np.repeat(np.arange(len(room.objects)), [len(m[1]) for _, m, _ in room.objects])
    mesh = Shape(points, triangles)
    vectors = triangle_vectors(mesh)[1]
    areas = np.linalg.norm(vectors, axis=1)
    cloud = sample(mesh, round(areas.sum() * density), seed)
    points, owners = cloud.points, owners[cloud.elements]
    normals = vectors[cloud.elements] / areas[cloud.elements, None]

    # A scanner at eye level misses undersides, backs against a wall, and what furniture covers.
    shell, ahead = owners < shell_count, points + 0.04 * normals
    missed = (normals[:, 2] < -0.7) & (points[:, 2] < 1.2) & (rng.random(len(points)) < 0.9)
    missed |= ((ahead < 0) | (ahead > room.size)).any(axis=1)
    missed &= ~shell
    for low, high in room.solids:
        missed |= shell & ((points > low - 0.03) & (points < high + 0.03)).all(axis=1)
    waves = np.sin(points @ rng.normal(0, 1.5, (3, 4)) + rng.uniform(0, 7, 4)).mean(axis=1)
    kept = ~missed & (rng.random(len(points)) < 0.9 + 0.3 * waves)

    light = 0.9 + 0.2 * waves + 0.1 * normals[:, 2] * ~shell + rng.normal(0, 0.025, len(points))
    colours = np.array([colour for _, _, colour in room.objects])[owners] * light[:, None]
    colours += rng.normal(0, 3, colours.shape)
    points = points + rng.normal(0, rng.uniform(0.002, 0.007), points.shape)

    present, labels = np.unique(owners[kept], return_inverse=True)
    counts: Counter[str] = Counter()
    names = {}
    for label, owner in enumerate(present):
        name = room.objects[owner][0]
        counts[name] += 1
        names[label] = f"{name}_{counts[name]}"
    return Shape(
        points[kept],
        colours=colours[kept].clip(0, 255).astype(np.uint8),
        labels=labels,
        label_names=names,
        source=f"generated room {seed}",
    )


def _joined(meshes: list[Mesh]) -> Mesh:
    starts = np.cumsum([0] + [len(points) for points, _ in meshes[:-1]])
    triangles = [t + start for (_, t), start in zip(meshes, starts, strict=True)]
    return np.concatenate([points for points, _ in meshes]), np.concatenate(triangles)


def _sheet(u: ArrayLike, v: ArrayLike) -> Mesh:
    return np.array([[0, 0, 0], u, np.add(u, v), v], np.float64), np.array([[0, 1, 2], [0, 2, 3]])


def _box(low: ArrayLike, high: ArrayLike) -> Mesh:
    middle, half = np.add(low, high) / 2, np.subtract(high, low) / 2
    rise = half * [0, 0, 1]
    return bar("", ALONG_Z, middle - rise, middle + rise, half[:2], SQUARE, sections=2).mesh()


def _model(kind: str, rng: np.random.Generator, size: ArrayLike) -> Mesh:
    """A generated shape of the given width, depth and height, standing Z up and facing +y."""
    shape = generate(kind, int(rng.integers(2**31))).shape
    low, high = shape.bounds
    unit = (shape.points - low) / (high - low) - [0.5, 0, 0.5]
    return unit[:, [0, 2, 1]] * [-1, 1, 1] * np.asarray(size), shape.triangles


def _shell(room: _Room) -> None:
    width, depth, height = room.size
    level, plaster = _sheet([width, 0, 0], [0, depth, 0]), room.paint(150, 225, 14)
    ground = room.wall(0)[0]
    room.add("floor", ground, [level], room.paint(70, 180, 22))
    for side in range(4):
        start, length = room.wall(side)
        colour = plaster if room.rng.random() < 0.85 else room.paint(90, 200)
        room.add("wall", start, [_sheet([length, 0, 0], [0, 0, height])], colour)
    if room.rng.random() < 0.7:
        room.add("ceiling", ground.moved(0, 0, height), [level], room.paint(170, 230, 8))


def _fittings(room: _Room) -> None:
    rng, height = room.rng, room.size[2]
    # Each class, how many, its least and greatest size, and its height above the floor.
    wanted: list[tuple[str, SupportsIndex, list[float], list[float], float]] = [
        ("door", 1, [0.8, 0.04, 2.0], [1.1, 0.08, 2.2], 0.0),
        ("column", rng.choice(3, p=[0.6, 0.3, 0.1]), [0.3, 0.15, height], [0.7, 0.5, height], 0.0),
        ("window", rng.integers(3), [0.8, 0.03, 0.9], [2.2, 0.06, 1.5], 0.9),
        ("board", rng.integers(3), [0.9, 0.03, 0.8], [2.4, 0.05, 1.2], 0.95),
    ]
    if rng.random() < 0.25:
        start, length = room.wall(int(rng.integers(4)))
        low, high = [0, 0, height - rng.uniform(0.2, 0.3)], [length, rng.uniform(0.2, 0.5), height]
        room.claim(start, low, high, solid=True)
        room.add("beam", start, [_box(low, high)], room.objects[1][2])
    for name, count, least, most, sill in wanted:
        colour = (
            room.objects[1][2] if name == "column" else room.paint(120 * (name == "board") + 60)
        )
        for _ in range(count):
            size = rng.uniform(least, most)
            for _ in range(8):
                place = room.by_wall().moved(0, 0, sill)
                if room.claim(place, [0, 0, 0], size, solid=True):
                    room.add(name, place, [_box([0, 0, 0], size)], colour)
                    break


def _furniture(room: _Room) -> None:
    rng, area = room.rng, room.size[0] * room.size[1]
    # Real rooms repeat one model in one colour, which is what makes instances hard to tell apart.
    chair_size = rng.uniform([0.45, 0.48, 0.8], [0.65, 0.65, 1.1])
    chair, cloth = _model("chair", rng, chair_size), room.paint(25, 130)
    wood = room.paint(90, 200)
    for _ in range(rng.integers(3, 5 + int(area / 3))):
        size = rng.uniform([1.0, 0.6, 0.7], [2.4, 1.1, 0.78])
        half, desk = size / 2 * [1, 1, 0], rng.random() < 0.5
        place = room.by_wall().moved(0, half[1] + 0.1) if desk else room.anywhere()
        if not room.claim(place, -half, size - half):
            continue
        room.add("table", place, [_model("table", rng, size)], wood)
        seats = max(int(size[0] / 0.8), 1)
        for x in (np.arange(seats) + 0.5) / seats * size[0] - half[0]:
            for side in (1,) if desk else (1, -1):
                out = side * (half[1] + rng.uniform(0.05, 0.4))
                spot = place.moved(x, out, 0, np.pi * (side > 0) + rng.normal(0, 0.25))
                # Only the back needs free floor: the seat may be under the table.
                if rng.random() < 0.85 and room.claim(spot, [-0.2, -0.34, 0], [0.2, -0.15, 1]):
                    room.add("chair", spot, [chair], cloth)
        for _ in range(rng.integers(4)):
            x, y = rng.uniform(-0.6, 0.6, 2) * half[:2]
            _clutter(room, place.moved(x, y, size[2] + 1e-3, rng.normal(0, 0.4)))
    for _ in range(rng.integers(1, 7)):
        _bookcase(room, wood if rng.random() < 0.5 else room.paint())
    for _ in range(rng.choice([0, 0, 3])):
        _sofa(room)
    for _ in range(rng.integers(2, 8)):
        _clutter(room, room.by_wall().moved(0, 0.3))


def _clutter(room: _Room, place: _Place) -> None:
    size = room.rng.uniform([0.15, 0.08, 0.1], [0.55, 0.4, 0.55])
    low, high = size * [-0.5, -0.5, 0], size * [0.5, 0.5, 1]
    if room.claim(place, low, high):
        lamp = room.rng.random() < 0.25
        mesh = _model("lamp", room.rng, size) if lamp else _box(low, high)
        room.add("clutter", place, [mesh], room.paint(tint=50))


def _bookcase(room: _Room, colour: np.ndarray) -> None:
    rng, place = room.rng, room.by_wall()
    width, depth, height = size = rng.uniform([0.6, 0.28, 0.7], [1.8, 0.5, 2.1])
    if not room.claim(place, [0, 0, 0], size, solid=True):
        return
    meshes = [_box([0, 0, 0], size)]
    if rng.random() < 0.6:
        meshes = [_box([x, 0, 0], [x + 0.02, depth, height]) for x in (0, width - 0.02)]
        meshes.append(_box([0, 0, 0], [width, 0.02, height]))
        levels = np.linspace(0.05, height - 0.02, int(height / 0.36) + 2)
        meshes += [_box([0, 0, z], [width, depth, z + 0.02]) for z in levels]
        for z in levels[:-1]:
            left, right = np.sort(rng.uniform(0.02, width - 0.02, 2))
            meshes.append(_box([left, 0.02, z], [right, depth * 0.8, z + 0.2]))
    room.add("bookcase", place, meshes, colour)


def _sofa(room: _Room) -> None:
    place = room.by_wall().moved(0, 0.1)
    width, depth, height = size = room.rng.uniform([0.9, 0.75, 0.7], [2.2, 0.95, 0.9])
    if room.claim(place, [0, 0, 0], size, solid=True):
        meshes = [_box([x, 0, 0], [x + 0.15, depth, 0.6]) for x in (0, width - 0.15)]
        meshes.append(_box([0.15, 0, 0], [width - 0.15, 0.2, height]))
        meshes.append(_box([0.15, 0.2, 0], [width - 0.15, depth, 0.42]))
        room.add("sofa", place, meshes, room.paint(40, 150))
