"""Function bases that agree across a collection, learnt from the shapes alone."""

from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import gin
import keras
import numpy as np

from zoo.datasets.cache import Arrays, Prepared
from zoo.datasets.collection import of_category, of_split
from zoo.datasets.spectra import cached_spectrum, function_entries, recipe
from zoo.errors import InputError
from zoo.geometry.descriptors import Features, paired
from zoo.geometry.shape import Shape
from zoo.models.dictionaries.residual import AreaDictionary
from zoo.tasks.base import Phase, Plan, ReplicaMean, Signature, Task, Tensors, shuffled
from zoo.tasks.dictionary import dictionary_signatures, restarted
from zoo.tasks.familiarity import Familiarity
from zoo.tasks.function_predictor import FunctionsPredictor, shape_dna
from zoo.tasks.predictor import Details, Options

_SURVEYED = 256
"""The most training shapes that choose the landmarks and say what is familiar."""


@gin.configurable
class Functions(Task):
    """Trains atoms to reproduce random mixes of each shape's lowest eigenfunctions.

    Args:
        model: Makes the network, given `atoms` and `channels`.
        atoms: K.
        eigenfunctions: How many are mixed.
        mixes: The functions that each example shows.
        points: The rows of each example, drawn evenly by area.
        bands: The channels of HKS, and of WKS.
        position: Show the network x, y and z too.
        landmarks: The farthest points whose geodesic distances it is shown.
        jitter: The spread of a random affine change of the positions.
        stand_in: About how many points stand in for each shape.
        basis: The eigenfunctions found on those, for descriptors and maps.
        epochs: None takes a number of steps that grows with the collection, within limits.
        refine: Transfer refines the atoms' map. If not, it projects on the atoms by default.
        starts: The pairings of extremities that a refinement tries beside the atoms' map.
    """

    name = "functions"

    def __init__(
        self,
        model: Callable[..., AreaDictionary],
        atoms: int = 20,
        eigenfunctions: int = 20,
        mixes: int = 32,
        points: int = 384,
        batch_size: int = 8,
        bands: int = 16,
        position: bool = True,
        landmarks: int = 4,
        jitter: float = 0.1,
        stand_in: int = 3000,
        basis: int = 100,
        epochs: int | None = None,
        refine: bool = True,
        starts: int = 6,
    ) -> None:
        if min(atoms, eigenfunctions, mixes, points, batch_size, bands) < 1:
            raise ValueError("the sizes of Functions must be at least 1")
        if min(landmarks, starts) < 0:
            raise ValueError("Functions.landmarks and Functions.starts cannot be negative")
        if not max(eigenfunctions, 20) <= basis <= stand_in // 4:
            raise ValueError(
                "Functions.basis must be at least 20 and Functions.eigenfunctions, "
                "and at most a quarter of Functions.stand_in"
            )
        self.model, self.atoms, self.eigenfunctions = model, atoms, eigenfunctions
        self.mixes, self.points, self.batch_size = mixes, points, batch_size
        self.features, self.jitter = Features(bands, position, landmarks), jitter
        self.stand_in, self.basis, self.epochs = stand_in, basis, epochs
        self.refine, self.starts = refine, starts

    def prepare(self, data: Path, category: str | None, options: Options) -> Plan:
        entries = of_split(of_category(function_entries(data), category, data), "train", data)
        self.features = replace(self.features, reference=())
        made_by = f"{recipe(self.stand_in, self.basis)}; {self.features}; {self.eigenfunctions}"
        self.shapes = Prepared(entries, f"functions 1; {made_by}", self._derive)
        self.up = options.up or "y"
        count = len(self.shapes)
        surveyed = [self.shapes[shuffled(i, count)] for i in range(min(count, _SURVEYED))]
        self._dna = np.stack([arrays["dna"] for arrays in surveyed])
        # The landmarks that the others are matched to are those of the most ordinary shape.
        tips = [arrays["tips"] for arrays in surveyed[:64]]
        reference = min(tips, key=lambda own: sum(paired(own, other)[1] for other in tips))
        self.features = replace(self.features, reference=reference.astype(float).round(4).tolist())

        per_epoch = count / self.batch_size
        steps = self.epochs * per_epoch if self.epochs else np.clip(40 * count, 1500, 12_000)
        phase = Phase(self.name, self.batch_size, self._example, self._loss)
        fingerprint = self.shapes.fingerprint()
        return Plan([phase], max(1, round(steps)), fingerprint, self.shapes.skipped, per_epoch)

    def _derive(self, shape: Shape) -> Arrays:
        spectrum = cached_spectrum(shape, self.stand_in, self.basis)
        if len(spectrum.values) < self.eigenfunctions:
            raise InputError(shape.source, f"has fewer than {self.eigenfunctions} distinct points")
        rows, tips = self.features.unordered(spectrum)
        vectors = spectrum.vectors[:, : self.eigenfunctions].copy()
        return {"rows": rows, "tips": tips, "vectors": vectors, "dna": shape_dna(spectrum)}

    def _example(self, position: int, rng: np.random.Generator) -> Arrays:
        arrays = self.shapes[shuffled(position, len(self.shapes))]
        swept = np.cumsum(arrays["rows"][:, -1], dtype=np.float64)
        marks = (np.arange(self.points) + rng.random()) / self.points * swept[-1]
        chosen = np.searchsorted(swept, marks).clip(max=len(swept) - 1)
        rows = self.features.ordered(arrays["rows"][chosen], arrays["tips"])
        rows[:, -1] = 1  # Drawn by area, the rows now stand for equal areas.
        if self.features.position:
            change = rng.normal(0, self.jitter, (4, 3))
            rows[:, :3] += rows[:, :3] @ change[:3] + change[3]
        mixes = rng.normal(0, self.eigenfunctions**-0.5, (self.eigenfunctions, self.mixes))
        return {"points": rows, "functions": arrays["vectors"][chosen] @ mixes.astype(np.float32)}

    def _loss(self, model: keras.Model, batch: Tensors, replica_mean: ReplicaMean) -> Tensors:
        encoded = model.encode({"points": batch["points"]}, True, replica_mean)
        return model.objective(encoded, batch["functions"], replica_mean=replica_mean)

    def build_model(self, start: keras.Model | None = None) -> keras.Model:
        sizes: dict[str, Any] = {"atoms": self.atoms, "channels": self.features.channels}
        return self.model(**sizes) if start is None else restarted(start, **sizes)

    def finish(self, model: keras.Model) -> Details:
        # A collection often holds few individuals in many poses, and poses share a spectrum. The
        # noise stands for the individuals that it lacks.
        dna = np.resize(self._dna, (2 * _SURVEYED, self._dna.shape[1]))
        dna = dna + np.random.default_rng(0).normal(0, 0.08, dna.shape)
        return {
            "features": asdict(self.features),
            "stand_in": self.stand_in,
            "basis": self.basis,
            "eigenfunctions": self.eigenfunctions,
            "refine": self.refine,
            "starts": self.starts,
            "up": self.up,
            "familiarity": Familiarity.fit(dna, margin=1.5).to_details(),
        }

    @classmethod
    def signatures(cls, model: keras.Model) -> dict[str, Signature]:
        return dictionary_signatures(model, lambda points, counts, encoded: {})


TASK, PREDICTOR = Functions, FunctionsPredictor
