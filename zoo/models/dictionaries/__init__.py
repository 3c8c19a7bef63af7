"""Deep Functional Dictionaries (Sung, Su, Yu and Guibas, 2018).

Dimension letters: B shapes, N points, C input channels, D feature channels, K atoms and
M functions.

A backbone is a layer with `call(points [B,N,C], counts [B], training, replica_mean, rows)`. Rows
past `counts` arrive as copies of the first. It returns a dict of:

- "features" [B,N,D], or only the first `rows` of them when that is not None;
- "summary" [B,G], which describes each whole shape;
- optionally "penalty", a scalar that is added to the loss.

`replica_mean` averages a tensor over the replicas that share a batch; it is None for one replica.

For a model with a `mirror`, a backbone may offer `with_mirror_image`, as `LocalBackbone` does.
"""

from zoo.models.dictionaries.constraints import ColumnsSumToOne, RowsSumToOne, UnitColumns
from zoo.models.dictionaries.frames import BoxFrame, PrincipalFrame
from zoo.models.dictionaries.local import LocalBackbone
from zoo.models.dictionaries.loss import (
    BatchLengths,
    CrossEntropy,
    OverlapError,
    ShapeLengths,
    SquaredError,
)
from zoo.models.dictionaries.model import DictionaryModel
from zoo.models.dictionaries.pointnet import PointNet
from zoo.models.dictionaries.solver import ProjectedGradient

__all__ = [
    "BatchLengths",
    "BoxFrame",
    "ColumnsSumToOne",
    "CrossEntropy",
    "DictionaryModel",
    "LocalBackbone",
    "OverlapError",
    "PointNet",
    "PrincipalFrame",
    "ProjectedGradient",
    "RowsSumToOne",
    "ShapeLengths",
    "SquaredError",
    "UnitColumns",
]
