"""Co-segmentation: consistent parts from partial, unnamed annotations."""

import logging
from collections.abc import Callable
from pathlib import Path

import gin
import numpy as np

from zoo.datasets.cache import Arrays
from zoo.datasets.collection import of_category, of_split
from zoo.geometry.compass import Compass
from zoo.models.dictionaries import BoxFrame, DictionaryModel, PrincipalFrame
from zoo.tasks.augment import Deformation
from zoo.tasks.base import Phase, Plan, ReplicaMean, Signature, Task, Tensors, shuffled
from zoo.tasks.cloud_familiarity import CloudFamiliarity, doubt_of
from zoo.tasks.dictionary import (
    dictionary_signatures,
    encode_each,
    labels_output,
    live_atoms,
    restarted,
)
from zoo.tasks.part_metrics import merge_atoms, overlap
from zoo.tasks.part_predictor import PartsPredictor
from zoo.tasks.predictor import Details, Options

log = logging.getLogger(__name__)
_MOST_FUNCTIONS = 32
_CALIBRATION_SHAPES = 256


@gin.register
class Parts(Task):
    """Trains a dictionary whose atoms are parts.

    Args:
        model: Makes the model, given `atoms`, `frame` and `mirror`.
        atoms: K. None takes the number of parts that the shapes seem to have.
        points: The points of a shape that the network sees in a step.
        rows: How many of those are scored; None for all.
        epochs: The passes over the data, within `step_range`.
        step_range: The fewest and most steps. Shapes that do not face one way get half as many
            again, within the most.
        subsets: Show this many random subsets of a shape's segments, as the paper does. None shows
            each segment as a function of its own.
        grouping: How segments are anchored to atoms: "geometry", "names" (the ids or names in the
            files, which is supervised learning) or None.
        anchor: The share of each coefficient that its anchor gives. The solver gives the rest.
        outside: How much a point that is not annotated counts as outside every segment.
        deformation: How shapes are varied, or None.
        graft: The chance that a segment is swapped for a like one, in every second example.
        aligned: Whether the shapes agree on which way is up. None finds out.
        mirror: Average each prediction with the mirror image's, where the shapes allow it.
        merge: After training, join the atoms that the annotations do not tell apart.
        smoothing: How strongly borders on a mesh are drawn to its creases.
        find_pose: Turn a new shape that stands or faces another way than the training shapes.
        removed: The paper's first corruption: the share of each shape's segments to forget.
        flipped: Its second: the chance that each value of a function is flipped.
    """

    name = "parts"

    def __init__(
        self,
        model: Callable[..., DictionaryModel],
        atoms: int | None = None,
        batch_size: int = 16,
        points: int = 1024,
        rows: int | None = None,
        epochs: float = 200,
        step_range: tuple[int, int | None] = (1, None),
        subsets: int | None = None,
        grouping: str | None = None,
        anchor: float = 0.5,
        outside: float = 1.0,
        deformation: Deformation | None = None,
        graft: float = 0.0,
        aligned: bool | None = None,
        mirror: bool = False,
        merge: bool = False,
        smoothing: float = 0.0,
        find_pose: bool = False,
        removed: float = 0.0,
        flipped: float = 0.0,
    ) -> None:
        shares = {"anchor": anchor, "outside": outside, "graft": graft}
        for name, share in {**shares, "removed": removed, "flipped": flipped}.items():
            if not 0 <= share <= 1:
                raise ValueError(f"Parts.{name} must be from 0 to 1, not {share}")
        if min(batch_size, points, *(1 if n is None else n for n in (atoms, rows, subsets))) < 1:
            raise ValueError("Parts.batch_size, points, atoms, rows and subsets must be above 0")
        if grouping not in ("geometry", "names", None):
            raise ValueError(f"Parts.grouping must be 'geometry', 'names' or None: {grouping!r}")
        if subsets and grouping:
            raise ValueError("Parts.subsets needs Parts.grouping = None")
        self.model, self.atoms, self.batch_size = model, atoms, batch_size
        self.points, self.rows = points, min(rows or points, points)
        self.epochs, self.step_range, self.subsets = epochs, step_range, subsets
        self.grouping, self.anchor, self.outside = grouping, anchor, outside
        self.deformation, self.graft, self.aligned = deformation, graft, aligned
        self.merge, self.smoothing, self.find_pose = merge, smoothing, find_pose
        self.mirror, self.removed, self.flipped = mirror, removed, flipped

    def prepare(self, data: Path, category: str | None, options: Options) -> Plan:
        from zoo.datasets.segmented import segmented_entries
        from zoo.tasks.part_data import PartCollection

        entries = of_split(of_category(segmented_entries(data), category, data), "train", data)
        self.shapes = shapes = PartCollection(entries, options.up, self.removed, self.aligned)
        if self.grouping == "geometry":
            needed = shapes.group_by_geometry(self.atoms)
        elif self.grouping == "names":
            needed = shapes.group_by_name()
        else:
            needed = self.atoms or max(shapes.count_parts(name)[1] for name in shapes.members)
        self._atoms = max(needed, self.atoms or 2)
        self._functions = self.subsets or min(int(shapes.segment_counts.max()), _MOST_FUNCTIONS)
        facing = f"{shapes.up} up" if shapes.aligned else "facing any way"
        log.info("%d shapes, %s; %d atoms", len(shapes), facing, self._atoms)

        per_epoch, (fewest, most) = len(shapes) / self.batch_size, self.step_range
        turning = any(stance.spin or not stance.aligned for stance in shapes.stances.values())
        turning &= self._deformation.symmetries
        steps = round(max(fewest, self.epochs * per_epoch) * (1.5 if turning else 1))
        phase = Phase("parts", self.batch_size, self._example, self._loss, self._augment)
        fingerprint, skipped = shapes.prepared.fingerprint(), shapes.prepared.skipped
        return Plan([phase], min(steps, most or steps), fingerprint, skipped, per_epoch)

    def build_model(self, start: DictionaryModel | None = None) -> DictionaryModel:
        stances = self.shapes.stances.values()
        mirrors = [a for a in range(3) if all(a in s.mirrors or not s.aligned for s in stances)]
        derived = {
            "atoms": self._atoms,
            "frame": BoxFrame() if self.shapes.aligned else PrincipalFrame(),
            "mirror": mirrors[0] if mirrors and self.mirror else None,
        }
        if start is None:
            return self.model(**derived)
        return restarted(start, renumbered=self.grouping is not None, **derived)

    def _example(self, position: int, rng: np.random.Generator) -> Arrays:
        index = shuffled(position, len(self.shapes))
        shape, atoms = self.shapes[index], self.shapes.atoms[index]
        rows = np.resize(rng.permutation(len(shape["points"])), self.points)
        points, segments = shape["points"][rows], shape["segments"][rows]
        for segment in np.flatnonzero(
            rng.random(len(atoms)) < self.graft * (position % 2)
        ).tolist():
            inside = segments == segment
            if (donated := self.shapes.graft(index, segment, inside.sum(), rng)) is not None:
                points[inside] = donated

        # `members` [segments+1,M] says which segments make up each function.
        members = np.zeros((len(atoms) + 1, self._functions), np.float32)
        anchors = np.zeros((self._atoms + 1, self._functions), np.float32)
        if self.subsets:
            members[:-1] = _random_subsets(len(atoms), self.subsets, rng)
        else:
            shown = rng.permutation(len(atoms))[: self._functions]
            members[shown, np.arange(len(shown))] = 1
            anchors[atoms[shown], np.arange(len(shown))] = self.anchor
        segments = segments[: self.rows]
        functions, used = members[segments], members.max(axis=0)
        if self.flipped:
            functions = np.where(
                rng.random(functions.shape) < self.flipped, 1 - functions, functions
            )
        stance = self.shapes.stances[self.shapes.categories[index]]
        return {
            "points": points,
            "functions": functions,
            "importance": used / used.sum(),
            "anchors": anchors[:-1],
            "trust": np.where(segments < 0, self.outside, 1).astype(np.float32),
            **self._deformation.draw(stance, self.shapes.up, rng),
        }

    @property
    def _deformation(self) -> Deformation:
        return self.deformation or Deformation(0, 0, 0, 0, symmetries=False)

    def _augment(self, batch: Tensors) -> Tensors:
        return {**batch, "points": self._deformation.apply(batch, self.shapes.aligned)}

    def _loss(self, model: DictionaryModel, batch: Tensors, mean: ReplicaMean) -> Tensors:
        encoded = model.encode({"points": batch["points"]}, True, mean, self.rows)
        encoded["dictionary"] *= batch["trust"][..., None]
        return model.objective(
            encoded,
            batch["functions"],
            importance=batch["importance"],
            replica_mean=mean,
            anchors=batch["anchors"],
        )

    def finish(self, model: DictionaryModel) -> Details:
        shapes = list(self.shapes.some(_CALIBRATION_SHAPES))
        outputs = list(encode_each(model, (shape["points"][:2048] for shape in shapes)))
        if self.merge:
            size = max(len(shape["names"]) for shape in shapes), model.atoms
            tables = [
                overlap(shape["segments"][:2048], output["dictionary"].argmax(axis=1), size)
                for shape, output in zip(shapes, outputs, strict=True)
            ]
            model.merge.assign(merge_atoms(np.stack(tables)))
        stances = self.shapes.stances.values()
        turning = [stance.spin or not stance.aligned for stance in stances]
        familiarity = CloudFamiliarity.fit(
            np.stack([output["summary"] for output in outputs]),
            [] if any(turning) else [shape["points"] for shape in shapes],
            [doubt_of(output["dictionary"] @ model.merge.numpy()) for output in outputs],
        )
        return {
            "atoms": live_atoms(model),
            "up": self.shapes.up,
            "compass": self._compass() if self.find_pose and self.shapes.aligned else None,
            "spin": self._deformation.symmetries and all(s.spin for s in stances),
            "smoothing": self.smoothing,
            "familiarity": familiarity.to_details(),
        }

    def _compass(self) -> list[float]:
        shapes, chosen = self.shapes, self.shapes.spread(_CALIBRATION_SHAPES)
        clouds = [shapes[index]["points"] for index in chosen]
        stances = [shapes.stances[shapes.categories[index]] for index in chosen]
        return Compass.fit(clouds, stances, shapes.up).to_details()

    @classmethod
    def signatures(cls, model: DictionaryModel) -> dict[str, Signature]:
        return dictionary_signatures(model, labels_output, live_atoms(model))


def _random_subsets(segments: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """bool [segments,count]: subsets that are neither empty nor whole, unless there is only one."""
    chosen = rng.random((segments, count)) < 0.5
    while segments > 1 and (again := chosen.all(axis=0) | ~chosen.any(axis=0)).any():
        chosen[:, again] = rng.random((segments, again.sum())) < 0.5
    return chosen | (segments == 1)


TASK, PREDICTOR = Parts, PartsPredictor
