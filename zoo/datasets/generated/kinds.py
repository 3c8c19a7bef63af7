"""The kinds of shape that can be generated."""

import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from zoo.datasets.generated.airplanes import airplane
from zoo.datasets.generated.furniture import chair, table
from zoo.datasets.generated.lamps import lamp
from zoo.datasets.generated.solids import Generated
from zoo.errors import ZooError

_BUILDERS: dict[str, Callable[[np.random.Generator], Generated]] = {
    "chair": chair,
    "table": table,
    "lamp": lamp,
    "airplane": airplane,
}
KINDS = tuple(_BUILDERS)


def generate(kind: str, seed: int) -> Generated:
    """One shape of one of `KINDS`, the same for the same seed."""
    if kind not in _BUILDERS:
        raise ZooError(f"cannot generate a {kind!r}; the kinds are: {', '.join(KINDS)}")
    made = _BUILDERS[kind](np.random.default_rng([seed, zlib.crc32(kind.encode())]))
    return replace(made, shape=replace(made.shape, source=f"generated {kind} {seed}"))
