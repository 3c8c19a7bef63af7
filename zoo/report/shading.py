"""Shaded pictures of a scene."""

import numpy as np
from PIL import Image, ImageChops

from zoo.geometry.render import Cameras, orbit, render
from zoo.report.blocks import Scene
from zoo.report.canvas import MARGIN, Canvas, heading, legend, stack, text_width
from zoo.report.figure import Figure, Key, figure_of, keypoint_keys, label_keys
from zoo.report.palette import CLAY, label_colours, ramp, value_range, value_steps
from zoo.report.summaries import number_text

# Azimuths and elevations, in degrees.
_OBJECT_ANGLES = [(35, 22), (-125, 28), (-60, -14)]
_ROOM_ANGLES = [(30, 48), (210, 48)]
_DISTANCE = 6.0
_FINE = 2
_LIGHT = np.array([-0.42, 0.66, 0.62], np.float32)


def scene_picture(scene: Scene, small: bool = False) -> Image.Image:
    """A scene from several sides with its legend, or one small view of it."""
    figure = figure_of(scene, 3_000_000, 40_000 if small else 250_000)
    angles, size = (_ROOM_ANGLES, (480, 600)) if scene.room else (_OBJECT_ANGLES, (360, 360))
    if small:
        angles, size = angles[:1], (250, 250)
    width = size[1] * len(angles)
    colours, scale = _paint(scene, figure, width)
    marks = keypoint_keys(scene, figure)
    views = [_view(figure, colours, marks, c, size) for c in _cameras(scene, figure, angles, size)]
    if small:
        top = heading(width, scene.title, scene.note or " ", scene.unfamiliar, 13)
        return stack([top, *views])
    top = heading(width, scene.title, scene.note, scene.unfamiliar)
    return stack([top, stack(views, 0), *scale, legend(width, marks)])


def _paint(scene: Scene, figure: Figure, width: int) -> tuple[np.ndarray, list[Image.Image]]:
    """The colour [D,3] of everything drawn, and the legend that explains it."""
    shape = scene.shape

    def drawn(array: np.ndarray) -> np.ndarray:
        rows, by_vertex = figure.pick(array, shape)
        return rows[figure.triangles].mean(axis=1) if by_vertex else rows

    if scene.labels is not None:
        labels = np.asarray(scene.labels)[figure.elements].astype(np.int64).clip(min=-1)
        keys = label_keys(scene, np.unique(labels))
        return label_colours(labels), [legend(width, keys)]
    if scene.values is not None:
        low, high = value_range(np.asarray(scene.values))
        table = ramp(low, high)
        return table[value_steps(drawn(scene.values), low, high)], [_scale(table, low, high)]
    if scene.atoms is not None and scene.keypoints is None:
        atoms = np.abs(drawn(scene.atoms))
        strongest = atoms.argmax(axis=1)
        ids = np.unique(strongest)
        keys = [Key(f"atom {i}", tuple(c)) for i, c in zip(ids, label_colours(ids), strict=True)]
        return label_colours(strongest), [legend(width, keys)]
    if shape.colours is not None:
        colours = shape.colours[figure.vertices]
        return colours[figure.triangles].mean(axis=1) if shape.is_mesh else colours, []
    return np.tile(CLAY, (len(figure.elements), 1)), []


def _scale(table: np.ndarray, low: float, high: float) -> Image.Image:
    ends = number_text(low), number_text(high)
    left = MARGIN + text_width(ends[0]) + 8
    canvas = Canvas(left + 271 + text_width(ends[1]), 28)
    canvas.image.paste(Image.fromarray(np.tile(table[:255], (12, 1, 1))), (left, 8))
    canvas.text(MARGIN, 14, ends[0])
    canvas.text(left + 263, 14, ends[1])
    return canvas.image


