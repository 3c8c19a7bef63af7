"""The atoms of a functions model on any shape, the maps that they start, and their scores."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csgraph

from zoo.datasets.collection import of_category, of_split
from zoo.datasets.spectra import cached_spectrum, function_entries
from zoo.files import replacing
from zoo.geometry.descriptors import Features
from zoo.geometry.formats import write_ply
from zoo.geometry.maps import Mapper, geodesic_errors, pulled
from zoo.geometry.poses import upright
from zoo.geometry.sampling import Samples
from zoo.geometry.shape import Shape
from zoo.geometry.spectra import Spectrum
from zoo.geometry.surface import MIN_POINTS, edge_graph, triangle_edges
from zoo.report.blocks import Block, Curves, Row, Scene, Table
from zoo.tasks.familiarity import Familiarity
from zoo.tasks.painting import element_centres, listed
from zoo.tasks.predictor import Evaluation, Options, Predictor, Result
from zoo.tasks.scoring import readable
from zoo.tasks.transfer import Field, Locator

_DRAWN_ATOMS = 2_000_000
_SCORED_VERTICES = 2000


def shape_dna(spectrum: Spectrum) -> np.ndarray:
    """The logarithms of the lowest eigenvalues, which no pose, facing or meshing changes much."""
    return np.log(spectrum.values[1:MIN_POINTS] + 0.1)


@dataclass(kw_only=True, eq=False)
class Basis(Result):
    """A shape's atoms: smooth functions, in the same order on every shape of its kind.

    Attributes:
        spectrum: The shape's stand-in.
        dictionary: [P,K] on the stand-in. Each atom's mean square, by area, is 1.
        explained: The percentage of the shape's lowest eigenfunctions that the atoms reproduce.
        starts: See `Mapper`; None where the atoms' map is not refined.
    """

    spectrum: Spectrum = field(repr=False)
    dictionary: np.ndarray = field(repr=False)
    explained: float
    starts: int | None
    up: str = "y"

    @cached_property
    def atoms(self) -> np.ndarray:
        """float32 [E,K], per face of a mesh or point of a cloud; NaN where it has no position."""
        return self.spectrum.lift(self.dictionary, element_centres(self.shape))

    def field(self) -> Field:
        """As `transfer.Matching` asks: the source's side of every map."""
        return self._lifted(self.dictionary if self.starts is None else self._places)

    def field_of(self, target: "Basis") -> Field:
        """As `transfer.Matching` asks: the target's side."""
        if self.starts is None:
            return target.field()
        found = self._mapper(target.spectrum, (self.dictionary, target.dictionary))
        return target._lifted(pulled(found, self._places))

    @cached_property
    def _mapper(self) -> Mapper:
        return Mapper(self.spectrum, self.starts or 0)

    @property
    def _places(self) -> np.ndarray:
        """[P,9]: positions, and eigenfunctions that keep touching parts apart."""
        return np.hstack([self.spectrum.points, 0.05 * self.spectrum.vectors[:, 1:7]])

    def _lifted(self, functions: np.ndarray) -> Field:
        def at(sites: Samples) -> np.ndarray:
            return self.spectrum.lift(functions, sites.points)

        return at

    def values(self) -> dict[str, Any]:
        return {"atoms": listed(self.atoms.astype(float).round(4)), "explained": self.explained}

    def summary(self) -> str:
        return f"{self.dictionary.shape[1]} atoms, spanning {self.explained:.1f}% of its basis"

    def block(self) -> Scene:
        scene = Scene(self.shape.source, self.shape, up=self.up, unfamiliar=self.unfamiliar)
        if self.shape.element_count <= _DRAWN_ATOMS:
            return replace(scene, atoms=self.atoms)
        first = self.spectrum.lift(self.dictionary[:, :1], self.shape.points)[:, 0]
        return replace(scene, values=first, note="atom 0")

    def writers(self) -> dict[str, Callable[[Path], None]]:
        def write_atoms(path: Path) -> None:
            with replacing(path, durable=False) as target:
                np.save(target, self.atoms)

        ply = partial(write_ply, shape=self.shape, values=self.atoms)
        return {".atoms.npy": write_atoms, ".ply": ply}


