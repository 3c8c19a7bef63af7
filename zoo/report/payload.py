"""Blocks as the small JSON values that the page's script draws."""

import base64
import io
import zlib
from dataclasses import asdict
from typing import Any

import numpy as np

from zoo.report.blocks import Block, Curves, Matrix, Row, Scene, Table, Views
from zoo.report.figure import Figure, figure_of, keypoint_keys, label_keys
from zoo.report.palette import label_colours, value_range, value_steps
from zoo.report.summaries import (
    attention_of,
    confusion_of,
    curve_points,
    number_text,
    plain,
    ticks,
)

Json = dict[str, Any]
_GRID = 2047
_ATOMS = 32
_VIEW_SIDE = 128


def payload(block: Block, detail: int) -> Json:
    """All that the page needs of a block. A shape keeps at most `detail` triangles or points."""
    if isinstance(block, Scene):
        body = _scene(block, detail)
    elif isinstance(block, Row):
        body = {"scenes": [payload(scene, detail) for scene in block.scenes]}
    elif isinstance(block, Curves):
        body = _curves(block)
    elif isinstance(block, Matrix):
        shown = confusion_of(block)
        body = {**asdict(shown), "shares": _rounded(shown.shares)}
    elif isinstance(block, Table):
        words = {c for row in block.rows for c, cell in enumerate(row) if isinstance(cell, str)}
        body = {
            "columns": [plain(column) for column in block.columns],
            "rows": [[number_text(cell) for cell in row] for row in block.rows],
            "words": sorted(words),
        }
    else:
        body = _views(block)
    if isinstance(block, Scene | Views):
        body |= {"note": plain(block.note), "unfamiliar": bool(block.unfamiliar)}
    return {"kind": type(block).__name__.lower(), "title": plain(block.title), **body}


def pack(array: np.ndarray) -> str:
    """Natural numbers [M] or [M,C] as text: their width in bytes, then base64.

    Column after column, each number is stored as its difference from the one before, modulo the
    width, with all low bytes first. Deflate does much better on that. `unpack` in the script is
    the inverse.
    """
    width = next(w for w in (1, 2, 4) if int(array.max(initial=0)) < 256**w)
    numbers = array.T.ravel().astype(f"<u{width}")
    numbers[1:] -= numbers[:-1].copy()
    planes = numbers.view(np.uint8).reshape(-1, width).T
    return f"{width}{base64.b64encode(zlib.compress(planes.tobytes(), 4)).decode()}"


def _rounded(values: np.ndarray | None) -> list[Any] | None:
    return None if values is None else np.asarray(values, np.float64).round(3).tolist()


def _scene(scene: Scene, detail: int) -> Json:
    detail *= 6 if scene.room else 1
    figure = figure_of(scene, detail, detail)
    body: Json = {
        "up": scene.up,
        "grid": _GRID,
        "points": pack(((figure.points.clip(-1, 1) + 1) * (_GRID / 2)).round()),
        "triangles": pack(figure.triangles),
        "radius": round(figure.point_radius, 5),
        "layers": _layers(scene, figure),
        "keypoints": [asdict(key) for key in keypoint_keys(scene, figure)],
    }
    if figure.cutaway is not None:
        body |= {"outward": _rounded(figure.cutaway.outward), "sides": pack(figure.cutaway.sides)}
    return body


def _layers(scene: Scene, figure: Figure) -> list[Json]:
    """The ways to colour a shape. The viewer opens on the first."""
    shape, layers = scene.shape, list[Json]()

    def scaled(name: str, rows: np.ndarray, by_vertex: bool, extent: np.ndarray) -> Json:
        low, high = value_range(extent)
        steps = value_steps(rows, low, high)
        return {
            "name": name,
            "byVertex": by_vertex,
            # A quarter of the steps look the same, and take half the room.
            "data": pack(np.where(steps == 255, 255, steps.clip(max=252) // 4 * 4 + 1)),
            "ends": [number_text(low), number_text(high)],
            "ramp": "signed" if low == -high != 0 else "rising",
        }

    if scene.labels is not None:
        labels = np.asarray(scene.labels)[figure.elements].astype(np.int64).clip(min=-1)
        ids, rows = np.unique(labels, return_inverse=True)
        keys = [{"text": key.text, "colour": key.colour} for key in label_keys(scene, ids)]
        layers.append({"name": "labels", "data": pack(rows), "keys": keys})
    if scene.values is not None:
        layers.append(scaled("values", *figure.pick(scene.values, shape), np.asarray(scene.values)))
    atom_layers = []
    if scene.atoms is not None:
        atoms, by_vertex = figure.pick(scene.atoms, shape)
        energy = np.square(np.nan_to_num(atoms), dtype=np.float64).sum(axis=0)
        strongest = np.argsort(-energy, kind="stable")[:_ATOMS]
        for atom in np.sort(strongest[energy[strongest] > 1e-6 * energy.max(initial=0)]):
            atom_layers.append(scaled(f"atom {atom}", atoms[:, atom], by_vertex, atoms[:, atom]))
    bare: Json = {"name": "shape"}
    if shape.colours is not None:
        bare |= {"byVertex": True, "rgb": pack(shape.colours[figure.vertices] & 0xF8 | 4)}
    if scene.keypoints is not None:
        return [*layers, bare, *atom_layers]
    return [*layers, *atom_layers, bare]


def _curves(curves: Curves) -> Json:
    x, lines = curve_points(curves)

    def listed(values: np.ndarray) -> list[float | None]:
        return [float(f"{value:.7g}") if np.isfinite(value) else None for value in values]

    colours = label_colours(np.arange(len(lines))).tolist()
    return {
        "x": listed(x),
        "lines": [
            {"text": plain(name), "colour": colour, "y": listed(line)}
            for name, colour, line in zip(curves.lines, colours, lines, strict=True)
        ],
        "xTicks": ticks(x),
        "yTicks": ticks(lines),
        "xLabel": plain(curves.x_label),
        "yLabel": plain(curves.y_label),
    }


def _views(views: Views) -> Json:
    from PIL import Image

    shown, (count, height, width) = attention_of(views), views.images.shape[:3]
    strip = Image.fromarray(np.concatenate(list(views.images)))
    shrink = min(_VIEW_SIDE / max(height, width), 1)
    size = round(width * shrink), round(height * shrink)
    encoded = io.BytesIO()
    strip.resize((size[0], size[1] * count)).save(encoded, "JPEG", quality=80, optimize=True)
    return {
        "strip": "data:image/jpeg;base64," + base64.b64encode(encoded.getvalue()).decode(),
        "size": size,
        "boxes": _rounded(shown.boxes),
        "weights": _rounded(shown.weights),
        "alpha": None if shown.alpha is None else pack((shown.alpha.ravel() * 255).round()),
        "beta": _rounded(shown.beta),
        "alphaCaption": shown.alpha_caption,
        "betaCaption": shown.beta_caption,
    }