def _cameras(
    scene: Scene, figure: Figure, angles: list[tuple[int, int]], size: tuple[int, int]
) -> list[Cameras]:
    """A camera for each pair of angles, all at the closest zoom that shows the whole shape."""
    azimuths, elevations = zip(*angles, strict=True)
    cameras = orbit(azimuths, elevations, scene.up, _DISTANCE)
    seen = cameras.project(figure.points[:: 1 + len(figure.points) // 20_000], size)[..., :2]
    half = np.array(size[::-1]) / 2
    reach = max(float((np.abs(seen - half) / half).max(initial=0)), 0.3) + figure.point_radius
    return [Cameras(rotation[None], _DISTANCE, 1.08 * reach) for rotation in cameras.rotations]


def _view(
    figure: Figure, colours: np.ndarray, marks: list[Key], camera: Cameras, size: tuple[int, int]
) -> Image.Image:
    points, triangles, rotation = figure.points, figure.triangles, camera.rotations[0]
    is_mesh = len(triangles) > 0
    if figure.cutaway is not None:
        shown = ~figure.cutaway.hidden(rotation[2])
        colours = colours[shown]
        points, triangles = (points, triangles[shown]) if is_mesh else (points[shown], triangles)
        if not shown.any():
            points = points[:0]
    fine = size[0] * _FINE, size[1] * _FINE
    buffers = render(points, triangles, camera, fine, figure.point_radius)
    index, depth = buffers.index[0], buffers.depth[0]

    # Only what is seen is lit. The last row of the table is the background, index -1.
    seen = np.zeros(len(colours) + 1, bool)
    seen[index] = True
    rows = np.flatnonzero(seen[:-1])
    lit = colours[rows] * (_lighting(points[triangles[rows]], rotation) if is_mesh else 1.04)
    table = np.full((len(seen), 4), 255, np.uint8)
    table[rows, :3] = lit.clip(0, 255)
    pixels = table.view(np.uint32)[:, 0].take(index)
    image = Image.frombuffer("RGBX", fine[::-1], pixels.data).reduce(_FINE).convert("RGB")

    depth = depth[::_FINE, ::_FINE]
    shade = _occlusion(depth, 2 * camera.half_width / min(size), is_mesh)
    canvas = Canvas(*size[::-1])
    canvas.image.paste(ImageChops.multiply(image, Image.fromarray(shade).convert("RGB")))
    _mark(canvas, [key for key in marks if key.position], camera, depth, figure.point_radius)
    return canvas.image


def _lighting(corners: np.ndarray, rotation: np.ndarray) -> np.ndarray:
    """[t,1]: the brightness of triangles [t,3,3], lit on whichever side the camera sees."""
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0]) @ rotation.T
    normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30
    ahead = np.einsum("td,td->t", normals, [0, 0, _DISTANCE] - corners[:, 0] @ rotation.T)
    normals *= np.where(ahead < 0, -1, 1)[:, None]
    return (0.5 + 0.46 * (normals @ _LIGHT).clip(min=0) + 0.16 * np.abs(normals[:, 2]))[:, None]


def _occlusion(depth: np.ndarray, pixel: float, is_mesh: bool) -> np.ndarray:
    """uint8 [H,W]: darker where a pixel lies behind its surroundings, as creases do.

    Opposite neighbours are averaged, so that a plane at any slant stays clean. Clouds have no
    normals and owe all their relief to this, so their slopes are darkened too.
    """
    reaches, pad = (1, 3, 6), 6
    covered = np.isfinite(depth)
    around = np.pad(np.minimum(depth, np.float32(3)), pad, constant_values=3)
    rows, columns = np.nonzero(covered)
    stride = around.shape[1]
    flat, at = around.ravel(), (rows + pad) * stride + columns + pad
    here, dark = flat[at], np.zeros(len(at), np.float32)
    for reach in reaches:
        for step in (reach, reach * stride):
            one, other = here - flat[at + step], here - flat[at - step]
            dark += ((one + other) / np.float32(reach * pixel * 5)).clip(0, 1)
            if not is_mesh and reach == 1:
                dark += (np.maximum(one, other) / np.float32(pixel * 3)).clip(0, 1.2)
    shade = np.full(depth.shape, 255, np.uint8)
    shade[covered] = 255 * np.exp(-dark * (0.06 if is_mesh else 0.1))
    return shade


def _mark(canvas: Canvas, keys: list[Key], camera: Cameras, depth: np.ndarray, ball: float) -> None:
    if not keys:
        return
    height, width = depth.shape
    spots = camera.project(np.array([key.position for key in keys]), (height, width))[0]
    for row in np.argsort(-spots[:, 2]):
        x, y = np.clip(spots[row, :2], 10, [width - 11, height - 11]).astype(int).tolist()
        surface = depth[y - 2 : y + 3, x - 2 : x + 3].max()
        canvas.badge(x, y, keys[row], solid=spots[row, 2] < surface + 0.08 + 2 * ball)
