"""Opening a model in this process. It runs the very graph that an export of it would hold."""

import hashlib
import logging
import os
import re
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import keras
import tensorflow as tf

from zoo.datasets.cache import cache_root, file_digest
from zoo.deploy.repository import versions
from zoo.deploy.session import DESCRIBE, DESCRIBE_REQUEST, GRAPH, WARMUP, Session
from zoo.errors import InputError
from zoo.tasks.predictor import Runner, task_module
from zoo.tasks.store import DESCRIPTION, WEIGHTS, Description, read_description

KEPT_GRAPHS = 32
KEPT_BYTES = 2 * 2**30
_BUSY_SECONDS = 600
_CHECKSUM = "checksum"
_PACKAGE = Path(__file__).parent.parent
log = logging.getLogger(__name__)


def open_model(path: str | Path) -> tuple[Description, Runner]:
    """Opens a run, a preset's folder, an exported version, or the newest of a model's versions."""
    path = Path(path)
    with saved_model(path) as folder:
        session = Session(folder)
    if (path / DESCRIPTION).is_file():
        return read_description(path), session
    return describe(session, folder), session


def describe(session: Session, source: Path) -> Description:
    """The description that an export carries."""
    if DESCRIBE not in session.signatures:
        raise InputError(source, "is a SavedModel, but not one that `zoo export` wrote")
    return Description.from_json(session(DESCRIBE, DESCRIBE_REQUEST)["description"][0], source)


@contextmanager
def saved_model(path: Path) -> Iterator[Path]:
    """Yields the SavedModel of what `open_model` takes. A run's is built once, into the cache."""
    if not (path / DESCRIPTION).is_file():
        yield _exported(path)
        return
    folder = cache_root() / "graphs" / _key(path)
    if _is_whole(folder):
        with suppress(OSError):
            os.utime(folder)  # Marks it as lately used.
        yield folder
        return
    from zoo.deploy.build import build, float32_signatures

    with tempfile.TemporaryDirectory(prefix="zoo-graph-") as scratch:
        built = Path(scratch)
        build(float32_signatures(path), built)
        (built / _CHECKSUM).write_bytes(_checksum(built))
        try:
            _store(built, folder)
        except OSError as error:  # Another process was first, or the cache is read-only.
            log.debug("not caching %s: %r", folder, error)
        yield built


def _exported(path: Path) -> Path:
    if (path / GRAPH).is_file():
        return path
    if found := versions(path):
        return found[max(found)]
    cause = "is neither a finished run nor an exported model" if path.exists() else "does not exist"
    raise InputError(path, cause)


def _key(model_folder: Path) -> str:
    """A hash of all that shapes the graph: weights, architecture, code and libraries."""
    digest = hashlib.sha256(f"{tf.__version__} {keras.__version__}".encode())
    digest.update(file_digest(model_folder / WEIGHTS).encode())
    task = read_description(model_folder).task
    digest.update(task.encode())
    sources = [Path(task_module(task).__file__ or "")]
    for source in sources:  # Grows, to take in the modules of `zoo.tasks` that the task imports.
        for name in re.findall(r"zoo\.tasks(?:\.| import )(\w+)", source.read_text("utf-8")):
            found = (_PACKAGE / "tasks").glob(f"{name}.py")
            sources += [path for path in found if path not in sources]
    sources += sorted((_PACKAGE / "models").rglob("*.py"))
    sources += [_PACKAGE / "deploy" / f"{name}.py" for name in ("build", "freeze", "rewrite")]
    for source in sources:
        digest.update(source.read_bytes())
    return digest.hexdigest()[:32]


def _checksum(folder: Path) -> bytes:
    return " ".join(file_digest(folder / name) for name in (GRAPH, WARMUP)).encode()


def _is_whole(folder: Path) -> bool:
    try:
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder)
    except (OSError, InputError):
        return False


def _store(built: Path, folder: Path) -> None:
    partial = folder.with_name(f".partial-{uuid.uuid4().hex[:12]}")
    try:
        shutil.copytree(built, partial)
        if not _is_whole(folder):
            shutil.rmtree(folder, ignore_errors=True)
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    _evict(folder.parent)


def _evict(root: Path) -> None:
    """Drops the graphs that were used longest ago, but none that a process may be loading."""
    used = {folder: folder.stat().st_mtime for folder in root.iterdir()}
    total = 0
    for rank, folder in enumerate(sorted(used, key=used.__getitem__, reverse=True)):
        total += sum(path.stat().st_size for path in folder.rglob("*"))
        idle = time.time() - used[folder] > _BUSY_SECONDS
        if idle and (rank >= KEPT_GRAPHS or total > KEPT_BYTES):
            shutil.rmtree(folder, ignore_errors=True)
