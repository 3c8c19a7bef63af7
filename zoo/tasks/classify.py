"""Classification and retrieval by Parts4Feature: how it is trained."""

import logging
import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import ClassVar, Protocol

import gin
import keras
import numpy as np
import tensorflow as tf

from zoo.datasets.cache import Arrays, Prepared
from zoo.datasets.classes import class_set
from zoo.datasets.collection import Entry, hash_fraction, of_split
from zoo.errors import InputError, ZooError
from zoo.geometry.shape import Shape
from zoo.geometry.views import Rig
from zoo.models.parts4feature import Parts4Feature
from zoo.models.parts4feature.pretrained import load_imagenet
from zoo.tasks import classify_views as views
from zoo.tasks.base import Phase, Plan, Signature, Task, Tensors, copy_matching_weights, shuffled
from zoo.tasks.classify_graph import cut_windows, losses, view_signatures, views_spec
from zoo.tasks.classify_predictor import ClassPredictor, strangeness
from zoo.tasks.familiarity import Familiarity
from zoo.tasks.predictor import Details, Options

CAMERAS = tuple(
    (first + 90 * quarter, elevation)
    for first, elevation in ((45, 30), (45, -25), (20, -12))
    for quarter in range(4)
)
"""Oblique views tell more than square ones, and furniture differs most from below."""
log = logging.getLogger(__name__)


class Labeller(Protocol):
    """Gives the part of each face or point of a shape. `identity` changes if its answers do."""

    identity: str

    def __call__(self, shape: Shape, up: str) -> np.ndarray: ...


@gin.register
def ring(count: int = 12, elevation: float = 30.0) -> list[tuple[float, float]]:
    """Cameras at equal steps around the shape."""
    return [(360 * place / count, elevation) for place in range(count)]


