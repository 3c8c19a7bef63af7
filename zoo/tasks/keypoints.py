"""Keypoints: from landmarks clicked in no order, and some missed, to the full set on any shape."""

import logging
import math
from collections.abc import Callable, Iterator
from pathlib import Path

import gin
import keras
import numpy as np
import tensorflow as tf

from zoo.datasets.cache import Arrays, Prepared
from zoo.datasets.collection import of_category, of_split
from zoo.datasets.keypoints import Marked, keypoint_entries
from zoo.errors import InputError
from zoo.geometry.compass import Compass
from zoo.geometry.poses import Stance, guess_up, turn
from zoo.geometry.sampling import centred
from zoo.models.dictionaries import DictionaryModel
from zoo.models.dictionaries.frames import bounding_box
from zoo.models.dictionaries.keypoints import KeypointModel, bumps, peaks
from zoo.models.dictionaries.rows import closeness, transposed
from zoo.tasks.base import (
    Phase,
    Plan,
    ReplicaMean,
    Signature,
    Task,
    Tensors,
    shuffled,
)
from zoo.tasks.cloud_familiarity import CloudFamiliarity
from zoo.tasks.dictionary import dictionary_signatures, encode_each, live_atoms, restarted
from zoo.tasks.keypoint_atoms import reduce_atoms, tally
from zoo.tasks.keypoint_results import POINTS, KeypointPredictor, cloud_of
from zoo.tasks.predictor import Details, Options

_PEAK = 0.06
"""The radius of a keypoint's peak, in bounding-box diagonals."""
_SURVEYED = 128
_REVIEWS = (0.3, 0.45, 0.6)
_TRUST = ((0.1, 0.3), (8.0, 1.0))
"""Two shares of the run, and the weight that the geometric match of the marks has at each."""
log = logging.getLogger(__name__)


