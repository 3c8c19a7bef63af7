"""Unannotated collections, and their spectra through the cache."""

import hashlib
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from zoo.datasets.cache import cached
from zoo.datasets.collection import Entry
from zoo.datasets.folders import shape_entries
from zoo.geometry.shape import Shape
from zoo.geometry.spectra import Spectrum, spectrum

_FAUST = re.compile(r"(?:^|/)registrations/tr_reg_(\d{3})\.ply$")


def recipe(points: int, count: int) -> str:
    """Names the derivation of a spectrum, for whatever is cached from one."""
    return f"spectrum 1, {points} points, {count} eigenfunctions"


def cached_spectrum(shape: Shape, points: int = 3000, count: int = 100) -> Spectrum:
    """`zoo.geometry.spectra.spectrum`, stored under a hash of the shape's geometry."""
    digest = hashlib.sha256(f"{len(shape.points)}".encode())
    digest.update(np.ascontiguousarray(shape.points, np.float64).tobytes())
    digest.update(np.ascontiguousarray(shape.triangles, np.int32).tobytes())
    key = digest.hexdigest()
    return Spectrum(
        **cached(recipe(points, count), key, lambda: spectrum(shape, points, count).arrays())
    )


def function_entries(root: Path) -> list[Entry[Shape]]:
    """A folder's shapes. Of FAUST as it unzips: the registrations, with the last 20 as the test."""
    entries = shape_entries(root)
    numbered = [(entry, _FAUST.search(entry.name)) for entry in entries]
    faust = [
        replace(entry, category="", split="test" if int(found[1]) >= 80 else "train")
        for entry, found in numbered
        if found
    ]
    return faust or entries
