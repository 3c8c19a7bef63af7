"""Labelling every point or face of a shape with a parts model, and scoring the labels."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from zoo.datasets.collection import of_category, of_split
from zoo.errors import ZooError
from zoo.geometry.poses import turn
from zoo.geometry.sampling import centred, element_weights, sample
from zoo.geometry.shape import Shape
from zoo.geometry.smoothing import smoothed
from zoo.geometry.spreading import Spread, spread
from zoo.report.blocks import Block, Row, Scene, Table
from zoo.tasks.cloud_familiarity import CloudFamiliarity, doubt_of
from zoo.tasks.label_files import label_writers
from zoo.tasks.part_metrics import (
    annotated_only,
    numbered,
    overlap,
    per_category_miou,
    per_shape_miou,
    stacked,
)
from zoo.tasks.posing import in_training_pose
from zoo.tasks.predictor import Details, Evaluation, Options, Predictor, Result
from zoo.tasks.scoring import readable

SHEET = 4096
"""The most points that the network sees at once. Further sheets act as further opinions."""
_MESH_SHEETS, _CLOUD_SHEETS = 4, 16
_SMOOTHED_FACES = 200_000
_DRAWN_ATOMS = 2_000_000


@dataclass(kw_only=True, eq=False)
class Segmentation(Result):
    """A shape's parts.

    Attributes:
        names: The name of each label, once the atoms have them.
        up: The file's up axis, as given or found.
    """

    shares: Spread = field(repr=False)
    names: list[str] | None = None
    up: str = "y"

    @cached_property
    def labels(self) -> np.ndarray:
        """int32 [E], per face of a mesh or point of a cloud; -1 where it has no position."""
        return self.shares.largest()

    @property
    def atoms(self) -> np.ndarray:
        """float32 [E,K]: each element's share in each part; NaN where it has no position."""
        return self.shares.values()

    def values(self) -> dict[str, Any]:
        return {"labels": self.labels.tolist(), **({"names": self.names} if self.names else {})}

    def summary(self) -> str:
        found = np.flatnonzero(np.bincount(self.labels + 1)[1:])
        listed = ", ".join(self.names[label] if self.names else str(label) for label in found)
        return f"{len(found)} part{'s' * (len(found) != 1)} ({listed})"

    def block(self) -> Scene:
        return Scene(
            self.shape.source,
            self.shape,
            labels=self.labels,
            names=dict(enumerate(self.names or ())),
            atoms=self.atoms if len(self.labels) <= _DRAWN_ATOMS else None,
            up=self.up,
            unfamiliar=self.unfamiliar,
        )

    def writers(self) -> dict[str, Callable[[Path], None]]:
        return label_writers(self.shape, self.labels, dict(enumerate(self.names or ())))