@gin.configurable
class Keypoints(Task):
    """Trains a dictionary whose atoms peak at the keypoints.

    Args:
        model: Makes the model from its `atoms`. A `KeypointModel` matches each mark with one
            atom; a plain `DictionaryModel` reproduces random subsets of them, as published.
        keypoints: K, or None to find how many there are.
        points: The points of each training example.
        batch_size: Shapes per step.
        epochs: Passes over the data, or None for a number of steps that suits its size.
        width: Each mark becomes exp(-d^2 / width), with d in bounding-box diagonals.
        distortion: Scales the random stretches and bends of the training shapes; 0 for none.
        any_facing: The shapes are upright, but face different ways.
        find_pose: Turn a new shape that stands or faces another way than the training shapes.
    """

    name = "keypoints"

    def __init__(
        self,
        model: Callable[..., DictionaryModel] = gin.REQUIRED,
        keypoints: int | None = None,
        points: int = 512,
        batch_size: int = 8,
        epochs: float | None = None,
        width: float = 0.001,
        distortion: float = 1.0,
        any_facing: bool = False,
        find_pose: bool = False,
    ) -> None:
        positive = {"points": points, "batch_size": batch_size, "width": width}
        for setting, value in (positive | {"keypoints": keypoints, "epochs": epochs}).items():
            if value is not None and not value > 0:
                raise ValueError(f"Keypoints.{setting} must be above 0, not {value!r}")
        self._model, self._count, self._points = model, keypoints, points
        self._batch_size, self._epochs, self._width = batch_size, epochs, width
        self._distortion, self._any_facing = distortion, any_facing
        self._find_pose = find_pose

    def prepare(self, data: Path, category: str | None, options: Options) -> Plan:
        from zoo.geometry.landmarks import match_marks

        entries = of_split(of_category(keypoint_entries(data), category, data), "train", data)
        self._category = entries[0].category if category else None
        if len(kinds := sorted({entry.category for entry in entries})) > 1:
            log.warning("one set of keypoints is learnt for %s; see --category", ", ".join(kinds))
        self._shapes = Prepared(entries, f"keypoints 1 {POINTS}", _derive)
        self._up = options.up or guess_up([self._shapes[n]["points"] for n in self._surveyed()])
        described = [{key: shape[key] for key in ("traits", "paths")} for shape in self._shapes]
        self._most = max(len(shape["paths"]) for shape in described)
        if self._count and self._count < self._most:
            raise InputError(
                data, f"has {self._most} marks on one shape; raise Keypoints.keypoints"
            )
        self._hints = match_marks(described, self._up, self._count, self._any_facing)

        per_epoch = len(self._shapes) / self._batch_size
        steps = min(max(2000, round(80 * per_epoch)), 12000) * (1 + self._any_facing)
        return Plan(
            [Phase("keypoints", self._batch_size, self._example, self._loss)],
            math.ceil(self._epochs * per_epoch) if self._epochs else steps,
            self._shapes.fingerprint(),
            self._shapes.skipped,
            per_epoch,
        )

    def build_model(self, start: keras.Model | None = None) -> DictionaryModel:
        atoms = self._count or max(self._most, 1 + int(np.concatenate(self._hints).max()))
        if start is None:
            model = self._model(atoms=atoms)
        else:
            model = restarted(start, renumbered=isinstance(start, KeypointModel), atoms=atoms)
        if isinstance(model, KeypointModel):
            hints = np.concatenate(self._hints)
            model.usage.assign(np.bincount(hints[hints >= 0], minlength=atoms) / len(self._hints))
        return model

    def _example(self, position: int, rng: np.random.Generator) -> Arrays:
        index = shuffled(position, len(self._shapes))
        cloud, marks = (self._shapes[index][key] for key in ("points", "marks"))
        rows = np.resize(rng.permutation(len(cloud))[: self._points], self._points)
        both = np.concatenate([cloud[rows], marks])
        if self._distortion:
            waves = np.sin(both @ rng.normal(0, 4, (3, 4)) + rng.uniform(0, 2 * np.pi, 4))
            both = both + waves @ rng.normal(0, 0.01 * self._distortion, (4, 3))
            both = both @ (np.eye(3) + rng.normal(0, 0.05 * self._distortion, (3, 3)))
        if self._any_facing:
            both = both @ turn(self._up, rng.uniform(0, 2 * np.pi, 1))[0]
        points, centre, size = centred(both[: self._points])
        example = self._padded(index, points, (both[self._points :] - centre) / size)
        subset = example["marked"] & (rng.random(self._most) < 0.5)
        subset[rng.integers(len(marks))] |= not subset.any()
        return {**example, "subset": subset.astype(np.float32)}

    def _padded(self, index: int, points: np.ndarray, marks: np.ndarray) -> Arrays:
        spare = self._most - len(marks)
        return {
            "points": points,
            "marks": np.pad(marks, [(0, spare), (0, 0)]).astype(np.float32),
            "marked": np.arange(self._most) < len(marks),
            "hints": np.pad(self._hints[index], (0, spare), constant_values=-1).astype(np.int32),
        }

    def _loss(self, model: DictionaryModel, batch: Tensors, mean: ReplicaMean) -> Tensors:
        encoded = model.encode({"points": batch["points"]}, training=True, replica_mean=mean)
        functions = bumps(batch["points"], batch["marks"], self._width)
        if isinstance(model, KeypointModel):
            return model.matched_objective(
                encoded, functions, batch["marked"], batch["hints"], mean
            )
        functions = tf.matmul(functions, batch["subset"][..., None])
        return model.objective(encoded, functions, tf.ones_like(functions[..., 0]), None, mean)

    def review(self, model: keras.Model, step: int, steps: int) -> None:
        """Hands the matching over from the geometry to the network, and joins duplicate atoms."""
        if isinstance(model, KeypointModel):
            if step % 16 == 0:
                model.trust.assign(np.interp(step / steps, *_TRUST))
            if step >= 100 and step in [round(share * steps) for share in _REVIEWS]:
                self._reduce(model)

    def _surveyed(self) -> np.ndarray:
        """Some shapes, at random."""
        return np.random.default_rng(0).permutation(len(self._shapes))[:_SURVEYED]

    def _reduce(self, model: KeypointModel) -> None:
        @tf.function(autograph=False)
        def survey(batch: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
            encoded = model.encode({"points": batch["points"]})
            functions = bumps(batch["points"], batch["marks"], self._width)
            chosen = model.match(encoded, functions, batch["marked"], batch["hints"])[0]
            found = peaks(batch["points"], encoded["dictionary"], _PEAK)
            return chosen, tf.norm(batch["marks"][:, :, None] - found[:, None], axis=-1)

        def batches() -> Iterator[Arrays]:
            for index in self._surveyed():
                shape = self._shapes[index]
                points = np.resize(shape["points"], (self._points, 3))
                yield {k: v[None] for k, v in self._padded(index, points, shape["marks"]).items()}

        merge = model.merge.numpy()
        alive = live_atoms(model)
        chosen, distances = (
            np.concatenate(part)[..., :alive] for part in zip(*map(survey, batches()), strict=True)
        )
        together, found = tally(chosen, distances)
        joining = np.zeros((alive, model.atoms))
        for column, group in enumerate(reduce_atoms(together, found, self._count or self._most)):
            joining[group, column] = 1
        model.merge.assign(merge[:, :alive] @ joining)
        model.usage.assign(np.diag(together) @ joining / len(chosen))

    def finish(self, model: keras.Model) -> Details:
        """Numbers the keypoints from the top down, and learns what is familiar."""
        clouds = [self._shapes[index]["points"] for index in self._surveyed()]
        merge, axis = model.merge.numpy(), "xyz".index(self._up)
        count = live_atoms(model)
        summaries, heights = [], []
        for cloud, encoded in zip(clouds, encode_each(model, clouds), strict=True):
            summaries.append(encoded["summary"])
            heights.append(cloud[:, axis] @ encoded["dictionary"][:, :count])
        order = np.r_[np.argsort(-np.median(heights, axis=0), kind="stable"), count : len(merge)]
        model.merge.assign(merge[:, order])
        familiarity = CloudFamiliarity.fit(np.stack(summaries), [] if self._any_facing else clouds)
        return {
            "keypoints": count,
            "category": self._category,
            "up": self._up,
            "compass": self._compass(clouds) if self._find_pose else None,
            "familiarity": familiarity.to_details(),
        }

    def _compass(self, clouds: list[np.ndarray]) -> list[float]:
        stances = [Stance(aligned=True, spin=self._any_facing)] * len(clouds)
        return Compass.fit(clouds, stances, self._up).to_details()

    @classmethod
    def signatures(cls, model: keras.Model) -> dict[str, Signature]:
        count = live_atoms(model)

        def results(points: tf.Tensor, counts: tf.Tensor, encoded: Tensors) -> Tensors:
            centre, size = bounding_box(points)
            xyz, atoms = (points - centre) / size, encoded["dictionary"]
            found = peaks(xyz, atoms, _PEAK if "presence" in encoded else 0)
            if "presence" in encoded:
                scores = tf.sigmoid(encoded["presence"][:, :count])
            else:  # An atom that has found nothing is spread thin.
                near = tf.cast(closeness(found, xyz) > -(_PEAK**2), tf.float32)
                scores = tf.minimum(tf.reduce_sum(near * transposed(atoms), axis=-1), 1.0)
            return {"keypoints": found * size + centre, "scores": scores}

        return dictionary_signatures(model, results, count)


def _derive(marked: Marked) -> Arrays:
    from zoo.geometry.landmarks import describe_marks

    points, centre, size = cloud_of(marked.shape)
    marks = (marked.keypoints[np.isfinite(marked.keypoints[:, 0])] - centre) / size
    # A landmark that was clicked twice is one landmark, and the order of the rows means nothing.
    marks = np.unique(marks, axis=0)
    return {"points": points, "marks": marks, **describe_marks(points, marks)}


TASK, PREDICTOR = Keypoints, KeypointPredictor
