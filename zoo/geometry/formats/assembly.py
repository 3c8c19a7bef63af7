"""One shape from the meshes that a glTF or 3MF file places in its scene."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from zoo.geometry.formats.checks import NO_GEOMETRY, FormatError, check_counts
from zoo.geometry.formats.pieces import Runs, with_pieces
from zoo.geometry.shape import Shape

MOST_PLACEMENTS = 200_000


@dataclass(frozen=True, eq=False)
class Placement:
    """One use of a mesh.

    Attributes:
        shape: In its own coordinates, with its materials, if it has any, as labels.
        matrix: float64 [4,4], which takes column vectors to the scene's coordinates.
        piece: The same for all placements that make up one piece.
        name: The piece's name.
    """

    shape: Shape
    matrix: np.ndarray
    piece: int
    name: str


def check_placements(count: int) -> None:
    if count > MOST_PLACEMENTS:
        raise FormatError(f"its scene is over the size limit of {MOST_PLACEMENTS:,} placed meshes")


def assemble(placements: Sequence[Placement], materials: dict[int, str]) -> Shape:
    """The placements in order, labelled by piece, or by material if they are one piece."""
    placed = [p for p in placements if p.shape.is_mesh] or [
        p for p in placements if len(p.shape.points)
    ]
    if not placed:
        raise FormatError(NO_GEOMETRY)
    point_ends = np.cumsum([0, *(len(p.shape.points) for p in placed)])
    face_ends = np.cumsum([0, *(len(p.shape.triangles) for p in placed)])
    check_counts(int(point_ends[-1]), int(face_ends[-1]))
    ends = face_ends if face_ends[-1] else point_ends
    points, triangles = np.empty((point_ends[-1], 3)), np.empty((face_ends[-1], 3), np.int32)
    paint, pieces = np.full(ends[-1], -1, np.int32), Runs()
    for index, placement in enumerate(placed):
        shape, linear = placement.shape, placement.matrix[:3, :3]
        own = points[point_ends[index] : point_ends[index + 1]]
        np.matmul(shape.points, linear.T, out=own)
        own += placement.matrix[:3, 3]
        # A mirror turns faces inside out, and both formats say to turn them back.
        wound = shape.triangles[:, ::-1] if np.linalg.det(linear) < 0 else shape.triangles
        triangles[face_ends[index] : face_ends[index + 1]] = wound + int(point_ends[index])
        if shape.labels is not None:
            paint[ends[index] : ends[index + 1]] = shape.labels
        pieces.begin(int(ends[index]), placement.name, placement.piece)
    colours = [p.shape.colours for p in placed if p.shape.colours is not None]
    normals = [_turned(p.shape.normals, p.matrix) for p in placed if p.shape.normals is not None]
    whole = Shape(
        points,
        triangles,
        colours=np.concatenate(colours) if len(colours) == len(placed) else None,
        normals=np.concatenate(normals) if len(normals) == len(placed) else None,
    )
    return with_pieces(whole, [pieces.division(int(ends[-1])), (paint, materials)])


def _turned(normals: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Unit normals [N,3] after a transform, by its cofactors, which a flat one has too."""
    x, y, z = matrix[:3, :3].T
    cofactors = np.stack([np.cross(y, z), np.cross(z, x), np.cross(x, y)])
    turned = normals @ (cofactors * np.copysign(1, x @ cofactors[0]))
    return np.nan_to_num(turned / np.linalg.norm(turned, axis=1, keepdims=True)).astype(np.float32)
