"""What a task can show, as plain arrays. Pictures and pages are drawn from these."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from zoo.geometry.shape import Shape


@dataclass(frozen=True, eq=False)
class Scene:
    """A shape, with whatever was found on it.

    Attributes:
        labels: Integer [E], one per face of a mesh or point of a cloud; negative is grey.
        names: The name of each label, or of each keypoint.
        values: Real [E] or [N], drawn with a colour scale.
        atoms: Real [E,K] or [N,K]; the viewer shows one column at a time.
        keypoints: [k,3], in the shape's coordinates.
        scores: [k], from 0 to 1: whether the shape has each keypoint.
        up: The axis that points up: "x", "y" or "z".
        room: The shape is seen from inside, so its ceiling and nearest walls are cut away.
    """

    title: str
    shape: Shape
    labels: np.ndarray | None = None
    names: Mapping[int, str] = field(default_factory=dict)
    values: np.ndarray | None = None
    atoms: np.ndarray | None = None
    keypoints: np.ndarray | None = None
    scores: np.ndarray | None = None
    up: str = "y"
    note: str = ""
    unfamiliar: bool = False
    room: bool = False


@dataclass(frozen=True, eq=False)
class Views:
    """Rendered views with the regions that were detected in them.

    Attributes:
        images: uint8 [V,H,W], grey.
        boxes: [V,K,4] as left, top, right, bottom, from 0 to 1.
        weights: [V,K], how much each region weighed in the answer.
        part_attention: [V,K,P], alpha: how each region spreads over the patterns.
        pattern_attention: [P], beta.
    """

    title: str
    images: np.ndarray
    boxes: np.ndarray
    weights: np.ndarray
    part_attention: np.ndarray | None = None
    pattern_attention: np.ndarray | None = None
    note: str = ""
    unfamiliar: bool = False


@dataclass(frozen=True, eq=False)
class Curves:
    """Lines over one axis: `x` is [n], and so is each of `lines`."""

    title: str
    x: np.ndarray
    lines: Mapping[str, np.ndarray]
    x_label: str
    y_label: str


@dataclass(frozen=True, eq=False)
class Matrix:
    """A confusion table: `values` is [C,C], and `names` label its rows and columns."""

    title: str
    names: Sequence[str]
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[str | int | float]]


@dataclass(frozen=True, eq=False)
class Row:
    """Shapes that belong side by side, such as a query and its hits."""

    title: str
    scenes: Sequence[Scene]


Block = Scene | Views | Curves | Matrix | Table | Row
