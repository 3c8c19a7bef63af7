"""The one in-memory form of a mesh or a cloud.

Dimension letters: N points or vertices, F faces as the file holds them, T triangles, and
E elements, which are the faces of a mesh or the points of a cloud.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Shape:
    """A mesh or a cloud, in the order and coordinates of its file.

    Attributes:
        points: float64 [N,3]. A scanner's missing returns stay, as rows that are not finite.
        triangles: Integer [T,3], the faces cut into triangles. Empty for a cloud.
        triangle_faces: Integer [T], ascending: the face that each triangle belongs to.
            None when every face is one triangle.
        colours: uint8 [N,3].
        normals: float32 [N,3].
        labels: Integer [E]; negative where an element is not annotated.
        label_names: The names of the ids in `labels`, where the file has them.
        source: The path, or a word for an array, to name in messages.
    """

    points: np.ndarray
    triangles: np.ndarray = field(default_factory=lambda: np.zeros((0, 3), np.int32))
    triangle_faces: np.ndarray | None = None
    colours: np.ndarray | None = None
    normals: np.ndarray | None = None
    labels: np.ndarray | None = None
    label_names: dict[int, str] = field(default_factory=dict)
    source: str = "array"

    @property
    def is_mesh(self) -> bool:
        return len(self.triangles) > 0

    @property
    def face_count(self) -> int:
        if self.triangle_faces is None:
            return len(self.triangles)
        return int(self.triangle_faces[-1]) + 1

    @property
    def element_count(self) -> int:
        return self.face_count if self.is_mesh else len(self.points)

    @cached_property
    def finite(self) -> np.ndarray:
        """bool [N]: the points that have three finite coordinates."""
        return np.isfinite(self.points).all(axis=1)

    @cached_property
    def bounds(self) -> np.ndarray:
        """float64 [2,3]: the lowest and highest finite coordinates."""
        points = self.points if self.finite.all() else self.points[self.finite]
        return np.stack([points.min(axis=0), points.max(axis=0)])

    def faces_of(self, triangles: np.ndarray) -> np.ndarray:
        """The face of each of the given triangle indices."""
        return triangles if self.triangle_faces is None else self.triangle_faces[triangles]
