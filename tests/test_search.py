from types import SimpleNamespace

import numpy as np
import pytest

from zoo import search
from zoo.errors import InputError, ZooError
from zoo.tasks.predictor import Options


class Extents:
    """Stands in for a classifier: a shape's embedding is the direction of its bounding box."""

    def __init__(self):
        self.embedded, self.identity, self.stop_at = [], "first", None

    def embed(self, shape, options):
        if shape.source.endswith(str(self.stop_at)):
            raise KeyboardInterrupt
        self.embedded.append(shape.source)
        extents = np.ptp(shape.points, axis=0)
        return extents / np.linalg.norm(extents), options.up or "y", False


@pytest.fixture
def model(monkeypatch):
    made = Extents()

    def load(name):
        description = SimpleNamespace(identity=made.identity, task="parts")
        predictor = object() if name == "parts" else made
        return SimpleNamespace(description=description, predictor=predictor, folder=None)

    monkeypatch.setattr(search.api, "load", load)
    return made


def write(path, height):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"OFF\n3 1 0\n0 0 0\n1 0 1\n0 {height} 0\n3 0 1 2\n")
    return path.resolve()


@pytest.fixture
def library(tmp_path):
    return [write(tmp_path / "library" / f"é {n}.off", n) for n in range(1, 6)]


def test_hits_come_best_first(model, library, tmp_path):
    search.build_index("m", tmp_path / "library", tmp_path / "index")
    hits = search.search(tmp_path / "index", write(tmp_path / "query.off", 3.1), k=99).hits
    assert [hit.file for hit in hits] == [str(library[n]) for n in (2, 3, 4, 1, 0)]
    assert hits[0].json() == {"file": str(library[2]), "score": pytest.approx(1, abs=1e-3)}


def test_only_new_content_is_embedded(model, library, tmp_path):
    index = tmp_path / "index"
    search.build_index("m", tmp_path / "library", index)
    model.embedded.clear()
    library[0].rename(library[0].with_stem("renamed"))
    library[1].unlink()
    changed, new = write(library[2], 30), write(tmp_path / "library" / "new.off", 9)
    (tmp_path / "library" / "bad.off").write_text("OFF\n3 1")
    done = search.build_index("m", tmp_path / "library", index)
    assert sorted(model.embedded) == sorted([str(changed), str(new)])
    assert (done.total, done.added, done.removed, len(done.skipped)) == (5, 2, 2, 1)
    assert search.build_index("m", tmp_path / "library", index, Options(up="z")).added == 5


def test_a_second_folder_adds_and_a_moved_one_replaces(model, library, tmp_path):
    search.build_index("m", tmp_path / "library", tmp_path / "index")
    write(tmp_path / "more" / "a.off", 7)
    assert search.build_index("m", tmp_path / "more", tmp_path / "index").total == 6
    moved = (tmp_path / "library").rename(tmp_path / "moved")
    done = search.build_index("m", moved, tmp_path / "index")
    assert (done.total, done.added, done.removed) == (6, 0, 5)


def test_an_interrupted_build_keeps_its_work(model, library, tmp_path):
    model.stop_at = "4.off"
    with pytest.raises(KeyboardInterrupt):
        search.build_index("m", tmp_path / "library", tmp_path / "index")
    assert len(search.Index(tmp_path / "index")) == 3


def test_another_models_index_is_refused_and_kept(model, library, tmp_path):
    index = tmp_path / "index"
    search.build_index("m", tmp_path / "library", index)
    before, model.identity = index.read_bytes(), "second"
    with pytest.raises(InputError, match="another model"):
        search.build_index("m", tmp_path / "library", index)
    with pytest.raises(InputError, match="another model"):
        search.search(index, library[0])
    assert index.read_bytes() == before


def test_what_is_no_index_is_refused_and_kept(model, library, tmp_path, monkeypatch):
    before = library[0].read_bytes()
    with pytest.raises(InputError, match="not an index"):
        search.build_index("m", tmp_path / "library", library[0])
    assert library[0].read_bytes() == before
    with pytest.raises(InputError, match="no embeddings"):
        search.build_index("parts", tmp_path / "library", tmp_path / "index")
    search.build_index("m", tmp_path / "library", tmp_path / "index")
    (tmp_path / "cut").write_bytes((tmp_path / "index").read_bytes()[:-40])
    with pytest.raises(InputError, match="damaged"):
        search.Index(tmp_path / "cut")
    monkeypatch.setattr(search, "FORMAT", 0)
    with pytest.raises(InputError, match="newer"):
        search.Index(tmp_path / "index")


def test_nearest_equals_a_full_sort(tmp_path):
    vectors = np.random.default_rng(0).normal(size=(500, 8)).astype(np.float32)
    records = {str(n): search.Record("", "y", vector) for n, vector in enumerate(vectors)}
    search.write_index(tmp_path / "index", "m", "id", records)
    index = search.Index(tmp_path / "index")
    expected = np.argsort(-vectors @ vectors[0])[:7].tolist()
    assert [int(hit.file) for hit in index.nearest(vectors[0], 7)] == expected
    with pytest.raises(ZooError, match="1 or more"):
        index.nearest(vectors[0], 0)
