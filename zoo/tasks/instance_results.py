"""Finding the objects of a whole room with a trained model, and scoring it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from zoo.datasets.cache import Arrays
from zoo.datasets.collection import of_category, of_split
from zoo.datasets.rooms import Room, room_entries
from zoo.errors import InputError
from zoo.geometry.merging import Votes, atom_votes, merge, patch_votes, pooled
from zoo.geometry.patches import Patches, over_segment
from zoo.geometry.room_blocks import patch_blocks, point_blocks, point_channels, room_extent
from zoo.geometry.scans import Scan, element_labels, scan_of
from zoo.geometry.shape import Shape
from zoo.report.blocks import Block, Curves, Matrix, Row, Scene, Table
from zoo.tasks.familiarity import Familiarity
from zoo.tasks.instance_metrics import SMALLEST, THRESHOLDS, Recall, confusion
from zoo.tasks.label_files import label_writers
from zoo.tasks.predictor import Details, Evaluation, Options, Predictor, Result, Runner
from zoo.tasks.scoring import readable

BLOCK_POINTS = 4096
_SHOWN = 3


@dataclass(kw_only=True, eq=False)
class InstanceResult(Result):
    """The objects of a room.

    Attributes:
        labels: int32 [E], per point of a cloud or face of a mesh: its object, numbered from 0,
            largest first. -1 where it has no position.
        up: The file's up axis, as given or found.
    """

    labels: np.ndarray
    up: str = "z"

    def values(self) -> dict[str, Any]:
        return {"labels": self.labels.tolist()}

    def summary(self) -> str:
        count = int(np.count_nonzero(np.bincount(self.labels + 1)[1:]))
        return f"{count} instance{'s' * (count != 1)}"

    def block(self) -> Scene:
        return Scene(
            self.shape.source,
            self.shape,
            labels=self.labels,
            up=self.up,
            note=self.summary(),
            unfamiliar=self.unfamiliar,
            room=True,
        )

    def writers(self) -> dict[str, Callable[[Path], None]]:
        return label_writers(self.shape, self.labels)


class InstancePredictor(Predictor):
    """Details: "rows" ("patches" or "points"), "block", "overlap", "passes" and "familiarity"."""

    def __init__(self, details: Details, run: Runner) -> None:
        super().__init__(details, run)
        self._familiarity = Familiarity.from_details(details["familiarity"])

    def predict(self, shape: Shape, options: Options) -> InstanceResult:
        scan = scan_of(shape, options.up, options.unit)
        return self._result(shape, scan, *self.label_scan(scan))

    def label_scan(self, scan: Scan) -> tuple[np.ndarray, bool]:
        """The instance of each point [N], and whether most of the scan is unfamiliar.

        Each pass asks the model about every block and merges by its votes. The next pass sees
        what was merged as single patches, and so judges by the form of whole surfaces.
        """
        patches, owners = over_segment(scan.points, scan.colours)
        groups, distances = np.arange(len(patches)), list[float]()
        for index, threshold in enumerate(self.details["passes"]):
            votes = self._votes(scan, patches, groups, owners, [] if index else distances)
            merged = merge(patches.areas, pooled(votes), threshold)
            patches, groups = patches.joined(merged), merged[groups]
        return groups.astype(np.int32)[owners], bool(np.median(distances) > self._familiarity.limit)

    def _votes(
        self,
        scan: Scan,
        patches: Patches,
        groups: np.ndarray,
        owners: np.ndarray,
        seen: list[float],
    ) -> Iterator[Votes]:
        """Yields each block's votes, and appends its distance from the familiar to `seen`."""
        size, overlap = self.details["block"], self.details["overlap"]
        if self.details["rows"] == "patches":
            for chosen, rows in patch_blocks(patches, size, overlap):
                outputs = self._outputs(rows)
                seen.append(float(self._familiarity.distance(outputs["summary"])))
                yield patch_votes(patches, chosen, rows, outputs["links"], outputs["affinities"])
        else:
            extent = room_extent(scan)
            for rows in point_blocks(scan, size, overlap):
                rows = _thinned(rows)
                outputs = self._outputs(point_channels(scan, rows, extent))
                seen.append(float(self._familiarity.distance(outputs["summary"])))
                yield atom_votes(patches, groups[owners[rows]], outputs["dictionary"])

    def _outputs(self, rows: np.ndarray) -> Arrays:
        inputs = {"points": rows[None], "counts": np.array([len(rows)], np.int32)}
        return {name: value[0] for name, value in self.run("serving_default", inputs).items()}

    def _result(
        self, shape: Shape, scan: Scan, labels: np.ndarray, unfamiliar: bool
    ) -> InstanceResult:
        labels = element_labels(shape, scan, labels)
        return InstanceResult(shape=shape, labels=labels, up=scan.up, unfamiliar=unfamiliar)

    def evaluate(
        self, data: Path, split: str, category: str | None, options: Options
    ) -> Evaluation:
        entries = of_split(of_category(room_entries(data), category, data), split, data)
        totals = _Totals()
        count = sum(1 for _ in readable(entries, lambda room: self._score(room, options, totals)))
        if not len(totals.recalls["block"]) and not len(totals.recalls["room"]):
            raise InputError(data, f"has no instance of {SMALLEST} points in the {split} split")
        return totals.evaluation(count)

    def _score(self, room: Room, options: Options, totals: "_Totals") -> None:
        scan, instances = room.scan(options.up, options.unit)
        if room.channels is None:
            labels, unfamiliar = self.label_scan(scan)
            totals.recalls["room"].add(instances, labels, room.classes)
            totals.unfamiliar += unfamiliar
            if len(totals.shown) < _SHOWN:
                found = self._result(room.shape, scan, labels, unfamiliar).block()
                true = Scene("Annotated", room.shape, room.shape.labels, up=scan.up, room=True)
                totals.shown.append(Row(Path(room.shape.source).name, [found, true]))
        extent = room_extent(scan)
        blocks = point_blocks(scan) if room.channels is None else [np.arange(len(instances))]
        for rows in map(_thinned, blocks):
            if np.count_nonzero(instances[rows] >= 0) < SMALLEST:
                continue
            if self.details["rows"] == "patches":
                atoms, labels = self._patch_block(scan.part(rows))
            elif room.channels is None:
                atoms = labels = self._outputs(point_channels(scan, rows, extent))["labels"]
            else:
                atoms = labels = self._outputs(room.channels[rows])["labels"]
            totals.add_block(instances[rows], atoms, labels, room.classes)

    def _patch_block(self, scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        """For a block that is seen alone, each point's largest atom [n] and its instance [n]."""
        scan = Scan(
            scan.points - scan.points.min(axis=0) * np.array([1, 1, 0], np.float32),
            scan.colours,
            scan.elements,
        )
        patches, owners = over_segment(scan.points, scan.colours)
        atoms = np.zeros(len(patches), np.int64)
        for chosen, rows in patch_blocks(patches, 1e4, 1):
            atoms[chosen] = self._outputs(rows)["labels"]
        return atoms[owners], self.label_scan(scan)[0]


def _thinned(rows: np.ndarray) -> np.ndarray:
    if len(rows) <= BLOCK_POINTS:
        return rows
    return np.random.default_rng(0).choice(rows, BLOCK_POINTS, replace=False)


@dataclass
class _Totals:
    """What has been scored so far. `atoms` counts each class's points by their largest atom."""

    recalls: dict[str, Recall] = field(default_factory=lambda: defaultdict(Recall))
    atoms: dict[str, dict[int, int]] = field(default_factory=dict)
    shown: list[Block] = field(default_factory=list)
    unfamiliar: int = 0

    def add_block(
        self, instances: np.ndarray, atoms: np.ndarray, labels: np.ndarray, classes: dict[int, str]
    ) -> None:
        self.recalls["block"].add(instances, labels, classes, SMALLEST)
        self.recalls["atom"].add(instances, atoms, classes, SMALLEST)
        for instance in set(np.unique(instances).tolist()) & classes.keys():
            counts = self.atoms.setdefault(classes[instance], defaultdict(int))
            for atom, count in zip(
                *np.unique(atoms[instances == instance], return_counts=True), strict=True
            ):
                counts[int(atom)] += int(count)

    def evaluation(self, shapes: int) -> Evaluation:
        recalls = {k: self.recalls[k] for k in ("room", "block", "atom") if len(self.recalls[k])}
        curves = {kind: recall.curve().round(2) for kind, recall in recalls.items()}
        classes = {kind: recall.by_class() for kind, recall in recalls.items()}
        metrics: dict[str, Any] = {
            "shapes": shapes,
            **{f"{kind}_recall": float(curve[0]) for kind, curve in curves.items()},
            **{f"{kind}_instances": len(recalls[kind]) for kind in recalls if kind != "atom"},
            "unfamiliar": 100 * self.unfamiliar / shapes,
            "recall_curves": {
                "iou": THRESHOLDS.tolist(),
                **{k: c.tolist() for k, c in curves.items()},
            },
            "class_recall": classes,
        }
        rows: list[list[Any]] = [
            [name, *(found.get(name, "-") for found in classes.values())]
            for name in sorted(set().union(*classes.values()))
        ]
        rows.append(["all", *(float(curve[0]) for curve in curves.values())])
        blocks: list[Block] = [
            Table("Recall at IoU 0.5", ["Class", *(kind.title() for kind in curves)], rows),
            Curves("Proposal recall", THRESHOLDS, curves, "IoU", "Recall (%)"),
        ]
        if names := sorted(self.atoms):
            used = sorted(set().union(*self.atoms.values()))
            values = confusion(np.array([[self.atoms[n][atom] for atom in used] for n in names]))
            metrics["confusion"] = {"classes": names, "values": values.round(3).tolist()}
            blocks.append(Matrix("Classes that share atoms", names, values))
        return Evaluation(metrics, blocks + self.shown)