class PartsPredictor(Predictor):
    """Details: "atoms", "up", "spin", "compass", "smoothing", "familiarity" and "names"."""

    @cached_property
    def _familiarity(self) -> CloudFamiliarity:
        return CloudFamiliarity.from_details(self.details["familiarity"])

    def predict(self, shape: Shape, options: Options) -> Segmentation:
        samples = sample(shape, SHEET * (_MESH_SHEETS if shape.is_mesh else _CLOUD_SHEETS))
        found = in_training_pose(
            centred(samples.points)[0], options.up, self.details, self._dictionary
        )
        shares = spread(shape, samples, found.answer)
        if self.details["smoothing"] and 0 < len(shape.triangles) <= _SMOOTHED_FACES:
            table = smoothed(shape, shares.values(), self.details["smoothing"])
            shares = Spread(table, np.where(shares.rows < 0, -1, np.arange(len(table))))
        return Segmentation(
            shape=shape,
            shares=shares,
            names=self.details.get("names"),
            up=found.up,
            unfamiliar=found.distance > self._familiarity.limit,
        )

    def atoms(self, shape: Shape, options: Options) -> np.ndarray:
        """float32 [E,K], for carrying labels from one shape to another."""
        return self.predict(shape, options).atoms

    def _dictionary(self, cloud: np.ndarray) -> tuple[np.ndarray, float]:
        """The atoms [S,K] on `cloud` [S,3], and its distance from the training shapes."""
        sheets = -(-len(cloud) // SHEET)
        rows = -(-len(cloud) // sheets)
        clouds = np.resize(cloud, (sheets, rows, 3))
        if self.details["spin"]:
            clouds = clouds @ turn(self.details["up"], np.arange(sheets) * 2.4)
        inputs = {"points": clouds.astype(np.float32), "counts": np.full(sheets, rows, np.int32)}
        outputs = self.run("serving_default", inputs)
        dictionary = outputs["dictionary"].reshape(sheets * rows, -1)[: len(cloud)]
        doubt = doubt_of(dictionary)
        return dictionary, self._familiarity.distance(outputs["summary"], cloud, doubt)

    def named(self, names: Sequence[str]) -> Details:
        """The details with a name for each label, in order."""
        if len(names) != self.details["atoms"]:
            raise ZooError(f"the model has {self.details['atoms']} parts, not {len(names)}")
        return {**self.details, "names": list(names)}

    def named_from(self, shape: Shape, options: Options) -> Details:
        """The details with each label named after the part of `shape` that holds most of it.

        A label that the shape lacks keeps its name, so that several examples can add up.
        """
        parts, ids = numbered(shape)
        table = self._table(parts, len(ids), self.predict(shape, options))[:-1]
        names = self.details.get("names") or [f"part {k}" for k in range(self.details["atoms"])]
        # A few stray points say nothing of a part that this shape does not have.
        seen = table.max(axis=0) > 0.05 * table.sum(axis=1)[table.argmax(axis=0)]
        owners = [ids[row] for row in table.argmax(axis=0)]
        return self.named(
            [new if ok else old for new, ok, old in zip(owners, seen, names, strict=True)]
        )

    def evaluate(
        self, data: Path, split: str, category: str | None, options: Options
    ) -> Evaluation:
        from zoo.datasets.segmented import segmented_entries

        entries = of_split(of_category(segmented_entries(data), category, data), split, data)
        found: dict[str, list[tuple[np.ndarray, list[str]]]] = defaultdict(list)
        shown: dict[str, list[Scene]] = defaultdict(list)
        unfamiliar = 0
        answers = readable(entries, lambda shape: (numbered(shape), self.predict(shape, options)))
        for entry, ((parts, ids), result) in answers:
            found[entry.category].append((self._table(parts, len(ids), result), ids))
            unfamiliar += result.unfamiliar
            if len(shown[entry.category]) < 6:
                shown[entry.category].append(result.block())

        tables = {
            name: annotated_only(stacked(*zip(*items, strict=True)))
            for name, items in found.items()
        }
        scores = {n: np.stack([per_category_miou(t), per_shape_miou(t)]) for n, t in tables.items()}
        categories = {name: _means(values) for name, values in scores.items()}
        overall = _means(np.concatenate(list(scores.values()), axis=1))
        rows = [[name, *metrics.values()] for name, metrics in categories.items()]
        blocks: list[Block] = [
            Table("Mean IoU", ["Category", "Shapes", "Per category", "Per shape"], rows),
            *(Row(name, scenes) for name, scenes in shown.items()),
        ]
        extra = {"unfamiliar": 100 * unfamiliar / overall["shapes"], "categories": categories}
        return Evaluation({**overall, **extra}, blocks)

    def _table(self, parts: np.ndarray, count: int, result: Segmentation) -> np.ndarray:
        size = count, self.details["atoms"]
        return overlap(parts, result.labels, size, element_weights(result.shape))


def _means(scores: np.ndarray) -> dict[str, Any]:
    """From each shape's per-category and per-shape mIoU [2,n]."""
    per_category, per_shape = (100 * scores.mean(axis=1)).tolist()
    return {
        "shapes": scores.shape[1],
        "per_category_miou": per_category,
        "per_shape_miou": per_shape,
    }
