"""Finding keypoints with a trained model, and scoring it."""

import csv
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from zoo.datasets.cache import Arrays
from zoo.datasets.collection import of_category, of_split
from zoo.datasets.keypoints import Marked, keypoint_entries
from zoo.errors import InputError, ZooError
from zoo.files import replacing
from zoo.geometry.sampling import centred, sample
from zoo.geometry.shape import Shape
from zoo.report.blocks import Block, Curves, Scene, Table
from zoo.tasks.cloud_familiarity import CloudFamiliarity
from zoo.tasks.posing import in_training_pose
from zoo.tasks.predictor import Details, Evaluation, Options, Predictor, Result, Runner
from zoo.tasks.scoring import readable

POINTS = 4096
"""How many points of a shape the network is shown."""
_SHOWN = 8


def cloud_of(shape: Shape) -> tuple[np.ndarray, np.ndarray, float]:
    """A centred sample, float32 [N,3], in random order, with the centre and size of `centred`."""
    points = sample(shape, POINTS).points
    if not np.ptp(points, axis=0).any():
        raise InputError(shape.source, "all its points are in one place")
    return centred(points)


@dataclass(kw_only=True, eq=False)
class KeypointResult(Result):
    """The keypoints of one shape, in the same order on every shape.

    Attributes:
        keypoints: float64 [k,3], in the shape's own coordinates.
        scores: [k], from 0 to 1. Below 0.5, the shape probably lacks that keypoint.
        names: One for each keypoint, once the user has given them.
        rotation: [3,3], from the file's axes to the pose in which the model saw the shape.
    """

    keypoints: np.ndarray
    scores: np.ndarray
    names: Sequence[str] = ()
    up: str = field(default="y", repr=False)
    rotation: np.ndarray = field(default_factory=lambda: np.eye(3), repr=False)

    def values(self) -> dict[str, Any]:
        named = {"names": list(self.names)} if self.names else {}
        return {"keypoints": self.keypoints.tolist(), "scores": self.scores.tolist(), **named}

    def summary(self) -> str:
        return f"{np.sum(self.scores >= 0.5)} of {len(self.scores)} keypoints"

    def block(self) -> Block:
        return Scene(
            Path(self.shape.source).name,
            self.shape,
            names=dict(enumerate(self.names)),
            keypoints=self.keypoints,
            scores=self.scores,
            up=self.up,
            note=self.summary(),
            unfamiliar=self.unfamiliar,
        )

    def writers(self) -> dict[str, Callable[[Path], None]]:
        return {".keypoints": self._write}

    def _write(self, path: Path) -> None:
        """The form that training reads, with NaN for a keypoint that the shape lacks."""
        rows = np.where(self.scores[:, None] >= 0.5, self.keypoints, np.nan)
        with replacing(path, durable=False) as partial, partial.open("w", newline="") as file:
            csv.writer(file, delimiter=" ", lineterminator="\n").writerows(rows.tolist())


