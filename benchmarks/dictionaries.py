"""The dictionary model's speed rows: training steps, prediction and the solver."""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import keras
import numpy as np
import osqp
import tensorflow as tf
from scipy import sparse
from scipy.optimize import lsq_linear
from scipy.special import softmax

from benchmarks.plain_pointnet import PlainPointNet
from benchmarks.timing import Row, medians
from zoo.deploy.local import open_model
from zoo.models.dictionaries import DictionaryModel, ProjectedGradient
from zoo.tasks.dictionary import restarted
from zoo.tasks.predictor import Options
from zoo.tasks.store import save_model
from zoo.training.pipeline import batches
from zoo.training.settings import configured
from zoo.training.step import Step

BATCH, POINTS, FUNCTIONS = 32, 2048, 8
_SIZES = [f"Parts.batch_size = {BATCH}", f"Parts.points = {POINTS}", "Parts.rows = None"]


def _plain(fast: DictionaryModel) -> DictionaryModel:
    """The same model, with the same weights, on stock layers."""
    twin = restarted(fast)
    parts = (twin.constraint, twin.solver, twin.atoms, twin.penalty, twin.fit_term, twin.frame)
    plain = DictionaryModel(PlainPointNet(twin.backbone), *parts)
    plain.head.set_weights(fast.head.get_weights())
    return plain


def _training(
    config: str, data: Path, plain: bool = False
) -> tuple[Callable[[], float], DictionaryModel]:
    """The step that `zoo train` runs, on one batch of cars, and its model."""
    with configured(config, _SIZES) as (settings, _):
        plan = settings.task.prepare(data / "ShapeNetPart", "car", Options())
        keras.utils.set_random_seed(0)
        model = settings.task.build_model()
        model = _plain(model) if plain else model
        step, batch = Step(model, plan.phases[0], settings), next(batches(plan.phases[0], range(1)))
    return lambda: float(step(batch, 1e-3)[0]), model


def steps(data: Path) -> Iterator[Row]:
    plain, fast = _training("paper/parts", data, plain=True)[0], _training("paper/parts", data)[0]
    default = _training("parts", data)[0]
    np.testing.assert_allclose(fast(), plain(), rtol=1e-3)
    peer, ours, small = medians(plain, fast, default, rounds=4)
    yield Row("pointnet-step", ours, peer)
    yield Row("default-step", small, peer)


def predictions(data: Path) -> Iterator[Row]:
    fast, default = (_training(config, data)[1] for config in ("paper/parts", "parts"))
    points = np.random.default_rng(0).random((1, POINTS, 3), np.float32)
    inputs = {"points": points, "counts": np.int32([POINTS])}
    graph = tf.function(_plain(fast), autograph=False).get_concrete_function(inputs)
    tensors = {name: tf.constant(array) for name, array in inputs.items()}
    runs = []
    for model in (fast, default):
        with tempfile.TemporaryDirectory() as folder:
            save_model(Path(folder), "parts", model, {})
            runs.append(open_model(Path(folder))[1])
    expected = graph(tensors)
    np.testing.assert_allclose(
        runs[0]("serving_default", inputs)["dictionary"], expected, atol=1e-4
    )
    peer, ours, small = medians(
        lambda: graph(tensors).numpy(),
        *(lambda run=run: run("serving_default", inputs) for run in runs),
        rounds=60,
    )
    yield Row("pointnet-predict", ours, peer)
    yield Row("default-predict", small, peer)


def solver(_data: Path) -> Iterator[Row]:
    rows = {atoms: _solver(atoms) for atoms in (10, 150)}
    worst = min(rows.values(), key=lambda row: row.ratio)
    note = ", ".join(f"K = {k}: {row.ratio:.1f} against {row.note}" for k, row in rows.items())
    yield Row("solver", worst.ours, worst.peer, note)


def _solver(atoms: int) -> Row:
    """Every side starts from A'A and A'f, which is the peers' cheapest form of the problem."""
    rng = np.random.default_rng(0)
    points = rng.random((BATCH, POINTS, 1, 3))
    a = softmax(-60 * ((points - rng.random((BATCH, 1, atoms, 3))) ** 2).sum(axis=-1), axis=-1)
    f = ((points[:, :, 0] - 0.5) @ rng.normal(size=(BATCH, 3, FUNCTIONS)) > 0).astype(float)
    gram, correlation = a.swapaxes(1, 2) @ a, a.swapaxes(1, 2) @ f
    unrolled = tf.function(ProjectedGradient().solve, jit_compile=True, autograph=False)
    tensors = tf.constant(gram, tf.float32), tf.constant(correlation, tf.float32)

    def by_bvls() -> np.ndarray:
        lower = np.linalg.cholesky(gram + 1e-9 * np.eye(atoms))
        targets = np.linalg.solve(lower, correlation)
        solved = [
            [lsq_linear(factor.T, target, (0, 1), method="bvls", tol=1e-4).x for target in own.T]
            for factor, own in zip(lower, targets, strict=True)
        ]
        return np.swapaxes(solved, 1, 2)

    def by_osqp() -> np.ndarray:
        """One factorisation per shape serves all its functions."""
        box = sparse.eye(atoms, format="csc"), np.zeros(atoms), np.ones(atoms)
        solved = np.empty_like(correlation)
        for matrix, own, answers in zip(gram, correlation, solved, strict=True):
            problem = osqp.OSQP()
            problem.setup(sparse.csc_matrix(np.triu(matrix)), -own[:, 0], *box, verbose=False)
            for column in range(FUNCTIONS):
                problem.update(q=-own[:, column])
                answers[:, column] = problem.solve(raise_error=True).x
        return solved

    def error(x: np.ndarray) -> np.ndarray:
        return ((a @ x - f) ** 2).sum(axis=1) / (f**2).sum(axis=1)

    np.testing.assert_array_less(error(unrolled(*tensors).numpy()), error(by_bvls()) + 1e-4)
    np.testing.assert_allclose(error(by_osqp()), error(by_bvls()), atol=1e-3)
    (ours,) = medians(lambda: unrolled(*tensors).numpy(), rounds=30)
    peer, name = min(zip(medians(by_bvls, by_osqp, rounds=2), ("BVLS", "OSQP"), strict=True))
    return Row("solver", ours, peer, name)
