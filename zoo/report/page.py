"""One self-contained HTML page of results, which works offline."""

import base64
import hashlib
import html
import json
from collections.abc import Iterable
from functools import cache
from importlib import resources
from pathlib import Path

from zoo.files import replacing
from zoo.report.blocks import Block, Row, Scene, Views
from zoo.report.palette import CLAY, ramp
from zoo.report.payload import payload
from zoo.report.summaries import plain

_SCRIPTS = ("common.js", "renderer.js", "viewer.js", "charts.js", "page.js")
_FULL_DETAIL, _LEAST_DETAIL = 40_000, 2_500


class Page:
    """Blocks in the order of adding. Each is reduced at once, and no shape is kept."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[str] = []
        self._shapes = 0

    def add(self, block: Block) -> None:
        # The first shapes are the ones that get looked at closely; later ones must be small.
        detail = int(_FULL_DETAIL * 8 / max(self._shapes, 8))
        self._shapes += len(block.scenes) if isinstance(block, Row) else isinstance(block, Scene)
        self._blocks.append(_script_json(payload(block, max(detail, _LEAST_DETAIL))))

    def html(self) -> str:
        """The whole document. Users' text is only ever data in it, and it may load nothing."""
        script = "\n".join(map(_asset, _SCRIPTS))
        digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
        colours = {"clay": CLAY, "rising": ramp(0, 1).tolist(), "signed": ramp(-1, 1).tolist()}
        return _asset("page.html").format(
            title=html.escape(plain(self.title)),
            digest=digest,
            style=_asset("page.css"),
            colours=_script_json(colours),
            blocks=",\n".join(self._blocks),
            script=script,
        )

    def write(self, path: Path) -> None:
        with replacing(Path(path), durable=False) as partial:
            partial.write_text(self.html(), encoding="utf-8")


def notebook_html(blocks: Iterable[Block]) -> str:
    """The page in a frame of its own, so that it and the notebook cannot disturb each other."""
    page, blocks = Page(""), list(blocks)
    for block in blocks:
        page.add(block)
    height = 720 if len(blocks) > 1 or any(isinstance(b, Views) for b in blocks) else 540
    return (
        f'<iframe sandbox="allow-scripts" title="Shape Zoo" srcdoc="{html.escape(page.html())}" '
        f'style="width:100%;height:{height}px;border:0;resize:vertical"></iframe>'
    )


@cache
def _asset(name: str) -> str:
    return resources.files("zoo.report").joinpath("assets", name).read_text(encoding="utf-8")


def _script_json(value: object) -> str:
    """JSON that cannot end the script element that holds it."""
    return json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
