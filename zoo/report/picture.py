"""A PNG picture of any block."""

from pathlib import Path

from PIL import Image

from zoo.files import replacing
from zoo.report import charts
from zoo.report.blocks import Block, Curves, Matrix, Row, Scene, Table
from zoo.report.canvas import heading, stack

_ROW_LENGTH = 6


def picture(block: Block) -> Image.Image:
    """An RGB picture of a block, with its title and legend."""
    if isinstance(block, Curves):
        return charts.curves_picture(block)
    if isinstance(block, Matrix):
        return charts.matrix_picture(block)
    if isinstance(block, Table):
        return charts.table_picture(block)
    if not isinstance(block, Scene | Row):
        return charts.views_picture(block)
    # The renderer brings Numba, which is slow to import.
    from zoo.report.shading import scene_picture

    if isinstance(block, Scene):
        return scene_picture(block)
    tiles = [scene_picture(scene, small=True) for scene in block.scenes]
    sheet = stack(
        [stack(tiles[at : at + _ROW_LENGTH], 0) for at in range(0, len(tiles), _ROW_LENGTH)]
    )
    return stack([heading(max(sheet.width, 250), block.title), sheet])


def write_picture(path: Path, block: Block) -> None:
    """Writes a block as a PNG file."""
    image = picture(block)
    with replacing(Path(path), durable=False) as partial:
        image.save(partial, "PNG", compress_level=2)
