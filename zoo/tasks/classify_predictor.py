"""A classifier's answers, and its scores on a data set.

Dimension letters: V views of S pixels, K regions of each, N patterns, E an embedding's length.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from zoo.datasets.cache import Arrays, Prepared
from zoo.datasets.classes import ClassSet, class_set
from zoo.datasets.collection import Entry, of_category, of_split
from zoo.datasets.segmented import segmented_entries
from zoo.errors import InputError
from zoo.geometry.shape import Shape
from zoo.geometry.views import Rig, photograph
from zoo.report.blocks import Block, Curves, Matrix, Table, Views
from zoo.tasks import classify_metrics as metrics
from zoo.tasks import classify_views as views
from zoo.tasks.familiarity import Familiarity
from zoo.tasks.predictor import Details, Evaluation, Options, Predictor, Result, Runner

_SHOWN = 6
_GENERATED = 24


@dataclass(kw_only=True, eq=False)
class Classification(Result):
    """A shape's class, and the parts that decided it.

    Attributes:
        name: The likeliest class.
        probabilities: Of every class, the likeliest first.
        embedding: float32 [E] of length 1, to compare by cosine.
        up: The axis that was taken to point up.
        views: uint8 [V,S,S,3], what the model saw.
        boxes: [V,K,4] as left, top, right, bottom, from 0 to 1.
        scores: [V,K], the probability that each region is a part.
        weights: [V,K], how far each raised this class's logit over the mean of all.
        part_attention: [V,K,N], the paper's alpha.
        pattern_attention: [N], the paper's beta.
    """

    name: str
    probabilities: dict[str, float]
    embedding: np.ndarray = field(repr=False)
    up: str
    views: np.ndarray = field(repr=False)
    boxes: np.ndarray = field(repr=False)
    scores: np.ndarray = field(repr=False)
    weights: np.ndarray = field(repr=False)
    part_attention: np.ndarray | None = field(default=None, repr=False)
    pattern_attention: np.ndarray | None = field(default=None, repr=False)

    def values(self) -> dict[str, Any]:
        regions = np.dstack([self.boxes, self.scores, self.weights]).astype(float).round(4).tolist()
        return {
            "class": self.name,
            "probabilities": self.probabilities,
            "embedding": self.embedding.astype(float).round(6).tolist(),
            "parts": [[{"box": r[:4], "score": r[4], "weight": r[5]} for r in v] for v in regions],
            "up": self.up,
        }

    def summary(self) -> str:
        likeliest = list(self.probabilities.items())[:2]
        return ", ".join(f"{n} {p:.0%}" for n, p in likeliest if n == self.name or p >= 0.1)

    def block(self) -> Block:
        return Views(
            self.shape.source,
            self.views[..., ::2].mean(axis=-1).astype(np.uint8),
            self.boxes,
            self.weights.clip(min=0),
            self.part_attention,
            self.pattern_attention,
            self.summary(),
            self.unfamiliar,
        )


def strangeness(
    familiarity: Familiarity, summaries: np.ndarray, probabilities: np.ndarray
) -> np.ndarray:
    """The distance from the training shapes, raised by doubt about the class.

    An odd member of a class is far but sure, and a borderline one is unsure but near.
    """
    return familiarity.distance(summaries) / np.sqrt(probabilities.max(axis=-1))


class ClassPredictor(Predictor):
    """Renders a shape as the model was trained to see it, and reads the answer."""

    def __init__(self, details: Details, run: Runner) -> None:
        super().__init__(details, run)
        self.classes: list[str] = details["classes"]
        self.rig = Rig(**details["rig"])
        self.familiarity = Familiarity.from_details(details["familiarity"])

    def predict(self, shape: Shape, options: Options) -> Classification:
        up, seen, found = self._look("explain", shape, options)
        order = np.argsort(-found["probabilities"], kind="stable")
        return Classification(
            shape=shape,
            unfamiliar=bool(self._unfamiliar(found["summary"], found["probabilities"])),
            name=self.classes[order[0]],
            probabilities={self.classes[c]: float(found["probabilities"][c]) for c in order},
            embedding=found["embedding"],
            up=up,
            views=seen,
            boxes=found["boxes"],
            scores=found["scores"],
            weights=found["weights"],
            part_attention=found.get("part_attention"),
            pattern_attention=found.get("pattern_attention"),
        )

    def embed(self, shape: Shape, options: Options) -> tuple[np.ndarray, str, bool]:
        """What search needs: the embedding [E], the up axis, and whether it is unfamiliar."""
        up, _, found = self._look("serving_default", shape, options)
        return (
            found["embedding"],
            up,
            bool(self._unfamiliar(found["summary"], found["probabilities"])),
        )

    def _look(
        self, signature: str, shape: Shape, options: Options
    ) -> tuple[str, np.ndarray, Arrays]:
        ups = self._ups(options)
        seen = np.stack([photograph(shape, self.rig, up).views for up in ups])
        best, found = self._answer(signature, seen)
        return ups[best], seen[best], found

    def _unfamiliar(self, summaries: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        return strangeness(self.familiarity, summaries, probabilities) > self.familiarity.limit

    def _ups(self, options: Options) -> list[str]:
        if options.up is None and self.details["finds_up"]:
            return ["y", "z"]
        return [options.up or self.details["up"]]

    def _answer(self, signature: str, seen: np.ndarray) -> tuple[int, Arrays]:
        """Of one shape's views [ups,V,S,S,3], the set that looks most upright, and its outputs."""
        outputs = self.run(signature, {"views": seen})
        best = int(np.argmax(outputs["upright"]))
        return best, {name: values[best] for name, values in outputs.items()}

    def evaluate(
        self, data: Path, split: str, category: str | None, options: Options
    ) -> Evaluation:
        segmented = _segmented(data, split, category)
        try:
            listed = class_set(data)
        except InputError:
            if not segmented:
                raise
            listed = ClassSet(segmented)
        entries = of_split(of_category(listed.entries, category, data), split, data)
        evaluation = self._classification(entries, listed, options)
        if segmented:
            up = options.up or views.common_up(segmented)
        else:
            segmented, up = views.generated_entries(_GENERATED, "test"), "y"
        prepared = views.part_views(segmented, self.rig, up, self.details["smallest_box"])
        triples: list[Sequence[np.ndarray]] = []
        for stored in tqdm(prepared, "Detecting", leave=False, disable=None):
            _, found = self._answer("explain", stored["views"][None])
            boxes, scores = found["detections"], found["detection_scores"]
            triples += zip(boxes, scores, stored["boxes"], strict=True)
        if ranking := metrics.detection(triples):
            evaluation.metrics |= {
                "detection_ap": round(ranking.average_precision, 2),
                "detection_shapes": len(prepared),
                "detection_data": "given" if segmented[0].files else "generated",
            }
            evaluation.blocks.append(_curve("Part detection at IoU 0.5", ranking))
        return evaluation

    def _classification(
        self, entries: Sequence[Entry[Shape]], listed: ClassSet, options: Options
    ) -> Evaluation:
        sets: list[Prepared[Shape]] = []
        for up in self._ups(options):
            sets.append(views.class_views(sets[-1].entries if sets else entries, self.rig, up))
        places = [{entry.name: row for row, entry in enumerate(s.entries)} for s in sets]
        skipped, entries = len(entries) - len(sets[-1]), sets[-1].entries
        answers = []
        for entry in tqdm(entries, "Classifying", leave=False, disable=None):
            seen = [s[rows[entry.name]]["views"] for s, rows in zip(sets, places, strict=True)]
            answers.append(self._answer("serving_default", np.stack(seen))[1])
        probabilities, embeddings, summaries = (
            np.stack([answer[name] for answer in answers])
            for name in ("probabilities", "embedding", "summary")
        )
        # Classes that the model lacks have no accuracy, but retrieval works for them too.
        names = [*self.classes, *sorted({e.category for e in entries} - set(self.classes))]
        labels = np.array([names.index(entry.category) for entry in entries])
        predicted, known = probabilities.argmax(axis=1), labels < len(self.classes)
        strange = self._unfamiliar(summaries, probabilities)
        scores: dict[str, Any] = {"shapes": len(entries)}
        blocks: list[Block] = []
        if known.any():
            scores, blocks = _accuracies(self.classes, labels[known], predicted[known])
            scores = {"shapes": len(entries), **scores}
        scores |= {"unknown_class": int((~known).sum()), "skipped": skipped}
        scores["unfamiliar"] = round(100 * float(strange.mean()), 2)
        if ranking := metrics.retrieval(embeddings, labels):
            classes = np.array([entry.category for entry in entries])
            subclasses = np.array([listed.subclasses.get(e.name, e.category) for e in entries])
            shrec = metrics.shrec_scores(embeddings, classes, subclasses, predicted)
            scores |= {
                "retrieval_map": round(ranking.average_precision, 2),
                "precision_recall": {
                    "recall": (100 * metrics.RECALLS).round(2).tolist(),
                    "precision": ranking.precisions.round(2).tolist(),
                },
                "shrec": shrec,
            }
            rows: list[list[str | float]] = [
                [kind, *values.values()] for kind, values in shrec.items()
            ]
            blocks += [_curve("Retrieval", ranking), Table("SHREC'17", ["", *shrec["micro"]], rows)]
        # The surest mistakes come first, as they tell most about the model and the labels.
        mistaken = probabilities.max(axis=1) * (known & (predicted != labels))
        for row in np.argsort(-mistaken, kind="stable")[:_SHOWN]:
            blocks.append(self.predict(entries[row].load(), options).block())
        return Evaluation(scores, blocks)


