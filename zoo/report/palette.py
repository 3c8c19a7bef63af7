"""The colours of labels and of real values, the same in files, pictures and pages."""

from functools import cache

import numpy as np

GREY = (176, 179, 184)
CLAY = (196, 203, 214)
"""A shape that has no colours and no labels."""
_DISTINCT = 1024
_FIRST = "3d7dd8 f28e2b 3fae5a e0454b 9467d0 f0cf35 2fc0cf ee7fc0 96603c a9d65a 274690 0d7a6c"
_RISING = "3b1f6b 3d4e9e 2b7fa8 22a58f 6cc65a d3df3a fdee7a"
_SIGNED = "24479b 5b93d3 b4d3ea f0eeea f6bf9c e0704f a51c30"


def _parse(codes: str) -> np.ndarray:
    return np.frombuffer(bytes.fromhex(codes), np.uint8).reshape(-1, 3)


@cache
def _table(count: int) -> np.ndarray:
    """uint8 [count,3]: each colour after the first few is the farthest from all before it."""
    levels = np.linspace(50, 235, 14).round()
    grid = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 3)
    # Greys mean "no label", neon tires the eye, and shading is lost on very dark colours.
    chroma = np.ptp(grid, axis=1)
    grid = grid[(chroma > 45) & (chroma < 160) & (grid.max(axis=1) > 110)]
    colours = list(_parse(_FIRST))
    gaps = np.full(len(grid), np.inf)
    for index in range(count):
        if index == len(colours):
            colours.append(grid[gaps.argmax()])
        gaps = np.minimum(gaps, (grid - colours[index]) ** 2 @ [3, 4, 2])
    return np.array(colours, np.uint8)


def label_colours(labels: np.ndarray) -> np.ndarray:
    """uint8 [E,3] for integer labels [E]: grey if negative, and distinct for any 1,024 in a row."""
    labels = np.asarray(labels, np.int64)
    rows = np.where(labels < 0, -1, labels % _DISTINCT)
    table = _table(1 << max(int(rows.max(initial=0)).bit_length(), 4))
    return np.concatenate([table, np.array([GREY], np.uint8)])[rows]


def value_range(values: np.ndarray) -> tuple[float, float]:
    """The ends of the colour scale: even about zero if the values lie well to both sides of it."""
    finite = values[np.isfinite(values)]
    if not finite.size:
        return 0.0, 1.0
    low, high = float(finite.min()), float(finite.max())
    if min(-low, high) > 0.1 * (high - low):
        return -max(-low, high), max(-low, high)
    return (0.0 if abs(low) < 1e-3 * high else low), high


def ramp(low: float, high: float) -> np.ndarray:
    """uint8 [256,3]: 255 steps of the colour scale for a range, then grey for a missing value."""
    stops = _parse(_SIGNED if low == -high != 0 else _RISING)
    at = np.linspace(0, len(stops) - 1, 255)
    steps = np.stack([np.interp(at, np.arange(len(stops)), channel) for channel in stops.T], axis=1)
    return np.concatenate([steps.round(), [GREY]]).astype(np.uint8)


def value_steps(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """uint8 [E]: the row of `ramp` for each of the values [E]."""
    shares = (np.asarray(values, np.float64) - low) / ((high - low) or 1.0)
    return np.where(np.isfinite(shares), (shares.clip(0, 1) * 254).round(), 255).astype(np.uint8)


def value_colours(values: np.ndarray) -> np.ndarray:
    """uint8 [E,3] for real values [E], over their own range; grey where one is not finite."""
    low, high = value_range(values)
    return ramp(low, high)[value_steps(values, low, high)]