class KeypointPredictor(Predictor):
    def __init__(self, details: Details, run: Runner) -> None:
        super().__init__(details, run)
        self._familiarity = CloudFamiliarity.from_details(details["familiarity"])

    def predict(self, shape: Shape, options: Options) -> KeypointResult:
        points, centre, size = cloud_of(shape)
        found = in_training_pose(points, options.up, self.details, self._outputs)
        keypoints = found.answer["keypoints"].astype(np.float64) @ found.rotation.T
        return KeypointResult(
            shape=shape,
            keypoints=keypoints * size + centre,
            scores=found.answer["scores"].astype(np.float64).round(4),
            names=self.details.get("names", ()),
            up=found.up,
            rotation=found.rotation,
            unfamiliar=found.distance > self._familiarity.limit,
        )

    def _outputs(self, points: np.ndarray) -> tuple[Arrays, float]:
        """The graph's outputs for `points` [N,3], and their distance from the training shapes."""
        inputs = {
            "points": points[None].astype(np.float32),
            "counts": np.full(1, len(points), np.int32),
        }
        outputs = {name: value[0] for name, value in self.run("serving_default", inputs).items()}
        return outputs, self._familiarity.distance(outputs["summary"], points)

    def named(self, names: list[str]) -> Details:
        """The details with one name for each keypoint."""
        if len(names) != self.details["keypoints"]:
            raise ZooError(f"the model has {self.details['keypoints']} keypoints, not {len(names)}")
        return {**self.details, "names": names}

    def evaluate(
        self, data: Path, split: str, category: str | None, options: Options
    ) -> Evaluation:
        from zoo.tasks.keypoint_metrics import HEADLINE, THRESHOLDS

        entries = keypoint_entries(data)
        if category is None and any(e.category == self.details["category"] for e in entries):
            category = self.details["category"]
        entries = of_split(of_category(entries, category, data), split, data)
        groups: dict[str, list[_Outcome]] = defaultdict(list)
        scenes: list[Block] = []
        unfamiliar = 0
        for entry, (marked, result) in readable(
            entries,
            lambda marked: (marked, self.predict(marked.shape, options)),
        ):
            groups[entry.category].append(_Outcome.of(marked, result))
            unfamiliar += result.unfamiliar
            scenes += [result.block()] * (len(scenes) < _SHOWN)

        scored = {name: _score(outcomes) for name, outcomes in groups.items()}
        metrics = _metrics(list(scored.values()))
        metrics["unfamiliar"] = 100 * unfamiliar / metrics["shapes"]
        curves = metrics["pck_curves"]
        lines = {kind.replace("_", " "): np.array(c) for kind, c in curves.items() if c}
        by_category = {name: _metrics([score]) for name, score in scored.items() if name}
        keys = ["shapes", "per_category_pck", "per_shape_pck", "presence_auc"]
        rows = [
            [name, *("-" if figures[key] is None else figures[key] for key in keys)]
            for name, figures in [
                *(by_category.items() if len(scored) > 1 else []),
                ("all", metrics),
            ]
        ]
        metrics["categories"] = {n: {k: m[k] for k in keys} for n, m in by_category.items()}
        metrics["pck_curves"] = {"thresholds": THRESHOLDS.tolist(), **curves}
        if metrics["per_category_pck"] is None:
            metrics["note"] = "per-category PCK needs .keypoints files whose rows are in one order"
        columns = ["Category", "Shapes", "Per-category PCK", "Per-shape PCK", "Presence AUC"]
        blocks: list[Block] = [
            Table(f"Keypoints within {THRESHOLDS[HEADLINE]} of the diagonal", columns, rows),
            Curves("Correct keypoints", THRESHOLDS, lines, "Distance / diagonal", "PCK (%)"),
        ]
        return Evaluation(metrics, blocks + scenes)


@dataclass(frozen=True, eq=False)
class _Outcome:
    """One shape's true [k,3] and found [K,3] keypoints, centred, posed and in diagonals."""

    true: np.ndarray
    found: np.ndarray
    scores: np.ndarray
    ordered: bool

    @classmethod
    def of(cls, marked: Marked, result: KeypointResult) -> "_Outcome":
        _, centre, size = centred(marked.shape.points[marked.shape.finite] @ result.rotation)
        true, found = (
            (points @ result.rotation - centre) / size
            for points in (marked.keypoints, result.keypoints)
        )
        return cls(true, found, result.scores, marked.ordered)


def _score(outcomes: list[_Outcome]) -> dict[str, np.ndarray]:
    """One category's [n,k] errors under each matching, and presence scores, where there are any."""
    from zoo.tasks import keypoint_metrics as measures

    true = np.full((len(outcomes), max(len(outcome.true) for outcome in outcomes), 3), np.nan)
    for rows, outcome in zip(true, outcomes, strict=True):
        rows[: len(outcome.true)] = outcome.true
    found = np.stack([outcome.found for outcome in outcomes])
    distances = np.linalg.norm(true[:, :, None] - found[:, None], axis=3)
    distances = distances[:, np.isfinite(true[..., 0]).any(axis=0)]
    score = {"per_shape": measures.per_shape_errors(distances)}
    if outcomes[0].ordered or measures.in_one_order(true):
        atoms = measures.category_matching(distances)
        scores = np.stack([outcome.scores for outcome in outcomes])
        score["per_category"] = measures.per_category_errors(distances)
        score["scores"] = np.where(atoms < 0, 0, scores[:, atoms])
    return score


def _metrics(scores: list[dict[str, np.ndarray]]) -> dict[str, Any]:
    from zoo.tasks.keypoint_metrics import HEADLINE, auc, pck

    pooled = {
        key: np.concatenate([score[key].ravel() for score in scores])
        for key in set.intersection(*map(set, scores))
    }
    curves = {
        kind: pck(pooled[kind]).round(2).tolist() if kind in pooled else None
        for kind in ("per_category", "per_shape")
    }
    present = ~np.isnan(pooled["per_shape"])
    area = auc(pooled["scores"], present) if "scores" in pooled else None
    return {
        "shapes": sum(len(score["per_shape"]) for score in scores),
        **{f"{kind}_pck": curve and curve[HEADLINE] for kind, curve in curves.items()},
        "presence_auc": None if area is None else round(area, 4),
        "pck_curves": curves,
    }