def _segmented(data: Path, split: str, category: str | None) -> list[Entry[Shape]]:
    """The entries to score the detector on: none, unless most of a few have part labels."""
    try:
        entries = of_split(of_category(segmented_entries(data), category, data), split, data)
    except InputError:
        return []
    tried = views.spread(entries, 5)
    return entries if 2 * sum(views.loadable(tried, lambda _: 1)) > len(tried) else []


def _accuracies(
    classes: Sequence[str], labels: np.ndarray, predicted: np.ndarray
) -> tuple[dict[str, Any], list[Block]]:
    confusion = np.zeros((len(classes), len(classes)), int)
    np.add.at(confusion, (labels, predicted), 1)
    counts = confusion.sum(axis=1)
    each = {
        classes[c]: 100 * float(confusion[c, c] / counts[c])
        for c in range(len(classes))
        if counts[c]
    }
    scores = {
        "accuracy": round(100 * float(np.mean(labels == predicted)), 2),
        "class_accuracy": round(float(np.mean(list(each.values()))), 2),
        "per_class": {name: round(value, 2) for name, value in each.items()},
        "classes": list(classes),
        "confusion": confusion.tolist(),
    }
    rows = [(name, int(counts[classes.index(name)]), round(a, 2)) for name, a in each.items()]
    table = Table("Accuracy by class", ["class", "shapes", "accuracy"], rows)
    return scores, [
        table,
        Matrix("Confusion: true classes down, answers across", classes, confusion),
    ]


def _curve(title: str, ranking: metrics.Ranking) -> Curves:
    lines = {f"AP {ranking.average_precision:.1f}": ranking.precisions}
    return Curves(title, 100 * metrics.RECALLS, lines, "recall", "precision")
