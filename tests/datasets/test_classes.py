import pytest

from zoo.datasets.classes import class_set
from zoo.datasets.collection import hash_fraction
from zoo.errors import InputError


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text("")
    return root


def listing(root):
    return [(entry.category, entry.split) for entry in class_set(root).entries]


def test_modelnet_is_read_from_its_folder_or_from_where_it_was_unzipped(tmp_path):
    names = [
        "bed/test/bed_0002.off",
        "bed/train/bed_0001.off",
        "night_stand/train/night_stand_0001.off",
    ]
    touch(tmp_path, *(f"ModelNet40/{name}" for name in names), "__MACOSX/ModelNet40/._bed.off")
    for root in (tmp_path, tmp_path / "ModelNet40"):
        assert listing(root) == [("bed", "test"), ("bed", "train"), ("night_stand", "train")]
        assert class_set(root).up == "z"


def test_splits_may_lie_above_the_classes_and_loose_files_are_left_out(tmp_path):
    touch(
        tmp_path, "train/cup/deep/a.obj", "train/vase é/a.obj", "val/cup/b.obj", "train/loose.obj"
    )
    assert listing(tmp_path) == [("cup", "train"), ("vase é", "train"), ("cup", "val")]
    assert class_set(tmp_path).up is None


def test_a_class_whose_only_shape_hashes_to_test_still_trains(tmp_path):
    name = next(f"{n}.obj" for n in range(99) if hash_fraction(f"{n}.obj") > 0.9)
    touch(tmp_path, f"rare/{name}", *(f"common/{n}.obj" for n in range(99)))
    assert {("rare", "train"), ("common", "test")} <= set(listing(tmp_path))


def test_a_folder_without_classes_is_refused(tmp_path):
    with pytest.raises(InputError, match="no class folders"):
        class_set(touch(tmp_path, "a.obj"))


def test_shrec17(tmp_path):
    touch(tmp_path, "train_normal/000007.obj", "train_perturbed/000007.obj", "test/000010.obj")
    rows = ["id,synsetId,subSynsetId,modelId,split", "000007,02691156,02690373,ab,train"]
    rows += ["000010,03001627,03001627,cd,test", "000011,03001627,03001627,ef,val"]
    (tmp_path / "all.csv").write_text("\n".join(rows))
    assert listing(tmp_path) == [("03001627", "test"), ("02691156", "train")]
    assert class_set(tmp_path).subclasses["train_normal/000007.obj"] == "02690373"
