"""Each default config's step and wait for input: `python -m benchmarks.training --data DIR`."""

import argparse
import json
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework.ops import get_stats_for_node_def

from benchmarks.timing import medians
from zoo.tasks.predictor import Options
from zoo.training.loop import Trainer
from zoo.training.pipeline import batches
from zoo.training.settings import configured
from zoo.training.step import Step

DATA = {
    "parts": ("ShapeNetPart", "car", []),
    "keypoints": ("ChairKeypoints", None, []),
    "instances": ("Rooms", None, []),
    "functions": ("FAUST", None, []),
    "classify": ("ModelNet10", None, ["Classify.aligned = True", "Classify.scanned = 0.0"]),
}
STEPS = 100


def _products(step: Step, batch: dict[str, tf.Tensor]) -> float:
    """The GFLOP of a step's matrix products and convolutions, outside loops."""
    graph = step._compiled.get_concrete_function(batch, tf.constant(0.0)).graph
    nodes = [
        op.node_def for op in graph.get_operations() if "MatMul" in op.type or "Conv" in op.type
    ]
    return sum(get_stats_for_node_def(graph, node, "flops").value or 0 for node in nodes) / 1e9


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.training", description=__doc__)
    parser.add_argument("configs", nargs="*", default=list(DATA), help=", ".join(DATA))
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    square = tf.ones((2048, 2048))
    rate = 2 * 2048**3 / 1e9 / medians(lambda: (square @ square).numpy(), rounds=9)[0]
    for config in arguments.configs:
        folder, category, bindings = DATA[config]
        with configured(config, [*bindings, f"train.steps = {STEPS}"]) as (settings, _):
            plan = settings.task.prepare(arguments.data / folder, category, Options())
            trainer = Trainer(settings, plan, tf.distribute.get_strategy())
            trainer.fit()
        firsts = [next(batches(phase, range(1))) for phase in plan.phases]
        work = sum(map(_products, trainer.steps, firsts)) / len(firsts)
        seconds = trainer.measured["seconds"] / (STEPS - len(firsts))
        row = {"config": config, "seconds": seconds, "gflop": work, "matrix_rate": rate}
        row |= {"share": work / seconds / rate, "input_wait": trainer.measured["input_wait"]}
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