@gin.register
@dataclass(eq=False)
class Classify(Task):
    """Trains R and L on a part set, in turn with R and G on the class set.

    Attributes:
        model: Makes the network, from its classes, size and codes.
        pretrained: ImageNet weights for the backbone; see `load_imagenet`.
        pretrained_pace: The share of the learning rate at which those go on learning.
        cameras: The azimuth and elevation of each view, in degrees.
        size: The side of a view, in pixels.
        aligned: All shapes face one way and have one up axis, in use as in training.
        parts: The part set: folders of segmented shapes, and "generated". Or "own" alone: the class
            set's own labels, on which everything is trained jointly.
        parts_up: The up axis of those folders.
        generated: How many shapes "generated" stands for.
        labeller: Labels the class set's shapes, which then serve as "own" does.
        part_share: The share of the segmented shapes to use.
        smallest_box: A true box is dropped under this share of its category's largest.
        epochs: Passes over the class set, each of which sees `views_per_shape` of every shape.
        least_steps: A small class set gets this many steps all the same.
        batch_size: Shapes in a class step.
        views_per_shape: How many of its views, drawn at random; None for all.
        part_batch_size: Views in a part step.
        zoom: The strength of the random zoom, stretch and shift of each view.
        part_zoom: The same for the part set.
        tipped: The share of examples that lie on their side, from which the up axis is learnt.
        scanned: The share of examples that are shown as clouds.
        balance: From 0, where every shape is drawn equally often, to 1, where every class is.
        emphasis: How many times more often to draw some classes, by name.
        smoothing: Label smoothing.
        class_weight: The paper's eta.
        unfamiliar_margin: As in `Familiarity.fit`.
    """

    name: ClassVar[str] = "classify"

    model: Callable[..., Parts4Feature]
    pretrained: str | None = None
    pretrained_pace: float = 0.15
    cameras: Sequence[tuple[float, float]] = CAMERAS
    size: int = 64
    aligned: bool = False
    parts: Sequence[str] = ("generated",)
    parts_up: str = "y"
    generated: int = 200
    labeller: Labeller | None = None
    part_share: float = 1.0
    smallest_box: float = 0.45
    epochs: float = 20
    least_steps: int = 800
    batch_size: int = 16
    views_per_shape: int | None = 4
    part_batch_size: int = 16
    zoom: float = 0.1
    part_zoom: float = 0.15
    tipped: float = 0.2
    scanned: float = 0.08
    balance: float = 0.7
    emphasis: Mapping[str, float] = field(default_factory=dict)
    smoothing: float = 0.05
    class_weight: float = 1.0
    unfamiliar_margin: float = 1.05

    def __post_init__(self) -> None:
        self.parts = [self.parts] if isinstance(self.parts, str) else list(self.parts)
        if "own" in self.parts and len(self.parts) > 1:
            raise ValueError("Classify.parts takes 'own' alone, or else folders and 'generated'")
        if min(self.batch_size, self.views_per_shape or 1, self.part_batch_size) < 1:
            raise ValueError("Classify's batch sizes and views_per_shape must be 1 or more")
        if self.parts_up not in ("x", "y", "z"):
            raise ValueError(f"Classify.parts_up must be 'x', 'y' or 'z', not {self.parts_up!r}")
        self.rig = Rig(tuple(self.cameras), self.size, aligned=self.aligned)

    def follow(self, details: Details) -> None:
        """The size of a view is part of the architecture."""
        self.size = details["rig"]["size"]
        self.rig = replace(self.rig, size=self.size)

    def prepare(self, data: Path, category: str | None, options: Options) -> Plan:
        if category is not None:
            raise ZooError("a classifier trains on every class; leave out --category")
        listed = class_set(data)
        entries = of_split(listed.entries, "train", data)
        self.up = options.up or listed.up or views.common_up(entries)
        if not (options.up or listed.up):
            log.info("taking the shapes as %s-up; --up overrides that", self.up.upper())
        joint = self.labeller is not None or "own" in self.parts
        upright = self._with_boxes(entries, data) if joint else self._posed(entries, "upright")
        self.upright, self.classes = upright, sorted({e.category for e in upright.entries})
        usable = {entry.name for entry in upright.entries}
        self.entries = [entry for entry in entries if entry.name in usable]
        if len(self.classes) < 2:
            raise InputError(data, f"needs two class folders or more, and has only {self.classes}")

        loss = self._loss
        trained = None if joint else Parts4Feature.class_variables
        phases = [Phase("classes", self.batch_size, self._examples(), loss, cut_windows, trained)]
        fingerprint, skipped = upright.fingerprint(), list(upright.skipped)
        if self.labeller is not None:
            fingerprint["the labeller"] = self.labeller.identity
        part_sets = [] if joint else self._part_sets()
        for place, prepared in enumerate(part_sets):
            fingerprint |= {f"parts {place}/{k}": v for k, v in prepared.fingerprint().items()}
            skipped += prepared.skipped
        # A small set is repeated, so that each has about an equal share.
        most = max(map(len, part_sets), default=0)
        pool = [
            (prepared, row)
            for prepared in filter(len, part_sets)
            for row in [*range(len(prepared))] * round(most / len(prepared))
        ]
        if pool:

            def example(position: int, rng: np.random.Generator) -> Arrays:
                prepared, row = pool[shuffled(position, len(pool))]
                return views.draw_views(prepared[row], self.rig.codes(), 1, self.part_zoom, rng)

            size, variables = self.part_batch_size, Parts4Feature.part_variables
            phases.insert(0, Phase("parts", size, example, loss, cut_windows, variables))
        per_epoch = len(phases) * len(upright) / self.batch_size
        steps = max(math.ceil(self.epochs * per_epoch), self.least_steps)
        return Plan(phases, steps, fingerprint, skipped, per_epoch)

    def _loss(self, model: keras.Model, batch: Tensors, _: object) -> Tensors:
        return losses(model, batch, self.smoothing, self.class_weight)

    def _posed(self, entries: Sequence[Entry[Shape]], pose: str) -> Prepared[Shape]:
        return views.class_views(entries, self.rig, self.up, pose)

    def _with_boxes(self, entries: list[Entry[Shape]], data: Path) -> Prepared[Shape]:
        labeller = self.labeller
        if labeller is None:
            own = views.with_own_labels(entries, data)
            prepared = views.part_views(own, self.rig, self.up, self.smallest_box)
            if not any(stored["boxes"].any() for stored in prepared):
                raise InputError(data, "has no part labels, which Classify.parts = ['own'] needs")
            return prepared

        def load(entry: Entry[Shape]) -> Shape:
            shape = entry.load()
            return replace(shape, labels=labeller(shape, self.up))

        labelled = [replace(entry, load=partial(load, entry)) for entry in entries]
        return views.part_views(labelled, self.rig, self.up, self.smallest_box, labeller.identity)

    def _is_used(self, entry: Entry[Shape]) -> bool:
        # The salt keeps this choice apart from the split's, which hashes the same name.
        return hash_fraction(f"{entry.name} share") < self.part_share

    def _part_sets(self) -> list[Prepared[Shape]]:
        from zoo.datasets.segmented import segmented_entries

        sets = []
        for source in self.parts:
            if source == "generated":
                entries, up = views.generated_entries(self.generated, "train"), "y"
            else:
                root = Path(source).expanduser()
                entries, up = of_split(segmented_entries(root), "train", root), self.parts_up
            used = [entry for entry in entries if self._is_used(entry)]
            sets.append(views.part_views(used, self.rig, up, self.smallest_box))
        return sets

    def _examples(self) -> Callable[[int, np.random.Generator], Arrays]:
        """The class set's stream, with some shapes swapped for a tipped or scanned classmate."""
        upright, codes = self.upright, self.rig.codes()
        if unknown := sorted(set(self.emphasis) - set(self.classes)):
            log.warning("Classify.emphasis names classes that the data lacks: %s", unknown)
        counts = Counter(entry.category for entry in upright.entries)
        weights = np.array(
            [
                self.emphasis.get(entry.category, 1) * counts[entry.category] ** -self.balance
                for entry in upright.entries
            ]
        )
        repeats = np.round(3 * weights / weights.mean()).clip(min=1).astype(int)
        stream = np.repeat(np.arange(len(upright)), repeats)
        shares = {"tipped": 0.0 if self.aligned else self.tipped, "scanned": self.scanned}
        # Fewer shapes are enough for these, in proportion to how often they are drawn.
        others = {
            pose: self._posed(views.spread(self.entries, round(6000 * share)), pose)
            for pose, share in shares.items()
            if share
        }
        classmates = {
            (pose, name): [row for row, e in enumerate(prepared.entries) if e.category == name]
            for pose, prepared in others.items()
            for name in self.classes
        }
        self.finds_up = "tipped" in others

        def example(position: int, rng: np.random.Generator) -> Arrays:
            row = int(stream[shuffled(position, len(stream))])
            entry, stored, draw = upright.entries[row], upright[row], rng.random()
            pose = "tipped" if draw < shares["tipped"] else "upright"
            pose = "scanned" if draw > 1 - shares["scanned"] else pose
            if rows := classmates.get((pose, entry.category)):
                stored = {**stored, **others[pose][rows[rng.integers(len(rows))]]}
            if "boxes" in stored and (rows or not self._is_used(entry)):
                stored = {**stored, "boxes": np.zeros_like(stored["boxes"])}
            drawn = views.draw_views(stored, codes, self.views_per_shape, self.zoom, rng)
            drawn["label"] = np.array(self.classes.index(entry.category), np.int32)
            if self.finds_up:
                drawn["upright"] = np.array(not rows or pose != "tipped", np.float32)
            return drawn

        return example

    def build_model(self, start: keras.Model | None = None) -> keras.Model:
        given = {"classes": self.classes, "size": self.size, "codes": self.rig.codes()}
        if start is not None:
            model = Parts4Feature.from_config({**start.get_config(), **given})
            fresh = model.classifier.get_weights()
            copy_matching_weights(start, model)
            if model.classes != start.classes:
                model.classifier.set_weights(fresh)
            return model
        try:
            model = self.model(**given)
        except (TypeError, ValueError) as error:
            raise ZooError(str(error).strip().partition("\n")[0]) from error
        if self.pretrained:
            load_imagenet(model.backbone, self.pretrained, self.pretrained_pace)
        return model

    def finish(self, model: keras.Model) -> Details:
        for variable in model.weights:
            if variable.name == "kernel":  # Rounded, they are saved in half the space.
                variable.assign(variable.numpy().astype(np.float16))

        @tf.function(input_signature=[views_spec(model)], autograph=False)
        def describe(batch: tf.Tensor) -> list[tf.Tensor]:
            found = model.explain(batch, detect=False)
            return [found[name] for name in ("summary", "description", "probabilities")]

        # Meshes and clouds are both ordinary input, so neither alone may count as usual.
        sets = [self._posed(views.spread(self.entries, 600), "upright")]
        if self.scanned:
            count = min(round(6000 * self.scanned), len(sets[0]) // 4)
            sets.append(self._posed(views.spread(self.entries, count), "scanned"))
        found = [describe(stored["views"][None]) for prepared in sets for stored in prepared]
        summaries, descriptions, probabilities = map(np.concatenate, zip(*found, strict=True))
        if model.embedding is not None:
            model.embedding.calibrate(descriptions[: len(sets[0])])
        familiarity = Familiarity.fit(summaries, self.unfamiliar_margin)
        # Doubt raises every shape's strangeness a little, so the limit rises alike.
        both = strangeness(familiarity, summaries, probabilities), familiarity.distance(summaries)
        doubting, plain = np.quantile(both, 0.98, axis=1) + 1e-9
        familiarity = replace(familiarity, limit=float(familiarity.limit * doubting / plain))
        return {
            "classes": self.classes,
            "rig": asdict(self.rig),
            "up": self.up,
            "finds_up": self.finds_up,
            "smallest_box": self.smallest_box,
            "familiarity": familiarity.to_details(),
        }

    @classmethod
    def signatures(cls, model: keras.Model) -> dict[str, Signature]:
        return view_signatures(model)


TASK = Classify
PREDICTOR = ClassPredictor
