import os
import tracemalloc

import numpy as np
import pytest

from zoo.datasets import cache
from zoo.datasets.cache import Prepared, cached, content_key
from zoo.datasets.collection import Entry
from zoo.errors import InputError, ZooError

VALUES = np.arange(500.0)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("ZOO_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def entry(path, text=None, name=None):
    if text is not None:
        path.write_text(text)

    def load():
        if not path.read_text().isdigit():
            raise InputError(path, "is not a number")
        return int(path.read_text())

    return Entry(name or path.name, "", "train", (path,), load)


def test_arrays_are_derived_once_per_recipe_and_key():
    calls = []
    for recipe, key in [("a", "1"), ("a", "1"), ("b", "1"), ("a", "2")]:
        arrays = cached(recipe, key, lambda: calls.append(None) or {"x": VALUES})
        np.testing.assert_array_equal(arrays["x"], VALUES)
    assert len(calls) == 3


@pytest.mark.parametrize("compress", [False, True])
def test_a_damaged_entry_is_rebuilt(root, compress):
    def read():
        return cached("r", "k", lambda: {"x": VALUES, "y": VALUES[:3]}, compress)

    read()
    (path,) = root.rglob("*.npz")
    whole = path.read_bytes()
    damaged = [b"", whole[: len(whole) // 2], bytes(len(whole))]
    for place in [*range(200), *range(len(whole) - 400, len(whole)), len(whole) // 2]:
        damaged.append(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
    for content in damaged:
        path.write_bytes(content)
        assert {k: v.tolist() for k, v in read().items()} == {"x": [*VALUES], "y": [0, 1, 2]}
    path.write_bytes(b"")
    read()
    np.testing.assert_array_equal(cached("r", "k", pytest.fail)["x"], VALUES)


def test_a_pickle_in_the_cache_is_not_loaded(root):
    cached("r", "k", lambda: {"x": VALUES})
    np.savez(next(root.rglob("*.npz")), x=np.array([{}], object))
    assert cached("r", "k", lambda: {"x": VALUES})["x"].dtype == np.float64


def test_the_key_follows_content_not_name_or_time(tmp_path):
    path = tmp_path / "a.xyz"
    key = content_key(entry(path, "1"))
    assert content_key(entry(tmp_path / "b.xyz", "1")) == key
    assert content_key(entry(path, name="a.xyz#1")) != content_key(entry(path, name="a.xyz#2"))
    status = path.stat()
    while path.stat().st_ctime_ns == status.st_ctime_ns:  # The file system's clock is coarse.
        path.write_text("2")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert content_key(entry(path)) != key


def test_bad_entries_are_skipped_and_listed(tmp_path):
    entries = [entry(tmp_path / "a", "1"), entry(tmp_path / "b", "x"), entry(tmp_path / "gone")]
    prepared = Prepared([*entries, entry(tmp_path / "c", "3")], "r", lambda n: {"n": np.array(n)})
    assert [arrays["n"] for arrays in prepared] == [1, 3]
    assert list(prepared.fingerprint()) == ["a", "c"]
    assert [error.source for error in prepared.skipped] == [f"{tmp_path}/b", f"{tmp_path}/gone"]
    with pytest.raises(ZooError, match=r"none of the 2 shapes.*is not a number"):
        Prepared(entries[1:], "r", dict)


def test_memory_does_not_grow_with_the_data(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MEMORY_BYTES", 2**20)
    entries = [entry(tmp_path / str(index), str(index)) for index in range(400)]
    tracemalloc.start()
    try:
        prepared = Prepared(entries, "r", lambda n: {"x": np.full(2**14, n)}, compress=True)
        assert [arrays["x"][-1] for arrays in prepared] == list(range(400))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 400 * 2**17 / 4
