"""The whole chain on generated shapes: train, evaluate, export, serve, query and report."""

import logging
from dataclasses import dataclass
from pathlib import Path

from zoo import api
from zoo.datasets.generated import KINDS, write_collection
from zoo.deploy.server import Server
from zoo.errors import InputError
from zoo.report.blocks import Block, Table
from zoo.report.page import Page

log = logging.getLogger(__name__)
_MARK = ".zoo-demo"


@dataclass(frozen=True)
class _Act:
    """One model of the demo. `config` also names its run and its served model."""

    config: str
    kinds: tuple[str, ...]
    shapes: int
    steps: int
    bindings: tuple[str, ...]
    metric: str


_SMALL_CLASSIFIER = (
    "Classify.size = 48",
    "Classify.generated = 48",
    "Classify.scanned = 0.0",
    "Classify.views_per_shape = 3",
    "ResNet.blocks = (0, 1, 1)",
    "ResNet.widths = (24, 48, 64)",
    "ResNet.width = 48",
    "Proposals.width = 48",
    "Detector.widths = (64,)",
    "Detector.regions = 12",
    "RegionEncoder.width = 96",
)
_ACTS = (
    _Act("parts", ("chair",), 150, 600, ("Parts.rows = 384",), "per_category_miou"),
    _Act("classify", tuple(KINDS), 30, 400, _SMALL_CLASSIFIER, "accuracy"),
)


def demo(out: Path, quick: bool = False) -> Path:
    """Runs the demo in the folder `out`, and returns its report. Running it again resumes.

    Args:
        quick: Train for a few steps only, to check an installation.
    """
    if out.exists() and not (out / _MARK).exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(out, "is not empty, and is not an earlier demo; use a new --out")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARK).touch()
    folder = out / "quick" if quick else out
    queries = {act.config: _train(act, folder, quick) for act in _ACTS}

    scores: list[list[str | int | float]] = []
    blocks: list[Block] = []
    with Server(folder / "served", port=0, rest_port=None) as server:
        for act in _ACTS:
            with api.Client(server.address, act.config) as client:
                evaluation = client.evaluate(folder / "data" / act.config)
                blocks += [client.predict(file).block() for file in queries[act.config]]
            blocks += evaluation.blocks
            value, shapes = evaluation.metrics[act.metric], evaluation.metrics["shapes"]
            scores.append([act.config, act.metric, value, shapes])
            log.info("%s, over gRPC: %s %.1f on %d new shapes", *scores[-1])

    page = Page("Shape Zoo demo")
    columns = ["Model", "Metric", "Score", "Test shapes"]
    for block in (Table("Trained on generated shapes, asked over gRPC", columns, scores), *blocks):
        page.add(block)
    page.write(out / "report.html")
    return out / "report.html"


def _train(act: _Act, folder: Path, quick: bool) -> list[Path]:
    """Generates, trains and exports. Returns a few test files to show."""
    data, run = folder / "data" / act.config, folder / "runs" / act.config
    # The annotations are what the parts model is made for: unnamed, and with segments missing.
    count = 10 if quick else act.shapes
    files = write_collection(data, act.kinds, count, shuffle=True, withhold=0.25, val=0)
    bindings = [*act.bindings, f"train.steps = {4 if quick else act.steps}"]
    log.info("training %s on %s", act.config, data)
    api.train(act.config, data, run, gin=bindings)
    api.export(run, folder / "served")
    tests = [file for file in files if file.parent.name == "test"]
    return tests[:: max(1, len(tests) // 4)]
