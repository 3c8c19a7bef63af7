from collections import Counter
from pathlib import Path

import pytest

from zoo.datasets.collection import Entry, of_category, of_split, split_folder, with_splits
from zoo.errors import InputError


def entry(name, category="", split=""):
    return Entry(name, category, split, (), lambda: None)


def splits(names):
    return {entry.name: entry.split for entry in with_splits(map(entry, names))}


def test_hashed_splits_are_80_10_10_and_new_files_move_none():
    names = [f"shape{index}.off" for index in range(5000)]
    whole = splits(names)
    shares = {split: count / 5000 for split, count in Counter(whole.values()).items()}
    assert shares == pytest.approx({"train": 0.8, "val": 0.1, "test": 0.1}, abs=0.02)
    assert splits(names[::7]).items() <= whole.items()


def test_a_split_does_not_depend_on_the_folder():
    names = [f"{index:03}.ply" for index in range(100)]
    assert list(splits(names).values()) == list(splits(f"a/{name}" for name in names).values())


def test_stated_splits_are_kept_and_the_rest_trains():
    entries = [entry("z", split="test"), *(entry(f"{index:02}") for index in range(40))]
    assert [entry.split for entry in with_splits(entries)] == ["train"] * 40 + ["test"]


@pytest.mark.parametrize(
    ("name", "split"),
    [("chair/Test/a.off", "test"), ("val/a.off", "val"), ("test.off", ""), ("latest/a.off", "")],
)
def test_split_folders(name, split):
    assert split_folder(name) == split


def test_choosing_names_what_there_is():
    entries = [entry("a", "Chair", "train"), entry("b", "Lamp", "val")]
    assert of_category(entries, "chair", Path("root")) == entries[:1]
    assert of_category(entries, None, Path("root")) == of_split(entries, "all", Path()) == entries
    with pytest.raises(InputError, match=r"root: has no category 'car'.*Chair, Lamp"):
        of_category(entries, "car", Path("root"))
    with pytest.raises(InputError, match=r"no shapes in the test split.*train, val"):
        of_split(entries, "test", Path("root"))
