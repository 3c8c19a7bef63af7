"""Similarity search: an index of a library's embeddings, and queries against it.

An index is one Arrow file, which is mapped into memory rather than read. Its rows hold each
shape's path, content hash, up axis and embedding; its header names the model that made them.
"""

import json
import logging
import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from tqdm import tqdm

from zoo import api
from zoo.datasets.cache import content_key
from zoo.datasets.collection import Entry
from zoo.datasets.folders import shape_entries
from zoo.errors import InputError, ZooError
from zoo.files import replacing
from zoo.geometry.shape import Shape
from zoo.report.blocks import Block, Row, Scene
from zoo.tasks.predictor import Options

FORMAT = 1
SAVE_SECONDS = 60.0
_HEADER = b"shape-zoo index"
_DRAWN = 10
log = logging.getLogger(__name__)


class Record(NamedTuple):
    """One indexed file. `key` hashes its content, with the up axis that the user named."""

    key: str
    up: str
    embedding: np.ndarray


@dataclass(frozen=True)
class Indexed:
    """What `build_index` did: the shapes now held, newly embedded, and dropped as gone."""

    total: int
    added: int
    removed: int
    skipped: list[InputError]


@dataclass(frozen=True)
class Hit:
    """An indexed file, and the cosine of its embedding with the query's."""

    file: str
    score: float
    up: str = field(default="y", repr=False)

    def json(self) -> dict[str, Any]:
        return {"file": self.file, "score": self.score}


@dataclass(frozen=True, eq=False)
class Hits:
    """The answer to a query, best first."""

    query: Shape = field(repr=False)
    hits: list[Hit]
    unfamiliar: bool = False
    up: str = "y"

    def __iter__(self) -> Iterator[Hit]:
        return iter(self.hits)

    def block(self) -> Block:
        """The query beside its first hits. One whose file has gone is left out."""
        title = Path(self.query.source).name
        scenes = [Scene(title, self.query, up=self.up, note="query", unfamiliar=self.unfamiliar)]
        for hit in self.hits[:_DRAWN]:
            try:
                shape = api.as_shape(hit.file)
                scenes.append(Scene(Path(hit.file).name, shape, up=hit.up, note=f"{hit.score:.3f}"))
            except InputError as error:
                log.warning("not drawn: %s", error)
        return Row(f"Shapes like {title}", scenes)

    def _repr_html_(self) -> str:
        from zoo.report.page import notebook_html

        return notebook_html([self.block()])


class Index:
    """An index on disk.

    Attributes:
        model: The preset's name, or the folder, of the model that made it.
        identity: That model's hash.
        embeddings: float32 [n,E], each of length 1.
    """

    def __init__(self, path: api.Location) -> None:
        self.path = Path(path)
        if not self.path.is_file():
            raise InputError(
                path, "is a folder, not an index" if self.path.exists() else "does not exist"
            )
        try:
            with pa.memory_map(str(self.path)) as file:
                self._rows = pa.ipc.open_file(file).get_batch(0)
            header = json.loads(self._rows.schema.metadata[_HEADER])
            if header["format"] > FORMAT:
                raise InputError(path, "was written by a newer Shape Zoo; upgrade to open it")
            self.model, self.identity = header["model"], header["identity"]
            column = self._rows["embedding"]
            self.embeddings = column.values.to_numpy().reshape(-1, column.type.list_size)
        except (pa.ArrowException, OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(
                path, "is not an index that `zoo index` wrote, or is damaged"
            ) from error

    def __len__(self) -> int:
        return len(self.embeddings)

    def nearest(self, embedding: np.ndarray, k: int = 10) -> list[Hit]:
        """The `k` shapes with the highest cosine to an embedding [E] of length 1. It is exact."""
        if k < 1:
            raise ZooError(f"k must be 1 or more, not {k}")
        scores = self.embeddings @ embedding.astype(np.float32)
        best = np.argpartition(-scores, k)[:k] if k < len(scores) else np.arange(len(scores))
        files, ups = self._rows["file"], self._rows["up"]
        return [
            Hit(os.fsdecode(files[row].as_py()), round(float(scores[row]), 6), ups[row].as_py())
            for row in best[np.lexsort((best, -scores[best]))]
        ]

    def records(self) -> dict[str, Record]:
        """Every row by its path, copied, so that the file can be replaced."""
        files, keys, ups = (self._rows[name].to_pylist() for name in ("file", "key", "up"))
        rows = zip(files, keys, ups, self.embeddings.copy(), strict=True)
        return {os.fsdecode(file): Record(*rest) for file, *rest in rows}

    def check(self, model: api.Model, advice: str) -> None:
        if model.description.identity != self.identity:
            raise InputError(self.path, f"was made by another model ({self.model}); {advice}")


def write_index(path: Path, model: str, identity: str, records: dict[str, Record]) -> None:
    """Replaces the index at `path` by one or more records."""
    keys, ups, embeddings = zip(*records.values(), strict=True)
    matrix = np.stack(embeddings).astype(np.float32)
    columns = {
        "file": pa.array([os.fsencode(file) for file in records], pa.binary()),
        "key": pa.array(keys),
        "up": pa.array(ups),
        "embedding": pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1]),
    }
    header = {_HEADER: json.dumps({"format": FORMAT, "model": model, "identity": identity})}
    rows = pa.RecordBatch.from_pydict(columns, metadata=header)
    with replacing(path) as partial, pa.ipc.new_file(str(partial), rows.schema) as writer:
        writer.write_batch(rows)