class FunctionsPredictor(Predictor):
    """Details: those of `Functions.finish`."""

    @property
    def transfer_method(self) -> str:
        return "map" if self.details["refine"] else "projection"

    def predict(self, shape: Shape, options: Options) -> Basis:
        details = self.details
        spectrum = cached_spectrum(shape, details["stand_in"], details["basis"])
        up = options.up or details["up"]
        standing = replace(spectrum, points=spectrum.points @ upright(up, details["up"]))
        rows = Features(**details["features"]).of(standing)
        inputs = {"points": rows[None], "counts": np.array([len(rows)], np.int32)}
        dictionary = self.run("serving_default", inputs)["dictionary"][0]

        root = np.sqrt(spectrum.mass, dtype=np.float64)[:, None]
        atoms, basis = dictionary * root, spectrum.vectors[:, : details["eigenfunctions"]] * root
        fitted = atoms @ np.linalg.lstsq(atoms, basis, rcond=1e-4)[0]
        familiarity = Familiarity.from_details(details["familiarity"])
        return Basis(
            shape=shape,
            spectrum=spectrum,
            dictionary=dictionary,
            explained=round(100 * float(np.square(fitted).sum()) / basis.shape[1], 2),
            starts=details["starts"] if details["refine"] else None,
            up=up,
            unfamiliar=familiarity.is_unfamiliar(shape_dna(spectrum)),
        )

    def atoms(self, shape: Shape, options: Options) -> np.ndarray:
        """float32 [E,K], for carrying labels from one shape to another."""
        return self.predict(shape, options).atoms

    def evaluate(
        self, data: Path, split: str, category: str | None, options: Options
    ) -> Evaluation:
        """How well the atoms span each basis, and the dense map's error where it can be known.

        Meshes with the very same faces are taken to correspond by index. Each is mapped onto the
        first such mesh. The indices only score that map; they have no part in making it.
        """
        entries = of_split(of_category(function_entries(data), category, data), split, data)
        firsts: dict[bytes, Callable[[], Shape]] = {}
        groups: dict[bytes, _Registered] = {}
        explained, unfamiliar, shown = [], [], list[Scene]()
        for entry, result in readable(entries, lambda shape: self.predict(shape, options)):
            explained.append(result.explained)
            unfamiliar.append(result.unfamiliar)
            if len(shown) < 6:
                shown.append(result.block())
            if (key := _connectivity(result.shape)) is None:
                continue
            if key not in firsts:
                firsts[key] = entry.load
                continue
            if key not in groups:
                groups[key] = _Registered(self.predict(firsts[key](), options))
            groups[key].add(result)

        metrics: dict[str, Any] = {
            "shapes": len(explained),
            "explained": float(np.mean(explained)),
            "unfamiliar": 100 * float(np.mean(unfamiliar)),
            "pairs": sum(len(group.found) for group in groups.values()),
            "geodesic_error": None,
        }
        blocks: list[Block] = [Row("Each face's strongest atom", shown)]
        if groups:
            errors = np.concatenate([group.errors().ravel() for group in groups.values()])
            limits = np.linspace(0, 0.1, 51)
            within = 100 * np.searchsorted(np.sort(errors), limits, "right") / len(errors)
            metrics |= {"geodesic_error": float(errors.mean()), "within_0.05": float(within[25])}
            axes = "Geodesic error over the root of the area", "Vertices within it, %"
            blocks.insert(0, Curves("The dense map", limits, {"map": within}, *axes))
        else:
            metrics["note"] = (
                "no geodesic error: that needs a ground truth, "
                "and no two of these shapes are one-piece meshes with the same faces"
            )
        rows = [[name, value] for name, value in metrics.items() if value is not None]
        return Evaluation(metrics, [Table("Functions", ["Metric", "Value"], rows), *blocks])


class _Registered:
    """Meshes that share one connectivity, with where some of their vertices land on the first."""

    def __init__(self, source: Basis) -> None:
        self.shape, self.locator = source.shape, Locator(source)
        used = np.unique(self.shape.triangles)
        # Each scored vertex costs a search of the whole mesh.
        count = min(len(used), _SCORED_VERTICES, max(100, 20_000_000 // len(used)))
        self.scored = np.random.default_rng(0).choice(used, count, replace=False)
        self.found: list[np.ndarray] = []

    def add(self, target: Basis) -> None:
        self.found.append(self.locator.dense_map(target)[self.scored])

    def errors(self) -> np.ndarray:
        shape = self.shape
        return geodesic_errors(shape.points, shape.triangles, self.scored, np.stack(self.found))


def _connectivity(shape: Shape) -> bytes | None:
    """A hash of a mesh's faces. None for pieces: any two soups of one size would agree."""
    if not shape.is_mesh or not shape.finite.all():
        return None
    graph = edge_graph(shape.points, triangle_edges(shape.triangles))
    if np.ptp(csgraph.connected_components(graph, directed=False)[1][shape.triangles]):
        return None
    return hashlib.sha256(shape.triangles.astype(np.int32).tobytes()).digest()
