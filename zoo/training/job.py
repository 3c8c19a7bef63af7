"""A training job from start to end: the config, the data, the run's folder and the model."""

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from os import PathLike
from pathlib import Path

import gin
import keras
import tensorflow as tf

from zoo.errors import InputError, ZooError
from zoo.tasks.base import Plan
from zoo.tasks.predictor import Options
from zoo.tasks.store import WEIGHTS, load_model, read_description, save_model
from zoo.training.loop import LOST_WORKER, Trainer
from zoo.training.run import Record, Run, detail_hashes, open_run, writing
from zoo.training.settings import Settings, configured, precision
from zoo.training.strategies import choose_strategy, from_chief, is_chief

log = logging.getLogger(__name__)


def run_job(
    config: str | PathLike[str],
    bindings: Sequence[str],
    data: Path,
    out: Path,
    category: str | None,
    options: Options,
    start: Path | None,
) -> None:
    """Starts, resumes or extends the run in `out`. `start` is the folder of a model to tune."""
    strategy = choose_strategy()  # Workers must join before anything else uses TensorFlow.
    with ExitStack() as stack:
        settings, bound = stack.enter_context(configured(config, bindings))
        asked = bound | {
            "--category": (category or "unset").casefold(),
            "--up": options.up or "unset",
            "--unit": options.unit,
            "--from": _identity(start, settings),
        }
        run, checkpoint, verdict = None, b"", ""
        try:
            if is_chief(strategy):
                run = stack.enter_context(open_run(out))
                run.check_settings(asked)
            keras.utils.set_random_seed(settings.seed)
            if start:
                settings.task.follow(read_description(start).details)
            plan = settings.task.prepare(data, category, options)
            record = Record(asked, plan.fingerprint, settings.steps or plan.steps)
            if run:
                run.check_plan(record.data, record.steps)
                finished = run.is_finished(record.steps)
                checkpoint = b"" if finished else run.read_checkpoint()
                verdict = "finished" if finished else _digest(record)
        except ZooError as error:
            if is_chief(strategy):
                _tell(strategy, f"the chief stopped: {error}".encode(errors="replace"))
            raise
        verdict = _tell(strategy, verdict.encode()).decode()
        if verdict == "finished":
            log.info("%s is already trained", out)
            return
        if verdict.startswith("the chief"):
            raise ZooError(verdict)
        if verdict != _digest(record):
            raise ZooError("this worker's config or data differ from the chief's")
        checkpoint = _tell(strategy, checkpoint)

        with precision(False):
            origin = load_model(start) if start else None
        trainer = Trainer(settings, plan, strategy, origin)
        if checkpoint:
            trainer.restore(checkpoint, out)
            log.info("resuming at step %d of %d", trainer.done, trainer.total)
        del checkpoint
        if run:
            _begin(run, record, plan, strategy.num_replicas_in_sync)
        trainer.fit(run)
        if run:
            plain = strategy.num_replicas_in_sync == 1 and not settings.mixed_precision
            model = trainer.model if plain else _plain_copy(trainer.model, settings, origin)
            _finish(run, settings, model, trainer.measured)


def _identity(start: Path | None, settings: Settings) -> str:
    if start is None:
        return "unset"
    description = read_description(start)
    if description.task != settings.task.name:
        cause = f"is a {description.task} model, and the config trains {settings.task.name}"
        raise InputError(start, cause)
    return description.identity


def _digest(record: Record) -> str:
    text = json.dumps([record.settings, record.data, record.steps], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()


def _tell(strategy: tf.distribute.Strategy, message: bytes) -> bytes:
    try:
        return from_chief(strategy, message)
    except LOST_WORKER as error:
        raise ZooError("lost contact with a worker before training began") from error


def _begin(run: Run, record: Record, plan: Plan, replicas: int) -> None:
    run.write_record(replace(record, details=run.record.details if run.record else {}))
    run.write("config.gin", gin.operative_config_str().encode())
    skipped = "".join(f"{error}\n" for error in plan.skipped)
    run.write("skipped.log", skipped.encode(errors="backslashreplace"))
    if plan.skipped:
        log.warning("skipped %d files, listed in %s", len(plan.skipped), run.folder / "skipped.log")
    for phase in plan.phases:
        if extra := -phase.batch_size % replicas:
            size = phase.batch_size
            log.warning("a batch of %d grows to %d for %d replicas", size, size + extra, replicas)


def _plain_copy(model: keras.Model, settings: Settings, origin: keras.Model | None) -> keras.Model:
    """The same weights in float32 on one device: how a model trained does not bind its users."""
    with precision(False):
        copy = settings.task.build_model(origin)
    copy.set_weights(model.get_weights())
    return copy


def _finish(run: Run, settings: Settings, model: keras.Model, measured: dict[str, float]) -> None:
    assert run.record is not None
    details = settings.task.finish(model)
    run.write("config.gin", gin.operative_config_str().encode())
    with writing(run.folder / WEIGHTS):
        save_model(run.folder, settings.task.name, model, details | run.users_details())
    run.write_record(
        replace(run.record, finished=True, details=detail_hashes(details), measured=measured)
    )
    if measured.get("seconds"):
        waiting = measured["input_wait"]
        log.info("trained %s; the steps waited for input %.1f%% of the time", run.folder, waiting)
    else:
        log.info("trained %s", run.folder)
