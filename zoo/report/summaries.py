"""What of a curve, matrix or set of views is shown, decided once for pictures and pages."""

import math
import re
from dataclasses import dataclass

import numpy as np

from zoo.report.blocks import Curves, Matrix, Views

_CURVE_POINTS = 600
_CLASSES = 60
_REGIONS = 3
_PATTERNS = 48


def plain(text: object) -> str:
    """One line that can be encoded, even from a file name that is not valid Unicode."""
    return re.sub("[\x00-\x1f\ud800-\udfff]", "\ufffd", " ".join(str(text).split()))


def number_text(value: object) -> str:
    """A table's cell: whole numbers in full, and others to about four digits."""
    if not isinstance(value, float | np.floating):
        return plain(value)
    if math.isnan(value):
        return "-"
    return f"{value:.0f}" if 1e3 <= abs(float(value)) < 1e12 else f"{value:.4g}"


def ticks(values: np.ndarray) -> list[float]:
    """Two to about seven round, evenly spaced numbers that enclose the finite values."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0.0, 1.0)
    if high - low <= 1e-9 * abs(high):
        low, high = low - (abs(low) or 1) / 2, high + (abs(low) or 1) / 2
    power = 10 ** math.floor(math.log10((high - low) / 6))
    step = power * next(m for m in (1, 2, 5, 10) if (high - low) / (m * power) <= 6.001)
    first, last = math.floor(low / step + 1e-6), math.ceil(high / step - 1e-6)
    return [float(f"{n * step:.12g}") for n in range(first, last + 1)]


def curve_points(curves: Curves) -> tuple[np.ndarray, np.ndarray]:
    """x [m] and the lines [L,m]. Of a long curve, each stretch keeps its lowest and highest."""
    x = np.asarray(curves.x, np.float64)
    lines = np.array(list(curves.lines.values()), np.float64).reshape(len(curves.lines), len(x))
    if len(x) <= _CURVE_POINTS:
        return x, lines
    rows = [0, len(x) - 1]
    for stretch in np.array_split(np.arange(len(x)), _CURVE_POINTS // 2):
        values = np.nan_to_num(lines[:, stretch])
        rows += [*stretch[values.argmin(axis=1)], *stretch[values.argmax(axis=1)]]
    kept = np.unique(rows)
    return x[kept], lines[:, kept]


@dataclass(frozen=True, eq=False)
class Confusion:
    """`texts` [c][c] are empty for zero, and `shares` [c,c] are of each whole row."""

    names: list[str]
    texts: list[list[str]]
    shares: np.ndarray
    note: str


def confusion_of(matrix: Matrix) -> Confusion:
    """The whole matrix, or the most confused classes of one too large to read."""
    values = np.nan_to_num(np.asarray(matrix.values, np.float64), posinf=0, neginf=0)
    totals = np.abs(values).sum(axis=1, keepdims=True)
    shares = np.abs(values) / np.where(totals > 0, totals, 1)
    errors = shares.sum(axis=0) + shares.sum(axis=1) - 2 * shares.diagonal()
    kept = np.sort(np.argsort(-errors, kind="stable")[:_CLASSES])
    shown = np.ix_(kept, kept)
    whole = (values == values.round()).all()
    digits = 0 if whole else 2 if np.abs(values).max() <= 1 else 1
    texts = [[f"{v:.{digits}f}" if round(v, digits) else "" for v in row] for row in values[shown]]
    note = f"The {_CLASSES} most confused of {len(values)} classes" * (len(values) > _CLASSES)
    return Confusion([plain(matrix.names[row]) for row in kept], texts, shares[shown], note)


@dataclass(frozen=True, eq=False)
class Attention:
    """The r weightiest regions of each view, and the p patterns that weigh most.

    Attributes:
        boxes: [V,r,4], within the image.
        weights: [V,r], falling, as shares of the largest.
        alpha: [V*r,p], as shares of the largest.
        beta: [p], falling, as shares of the largest.
    """

    boxes: np.ndarray
    weights: np.ndarray
    alpha: np.ndarray | None
    beta: np.ndarray | None
    alpha_caption: str
    beta_caption: str


def attention_of(views: Views) -> Attention:
    weights = np.nan_to_num(views.weights)
    best = np.argsort(-weights, axis=1, kind="stable")[:, :_REGIONS]
    regions = np.arange(len(best))[:, None], best
    alpha, beta, count = None, None, 0
    if views.part_attention is not None:
        alpha = views.part_attention[regions].reshape(best.size, views.part_attention.shape[-1])
    ranking = views.pattern_attention
    if ranking is None and alpha is not None:
        ranking = alpha.sum(axis=0)
    if ranking is not None:
        count, patterns = len(ranking), np.argsort(-ranking, kind="stable")[:_PATTERNS]
        alpha = None if alpha is None else _shares(alpha[:, patterns])
        beta = None if views.pattern_attention is None else _shares(ranking[patterns])
    which = f"the {_PATTERNS} strongest of {count}" if count > _PATTERNS else f"all {count}"
    return Attention(
        np.nan_to_num(views.boxes[regions]).clip(0, 1),
        _shares(weights[regions]),
        alpha,
        beta,
        "Part attention (alpha): a row for each box above, a column for each pattern",
        f"Pattern attention (beta): {which}",
    )


def _shares(values: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(np.asarray(values, np.float64)).clip(min=0)
    return values / (values.max(initial=0) or 1)
