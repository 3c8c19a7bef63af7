import numpy as np
import pytest

import zoo
from benchmarks.presets import PAGE, with_table
from zoo import presets
from zoo.datasets.generated import generate
from zoo.geometry.poses import turn, upright
from zoo.geometry.sampling import element_weights
from zoo.geometry.shape import Shape
from zoo.tasks.store import read_description

CARDS = presets.cards()


def megabytes(name):
    return sum(file.stat().st_size for file in presets.folder(name).iterdir()) / 1e6


@pytest.mark.parametrize("name", CARDS)
def test_a_preset_is_small_described_and_answers(name):
    assert CARDS[name].keys() >= {"task", "summary", "data", "terms", "command", "score", "limits"}
    assert CARDS[name]["task"] == read_description(presets.folder(name)).task
    assert megabytes(name) <= 10
    assert "unfamiliar" in zoo.load(name).predict(generate("chair", 0).shape).json()


def test_the_presets_together_are_small_and_the_docs_table_is_current():
    assert sum(map(megabytes, CARDS)) <= 40
    assert with_table(PAGE.read_text("utf-8")) == PAGE.read_text("utf-8")


def test_the_chair_preset_names_the_parts_of_z_up_chairs_that_face_any_way():
    model, shares = zoo.load("parts-chair"), []
    for seed in range(6):
        shape = generate("chair", seed).shape
        pose = turn("y", np.array([float(seed)]))[0] @ upright("y", "z")
        result = model.predict(Shape(shape.points @ pose, shape.triangles))
        found = [result.names[label] for label in result.labels]
        right = [
            name in shape.label_names[part] for name, part in zip(found, shape.labels, strict=True)
        ]
        shares.append(np.average(right, weights=element_weights(shape)))
    assert np.mean(shares) > 0.85


def test_a_preset_is_not_renamed_in_place():
    with pytest.raises(zoo.InputError, match="--out"):
        zoo.name("parts-chair", ["a", "b", "c", "d"])
