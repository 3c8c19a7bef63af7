"""Text, legends and layout for pictures."""

from collections.abc import Sequence
from functools import cache
from typing import Literal

from PIL import Image, ImageDraw, ImageFont

from zoo.report.figure import Key
from zoo.report.summaries import plain

Colour = tuple[int, ...]
WHITE, INK, FAINT, RULE = (255, 255, 255), (32, 37, 46), (104, 112, 125), (224, 227, 232)
WARNING, ACCENT = (176, 84, 0), (38, 98, 190)
MARGIN = 16
_LEGEND_KEYS = 40


@cache
def font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    """A system font if there is one, since Pillow's own has few letters beyond ASCII."""
    for name in (
        "DejaVuSans.ttf",
        "Arial Unicode.ttf",
        "segoeui.ttf",
        "LiberationSans-Regular.ttf",
    ):
        try:
            return ImageFont.truetype(name, size, layout_engine=ImageFont.Layout.BASIC)
        except OSError:
            continue
    return ImageFont.load_default(size)


def text_width(text: str, size: int = 13) -> int:
    return int(font(size).getlength(text)) + 1


def fitted(text: object, width: float, size: int = 13) -> str:
    """One line of at most `width` pixels. The middle gives way: paths differ at both ends."""
    whole = plain(text)
    keep, line = min(len(whole), 300), whole
    while keep and (len(line) > 300 or text_width(line, size) > width):
        keep = keep * 9 // 10
        line = f"{whole[: keep // 3]}...{whole[len(whole) - keep + keep // 3 :]}"
    return line


class Canvas:
    """A white picture to draw on."""

    def __init__(self, width: float, height: float) -> None:
        self.image = Image.new("RGB", (max(int(width), 1), max(int(height), 1)), WHITE)
        self.draw = ImageDraw.Draw(self.image)

    def text(
        self,
        x: float,
        y: float,
        text: str,
        size: int = 13,
        colour: Colour = INK,
        anchor: str = "lm",
    ) -> None:
        self.draw.text((round(x), round(y)), text, colour, font(size), anchor)

    def upright_text(self, x: float, bottom: float, text: str, colour: Colour = INK) -> None:
        """Text that reads upwards from `bottom`, centred on `x`."""
        strip = Canvas(text_width(text), 18)
        strip.text(0, 9, text, colour=colour)
        turned = strip.image.transpose(Image.Transpose.ROTATE_90)
        self.image.paste(turned, (round(x) - 9, round(bottom) - turned.height))

    def badge(self, x: float, y: float, key: Key, solid: bool = True) -> None:
        """A keypoint's numbered disc; an outline if it is absent or behind the shape."""
        corner = round(x) - 10, round(y) - 10
        self.image.paste(WHITE if solid else key.colour, corner, _disc(21, 21))
        self.image.paste(key.colour if solid else WHITE, corner, _disc(21, 18))
        self.text(x + 1, y + 1, str(key.number), 11, ink_on(key.colour) if solid else FAINT, "mm")


@cache
def _disc(side: int, diameter: int) -> Image.Image:
    mask = Image.new("L", (4 * side, 4 * side))
    ImageDraw.Draw(mask).circle((2 * side - 0.5, 2 * side - 0.5), 2 * diameter, 255)
    return mask.reduce(4)


def ink_on(colour: Sequence[int]) -> Colour:
    return INK if 0.3 * colour[0] + 0.59 * colour[1] + 0.11 * colour[2] > 150 else WHITE


def stack(images: Sequence[Image.Image], axis: Literal[0, 1] = 1) -> Image.Image:
    """Pictures one below the other, or side by side for axis 0."""
    size = [max((image.size[a] for image in images), default=0) for a in (0, 1)]
    size[axis] = sum(image.size[axis] for image in images)
    sheet, at = Canvas(*size).image, 0
    for image in images:
        sheet.paste(image, (0, at) if axis else (at, 0))
        at += image.size[axis]
    return sheet


def heading(
    width: int, title: str, note: str = "", unfamiliar: bool = False, size: int = 17
) -> Image.Image:
    canvas, room = Canvas(width, 56 if note else 38), width - 2 * MARGIN
    if unfamiliar:
        mark = text_width("unfamiliar", 12) + 16
        box = (width - MARGIN - mark, 12, width - MARGIN, 32)
        canvas.draw.rounded_rectangle(box, 5, (255, 236, 204))
        canvas.text(width - MARGIN - mark / 2, 22, "unfamiliar", 12, WARNING, "mm")
        room -= mark + 8
    canvas.text(MARGIN, 22, fitted(title, room, size), size)
    canvas.text(MARGIN, 44, fitted(note, width - 2 * MARGIN), colour=FAINT)
    return canvas.image


def legend(width: int, keys: Sequence[Key]) -> Image.Image:
    """Keys in as many lines as they need."""
    texts = [fitted(key.text, min(260, width - 60)) for key in keys[:_LEGEND_KEYS]]
    if len(keys) > _LEGEND_KEYS:
        texts.append(f"and {len(keys) - _LEGEND_KEYS} more")
    spots, x, y = [], MARGIN, 14
    for text in texts:
        length = 24 + text_width(text)
        if x > MARGIN and x + length > width - MARGIN:
            x, y = MARGIN, y + 24
        spots.append((x, y))
        x += length + 16 * bool(text)
    canvas = Canvas(width, y + 22 if keys else 8)
    for (x, y), text in zip(spots, texts, strict=True):
        canvas.text(x + 24, y, text)
    for (x, y), key in zip(spots, keys[:_LEGEND_KEYS], strict=False):
        if key.number is None:
            canvas.draw.rounded_rectangle((x + 3, y - 7, x + 17, y + 7), 3, key.colour)
        else:
            canvas.badge(x + 10, y, key, key.position is not None)
    return canvas.image
