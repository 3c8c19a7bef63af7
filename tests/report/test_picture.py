import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from zoo.datasets.generated import generate, generate_room
from zoo.geometry.sampling import sample
from zoo.geometry.shape import Shape
from zoo.report.blocks import Scene
from zoo.report.palette import label_colours
from zoo.report.picture import picture, write_picture


def pixels_of(scene, label):
    """The rows of the first view's pixels that have a label's hue, however they are lit."""
    image = np.asarray(picture(scene), float)[38:398, :360]
    colour = label_colours(np.array([label]))[0].astype(float)
    cosine = image @ colour / np.linalg.norm(image, axis=2) / np.linalg.norm(colour)
    return np.nonzero(cosine > 0.9995)[0]


def test_every_block_is_written_whatever_its_names(tmp_path, every_block, odd_blocks):
    for block in [*every_block("椅子 $\\x$ \udcff\n" + "long" * 500), *odd_blocks]:
        write_picture(tmp_path / "new" / "picture.png", block)
        with Image.open(tmp_path / "new" / "picture.png") as image:
            assert image.format == "PNG" and max(image.size) <= 1200
            assert np.asarray(image).min() < 100
    assert len(list((tmp_path / "new").iterdir())) == 1


@pytest.mark.parametrize("points", [None, 50, 20_000])
@pytest.mark.parametrize("up", ["x", "y", "z"])
def test_a_chair_stands_upright_in_its_parts_colours(points, up):
    shape = generate("chair", 0).shape
    if points:
        cloud = sample(shape, points)
        shape = Shape(cloud.points, labels=shape.labels[cloud.elements])
    shape = replace(shape, points=np.roll(shape.points, "xyz".index(up) - 1, axis=1) * 1e3 + 1e9)
    seat, back, leg = (pixels_of(Scene("", shape, shape.labels, up=up), n) for n in range(3))
    assert min(len(seat), len(back), len(leg)) > 100
    assert back.mean() < seat.mean() < leg.mean()


def test_a_room_is_seen_into():
    room = generate_room(0, density=200)
    ids = {name: label for label, name in room.label_names.items()}
    labels = np.select([room.labels == ids["floor_1"], room.labels == ids["ceiling_1"]], [0, 1], -1)
    scene = Scene("", room, labels, up="z", room=True)
    assert len(pixels_of(scene, 0)) > 5000
    assert len(pixels_of(scene, 1)) == 0
    assert len(pixels_of(replace(scene, room=False), 1)) > 5000


def test_keypoints_are_drawn_in_place_unless_absent():
    made = generate("chair", 0)
    keypoints = made.keypoints[[0, 6, 2]]
    scene = Scene("", made.shape, keypoints=keypoints, scores=np.array([0.9, 0.9, 0.1]))
    top, foot, absent = (pixels_of(scene, n) for n in range(3))
    assert top.mean() < 80 and foot.mean() > 280
    assert len(absent) == 0


def test_values_that_fit_no_part_of_the_shape_are_refused():
    with pytest.raises(ValueError, match="fit neither"):
        picture(Scene("", generate("lamp", 0).shape, values=np.ones(7)))


def test_importing_the_report_brings_nothing_heavy():
    heavy = {"matplotlib", "numba", "scipy", "tensorflow"}
    code = f"import sys, zoo.report.page, zoo.report.picture; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
