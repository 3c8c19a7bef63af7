"""Pictures of curves, confusion matrices, tables and views."""

import numpy as np
from PIL import Image

from zoo.report.blocks import Curves, Matrix, Table, Views
from zoo.report.canvas import (
    ACCENT,
    FAINT,
    MARGIN,
    RULE,
    WHITE,
    Canvas,
    fitted,
    heading,
    ink_on,
    legend,
    stack,
    text_width,
)
from zoo.report.figure import Key
from zoo.report.palette import label_colours
from zoo.report.summaries import attention_of, confusion_of, curve_points, number_text, ticks

_TABLE_ROWS = 200
_STRONG, _WEAK = np.array([232, 57, 45]), np.array([250, 205, 90])


def curves_picture(curves: Curves) -> Image.Image:
    x, lines = curve_points(curves)
    x_ticks, y_ticks = ticks(x), ticks(lines)
    left = 44 + max(text_width(f"{tick:g}") for tick in y_ticks)
    right, top, bottom, fine = 690, 12, 372, 3

    def across(values: np.ndarray | list[float]) -> np.ndarray:
        return np.interp(np.asarray(values), [x_ticks[0], x_ticks[-1]], [left, right])

    def down(values: np.ndarray | list[float]) -> np.ndarray:
        return np.interp(np.asarray(values), [y_ticks[0], y_ticks[-1]], [bottom, top])

    # Pillow does not smooth lines, so they are drawn large and reduced.
    large = Canvas(720 * fine, 424 * fine)
    for at in across(x_ticks).round() * fine + 1:
        large.draw.line([at, top * fine, at, bottom * fine], RULE, fine)
    for at in down(y_ticks).round() * fine + 1:
        large.draw.line([left * fine, at, right * fine, at], RULE, fine)
    colours = [tuple(colour) for colour in label_colours(np.arange(len(lines))).tolist()]
    for line, colour in zip(lines, colours, strict=True):
        rows = np.flatnonzero(np.isfinite(line) & np.isfinite(x))
        path = np.stack([across(x), down(line)], axis=1) * fine
        for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
            if len(run) == 1:
                large.draw.circle(path[run[0]].tolist(), 3 * fine, colour)
            elif len(run):
                large.draw.line(path[run].ravel().tolist(), colour, 2 * fine + 1, "curve")

    canvas = Canvas(720, 424)
    canvas.image.paste(large.image.reduce(fine))
    for tick, at in zip(x_ticks, across(x_ticks), strict=True):
        canvas.text(at, bottom + 14, f"{tick:g}", colour=FAINT, anchor="mm")
    for tick, at in zip(y_ticks, down(y_ticks), strict=True):
        canvas.text(left - 8, at, f"{tick:g}", colour=FAINT, anchor="rm")
    canvas.text((left + right) / 2, bottom + 38, fitted(curves.x_label, 600), anchor="mm")
    label = fitted(curves.y_label, bottom - top)
    canvas.upright_text(MARGIN + 4, (top + bottom + text_width(label)) / 2, label)
    keys = [Key(name, colour) for name, colour in zip(curves.lines, colours, strict=True)]
    return stack([heading(720, curves.title), canvas.image, legend(720, keys)])


def _tint(shares: np.ndarray) -> np.ndarray:
    """uint8 [...,3], from white to the accent. The root keeps small shares visible."""
    amount = np.sqrt(shares)[..., None]
    return ((1 - amount) * WHITE + amount * ACCENT).astype(np.uint8)


def matrix_picture(matrix: Matrix) -> Image.Image:
    shown = confusion_of(matrix)
    names = [fitted(name, 170) for name in shown.names]
    edge = MARGIN + 8 + max(map(text_width, names), default=0)
    widest = text_width(max((text for row in shown.texts for text in row), key=len, default=""), 11)
    cell = max(38 if len(names) <= 20 else 22, widest + 6)
    side = edge + cell * len(names) + MARGIN
    canvas, fills = Canvas(max(side, 480), side), _tint(shown.shares).tolist()
    for row, name in enumerate(names):
        y = edge + row * cell
        canvas.text(edge - 8, y + cell / 2, name, anchor="rm")
        canvas.upright_text(y + cell / 2, edge - 8, name)
        for column, (text, fill) in enumerate(zip(shown.texts[row], fills[row], strict=True)):
            x = edge + column * cell
            canvas.draw.rectangle((x, y, x + cell, y + cell), tuple(fill), RULE)
            if text:
                canvas.text(x + cell / 2, y + cell / 2, text, 11, ink_on(fill), "mm")
    return stack([heading(canvas.image.width, matrix.title, shown.note), canvas.image])


