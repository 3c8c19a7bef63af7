"""Publishing a model as the next version in a TF Serving repository."""

import os
import shutil
from pathlib import Path

import tensorflow as tf
from filelock import FileLock
from tensorflow.core.protobuf.meta_graph_pb2 import MetaGraphDef
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from zoo.deploy.freeze import PREDICT_METHOD
from zoo.deploy.local import describe, saved_model
from zoo.deploy.repository import check_name, read_config, register, versions
from zoo.deploy.session import DESCRIBE, GRAPH, WARMUP, Session
from zoo.deploy.tensors import warm_up
from zoo.errors import InputError
from zoo.tasks.store import DESCRIPTION, Description, read_description

_MAX_ROWS = 1024


def export(model_folder: str | Path, repo: str | Path, name: str) -> Path:
    """Writes `repo/name/<next version>`, lists it in `repo/models.config`, and returns it.

    The version appears whole or not at all, since a server loads whatever has a number.

    Args:
        model_folder: A run, a preset's folder or an earlier export.
    """
    model_folder, repo = Path(model_folder), Path(repo)
    check_name(name)
    if (repo / DESCRIPTION).exists() or (repo / name / DESCRIPTION).exists():
        raise InputError(repo / name, "would mix the export with a run; choose another folder")
    with saved_model(model_folder) as built:
        try:
            read_config(repo)  # A config that cannot be kept current stops us before any change.
            (repo / name).mkdir(parents=True, exist_ok=True)
            with FileLock(repo / ".lock"):
                version = _publish(model_folder, built, repo / name)
                register(repo, name)
        except OSError as error:
            raise InputError(repo, f"cannot be written: {error.strerror or error}") from error
    return version


def _publish(model_folder: Path, built: Path, model: Path) -> Path:
    partial = model / ".partial"
    shutil.rmtree(partial, ignore_errors=True)  # Under the lock, it can only be a killed export's.
    try:
        if (model_folder / DESCRIPTION).is_file():
            saved = SavedModel.FromString((built / GRAPH).read_bytes())
            _add_description(saved.meta_graphs[0], read_description(model_folder))
            (partial / WARMUP).parent.mkdir(parents=True)
            (partial / GRAPH).write_bytes(saved.SerializeToString())
            shutil.copyfile(built / WARMUP, partial / WARMUP)
        else:
            describe(Session(built), built)
            shutil.copytree(built, partial)
        session = Session(partial)
        describe(session, partial)
        warm_up(session, partial)
        for path in [*partial.rglob("*"), partial]:
            _flush(path)
        version = partial.rename(model / str(max(versions(model), default=0) + 1))
        _flush(model)
        return version
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def _add_description(meta: MetaGraphDef, description: Description) -> None:
    """Adds the signature `rows` int32 [B] -> `description` string [B].

    It ignores its input's values, and has one only because a batching server requires it.
    """
    with tf.Graph().as_default() as graph, tf.name_scope(DESCRIBE):
        rows = tf.compat.v1.placeholder(tf.int32, [None], "rows")
        limit = f"a request may hold at most {_MAX_ROWS} rows"
        with tf.control_dependencies([tf.Assert(tf.size(rows) <= _MAX_ROWS, [limit])]):
            text = tf.fill(tf.shape(rows), description.to_json())
    meta.graph_def.node.extend(graph.as_graph_def().node)
    definition = meta.signature_def[DESCRIBE]
    definition.method_name = PREDICT_METHOD
    for info, tensor in (
        (definition.inputs["rows"], rows),
        (definition.outputs["description"], text),
    ):
        info.name, info.dtype = tensor.name, tensor.dtype.as_datatype_enum
        info.tensor_shape.dim.add(size=-1)


def _flush(path: Path) -> None:
    """Makes a file or a folder's listing outlast a power cut."""
    if os.name == "nt" and path.is_dir():  # Windows cannot open a folder.
        return
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