def build_index(
    model: api.Location, folder: api.Location, out: api.Location, options: Options | None = None
) -> Indexed:
    """Makes the index `out` hold a folder's shapes, embedding only content that it lacks.

    Shapes from other folders stay. An interrupted call keeps what it had embedded.
    """
    options, out = options or Options(), Path(out)
    root = Path(folder).resolve()
    entries = shape_entries(root)
    index = Index(out) if out.exists() else None
    loaded, embedder = _embedder(model)
    if index is not None:
        index.check(loaded, "use that model, or a new --out")
    records = {} if index is None else index.records()
    del index
    known = {record.key: record for record in records.values()}
    name = str(Path(model).resolve()) if loaded.folder == Path(model) else str(model)

    def record_of(entry: Entry[Shape]) -> Record | InputError:
        try:
            key = f"{content_key(entry)[:32]} {options.up or ''}"
            if key in known:
                return known[key]
            embedding, up, _ = embedder.embed(entry.load(), options)
            return Record(key, up, embedding)
        except InputError as error:
            return error

    def save() -> None:
        if records:
            write_index(out, name, loaded.description.identity, records)

    found: dict[str, Record] = {}
    skipped, saved = [], time.monotonic()
    pool = ThreadPoolExecutor(min(4, os.cpu_count() or 1))
    try:
        outcomes = tqdm(pool.map(record_of, entries), "Indexing", len(entries), False, disable=None)
        for entry, outcome in zip(entries, outcomes, strict=True):
            if isinstance(outcome, InputError):
                skipped.append(outcome)
            else:
                found[str(entry.files[0])] = records[str(entry.files[0])] = outcome
            if time.monotonic() - saved > SAVE_SECONDS:
                save()
                saved = time.monotonic()
        if not found:
            raise ZooError(f"none of the {len(entries)} shapes can be used; {skipped[0]}")
        # A missing file elsewhere may be on a drive that is not mounted, unless it turned up here.
        keys = {record.key for record in found.values()}
        gone = [
            file
            for file in records.keys() - found.keys()
            if Path(file).is_relative_to(root)
            or (records[file].key in keys and not Path(file).exists())
        ]
        for file in gone:
            del records[file]
    finally:
        pool.shutdown(cancel_futures=True)
        save()
    added = sum(record.key not in known for record in found.values())
    return Indexed(len(records), added, len(gone), skipped)


def search(
    index: api.Location,
    file: api.Source,
    k: int = 10,
    options: Options | None = None,
    model: api.Location | None = None,
) -> Hits:
    """The `k` indexed shapes most like a file, an array or a `Shape`.

    Args:
        model: Where the index's model now lies, if it has moved.
    """
    opened, shape = Index(index), api.as_shape(file)
    try:
        loaded, embedder = _embedder(model or opened.model)
    except InputError as error:
        raise InputError(index, f"needs the model that made it, but {error}") from error
    opened.check(loaded, "the model there has changed since, so index again into a new file")
    embedding, up, unfamiliar = embedder.embed(shape, options or Options())
    return Hits(shape, opened.nearest(embedding, k), unfamiliar, up)


def _embedder(model: api.Location) -> tuple[api.Model, Any]:
    loaded = api.load(model)
    if not hasattr(loaded.predictor, "embed"):
        cause = f"is a {loaded.description.task} model, which makes no embeddings; use a classifier"
        raise InputError(model, cause)
    return loaded, loaded.predictor