def table_picture(table: Table) -> Image.Image:
    rows = [table.columns, *table.rows[:_TABLE_ROWS]]
    cells = [[fitted(number_text(cell), 420) for cell in row] for row in rows]
    columns = range(max(map(len, cells)))
    widths = [24 + max(text_width(row[c]) for row in cells if c < len(row)) for c in columns]
    edges = MARGIN + np.cumsum([0, *widths])
    width = max(int(edges[-1]) + MARGIN, 480)
    canvas = Canvas(width, 26 * len(rows) + MARGIN)
    words = {c for row in rows[1:] for c, cell in enumerate(row) if isinstance(cell, str)}
    for number, row in enumerate(cells):
        y = 26 * number + 13
        canvas.draw.line([MARGIN, y + 13, int(edges[-1]), y + 13], RULE if number else FAINT)
        for c, text in enumerate(row):
            x, anchor = (edges[c], "lm") if c in words else (edges[c + 1] - 12, "rm")
            canvas.text(x, y, text, anchor=anchor)
    note = f"The first {_TABLE_ROWS} of {len(table.rows)} rows" * (len(table.rows) > _TABLE_ROWS)
    return stack([heading(width, table.title, note), canvas.image])


def views_picture(views: Views) -> Image.Image:
    shown, (count, rows, columns) = attention_of(views), views.images.shape[:3]
    across = min(max(count, 3), 6)
    size = np.array([160, round(160 * rows / columns)])
    inner = across * (size[0] + 4) - 4
    width = inner + 2 * MARGIN
    sheet = Canvas(width, -(-count // across) * (size[1] + 4) + 4)
    for view, image in enumerate(views.images):
        corner = np.array([view % across, view // across]) * (size + 4) + [MARGIN, 4]
        tile = Image.fromarray(image).resize(size.tolist(), Image.Resampling.BICUBIC)
        sheet.image.paste(tile, corner.tolist())
        sheet.draw.rectangle([*corner, *(corner + size - 1)], outline=RULE)
        for box, weight in zip(shown.boxes[view, ::-1], shown.weights[view, ::-1], strict=True):
            if weight > 0:
                ends = corner + np.sort(box.reshape(2, 2), axis=0) * (size - 1)
                colour = tuple((_WEAK + weight * (_STRONG - _WEAK)).astype(int).tolist())
                sheet.draw.rectangle(ends.ravel().tolist(), None, colour, 1 + round(2 * weight))
    keys = [Key("weighs most", tuple(_STRONG)), Key("weighs least", tuple(_WEAK))]
    parts = [heading(width, views.title, views.note, views.unfamiliar), sheet.image]
    parts.append(legend(width, keys))

    if shown.alpha is not None and shown.alpha.size:
        height = len(shown.alpha) * max(150 // len(shown.alpha), 2)
        canvas = Canvas(width, height + 32)
        canvas.text(MARGIN, 10, fitted(shown.alpha_caption, inner), colour=FAINT)
        heat = Image.fromarray(_tint(shown.alpha)).resize((inner, height), Image.Resampling.NEAREST)
        canvas.image.paste(heat, (MARGIN, 24))
        parts.append(canvas.image)
    if shown.beta is not None:
        canvas, step = Canvas(width, 84 + MARGIN), inner / len(shown.beta)
        canvas.text(MARGIN, 10, shown.beta_caption, colour=FAINT)
        for column, share in enumerate(shown.beta):
            x = MARGIN + column * step
            canvas.draw.rectangle((x + 1, 84 - 60 * share, x + step - 2, 84), ACCENT)
        parts.append(canvas.image)
    return stack(parts)
