import json
from dataclasses import replace

import numpy as np
import pytest
import tensorflow as tf

import zoo
from zoo import labeller, search
from zoo.datasets.generated import generate, write_collection
from zoo.deploy.server import Server
from zoo.errors import InputError, ZooError
from zoo.geometry.poses import turn
from zoo.geometry.render import UP_FRAMES
from zoo.geometry.shape import Shape
from zoo.report.picture import write_picture
from zoo.tasks.classify_graph import cut_windows
from zoo.tasks.classify_views import draw_views
from zoo.tasks.predictor import Options
from zoo.training.settings import configured

KINDS = ["airplane", "chair", "table"]
TINY = [
    "Classify.size = 32",
    "Classify.cameras = [(45, 25), (135, 25), (225, 25), (315, 25)]",
    "Classify.generated = 32",
    "Classify.views_per_shape = 2",
    "Classify.scanned = 0.0",
    "Classify.tipped = 0.35",
    "ResNet.widths = (16, 24, 32)",
    "ResNet.blocks = (0, 1, 1)",
    "ResNet.width = 32",
    "Proposals.width = 32",
    "Detector.widths = (32,)",
    "Detector.regions = 8",
    "RegionEncoder.width = 48",
    "MultiAttention.patterns = 8",
    "Parts4Feature.regions = 4",
    "Parts4Feature.embedding_size = 24",
]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Unbalanced, with no validation shapes, and one damaged file."""
    root = tmp_path_factory.mktemp("classes")
    write_collection(root, KINDS, 24, val=0, test=0.25)
    for path in sorted(root.glob("airplane/train/*.off"))[5:]:
        path.unlink()
    (root / "chair/train/broken.off").write_text("OFF\n9 9 0\n1 2")
    return root


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    return zoo.train(
        "classify", data, tmp_path_factory.mktemp("run"), gin=[*TINY, "train.steps = 500"]
    )


@pytest.fixture(scope="module")
def model(run):
    return zoo.load(run)


def test_it_learns_classes_retrieval_and_parts(model, data, run):
    metrics = json.loads(json.dumps(model.evaluate(data).metrics, allow_nan=False))
    assert (metrics["shapes"], np.sum(metrics["confusion"])) == (18, 18)
    assert metrics["accuracy"] >= 85 and metrics["retrieval_map"] >= 85
    assert metrics["shrec"]["macro"]["f1"] > 70
    assert metrics["detection_data"] == "given" and metrics["detection_ap"] > 10
    assert "broken.off" in (run / "skipped.log").read_text()


def test_a_result_has_the_promised_keys_and_a_picture(model, data, tmp_path):
    result = model.predict(next(data.glob("chair/test/*.off")))
    line = json.loads(json.dumps(result.json(), allow_nan=False))
    assert line["class"] == max(line["probabilities"], key=line["probabilities"].get)
    assert sum(line["probabilities"].values()) == pytest.approx(1, abs=1e-5)
    assert np.linalg.norm(line["embedding"]) == pytest.approx(1, abs=1e-4)
    assert [len(view) for view in line["parts"]] == [4] * 4
    write_picture(tmp_path / "views.png", result.block())
    assert (tmp_path / "views.png").stat().st_size > 1000


def test_up_and_facing_change_nothing(model):
    for seed, angle in enumerate([0.0, 0.7, 2.9]):
        chair = generate("chair", 500 + seed).shape
        turned = replace(
            chair, points=chair.points @ UP_FRAMES["y"].T @ turn("z", np.array([angle]))[0] * 9
        )
        first, second = model.predict(chair), model.predict(turned)
        assert (first.up, second.up) == ("y", "z")
        assert first.embedding @ second.embedding > 0.99
    assert model.predict(chair, up="x").up == "x"


def test_a_ball_is_unfamiliar_and_most_chairs_are_not(model):
    points = np.random.default_rng(0).normal(size=(3000, 3))
    assert model.predict(Shape(points / np.linalg.norm(points, axis=1)[:, None])).unfamiliar
    assert sum(model.predict(generate("chair", 900 + n).shape).unfamiliar for n in range(6)) <= 1


def test_served_results_equal_local_ones(model, run, data, tmp_path):
    path = next(data.glob("table/test/*.off"))
    zoo.export(run, tmp_path, "library")
    with (
        Server(tmp_path, port=0, rest_port=None) as server,
        zoo.Client(server.address, "library") as client,
    ):
        assert client.predict(path).json() == model.predict(path).json()
    outputs = model.predictor.run(
        "serving_default", {"views": np.zeros((2, 4, 32, 32, 3), np.uint8)}
    )
    assert outputs["classes"].tolist() == [[kind.encode() for kind in KINDS]] * 2
    assert np.isfinite(outputs["embedding"]).all()


def test_search_finds_a_stretched_copys_original(run, data, tmp_path):
    done = search.build_index(run, data / "chair", tmp_path / "index")
    assert (done.total, len(done.skipped)) == (24, 1)
    path = min(data.glob("chair/test/*.off")).resolve()
    shape = zoo.api.as_shape(path)
    hits = search.search(tmp_path / "index", replace(shape, points=shape.points * [1.02, 1, 1]), 3)
    assert hits.hits[0].file == str(path) and len(hits.block().scenes) == 4


def test_fine_tuning_to_other_classes_keeps_the_backbone(model):
    start = model.keras_model()
    with configured("classify", TINY[:2]) as (settings, _):
        settings.task.classes = ["cup", "jug", "vase"]
        tuned = settings.task.build_model(start)
    np.testing.assert_array_equal(tuned.backbone.stem.kernel, start.backbone.stem.kernel)
    assert not np.allclose(tuned.classifier.kernel, start.classifier.kernel)


def test_fine_tuning_keeps_the_size_of_the_views(model):
    with configured("classify", ["Classify.size = 200"]) as (settings, _):
        settings.task.follow(model.description.details)
        assert settings.task.rig.size == settings.task.size == model.predictor.rig.size


def plan_of(data, *bindings, config="classify"):
    with configured(config, [*TINY, "Classify.tipped = 0.0", *bindings]) as (settings, _):
        return settings.task.prepare(data, None, Options())


def test_own_labels_train_jointly_and_no_share_leaves_the_class_phase(data):
    (joint,) = plan_of(data, "Classify.parts = ['own']").phases
    example = joint.example(0, np.random.default_rng(0))
    assert joint.variables is None and example["boxes"].any() and "label" in example
    assert [phase.name for phase in plan_of(data, "Classify.part_share = 0").phases] == ["classes"]


def test_a_parts_model_can_supply_the_boxes(data, monkeypatch):
    class Whole:
        description = type("Description", (), {"identity": "one part"})

        def predict(self, shape, up):
            return replace(shape, labels=np.zeros(shape.element_count, int))

    monkeypatch.setattr(labeller.api, "load", lambda name: Whole())
    (joint,) = plan_of(data, config="classify-self-labelled").phases
    boxes = joint.example(0, np.random.default_rng(0))["boxes"]
    assert (np.ptp(boxes[:, 0].reshape(-1, 2, 2), axis=1).max(axis=1) > 0.6).all()


def test_one_class_and_a_category_are_refused(data, tmp_path):
    write_collection(tmp_path / "chair", "chair", 3)
    with pytest.raises(InputError, match="two class folders"):
        plan_of(tmp_path)
    with pytest.raises(ZooError, match="every class"):
        zoo.train("classify", data, tmp_path / "run", category="chair")


@pytest.mark.parametrize("seed", range(4))
def test_boxes_follow_their_views_through_augmentation(seed):
    views = np.zeros((3, 64, 64, 3), np.uint8)
    views[:, 20:44, 12:28] = 255
    boxes = np.float32([[[12, 20, 28, 44], [0, 0, 0, 0]]] * 3) / 64
    drawn = draw_views(
        {"views": views, "boxes": boxes}, [0, 1, 2], 3, 0.2, np.random.default_rng(seed)
    )
    cut = cut_windows({name: tf.constant(array[None]) for name, array in drawn.items()})["views"][0]
    for image, found, code in zip(cut.numpy(), drawn["boxes"], drawn["codes"], strict=True):
        rows, columns = np.nonzero(image[..., 0] > 127)
        seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        np.testing.assert_allclose(found[0] * 64, seen, atol=0.51)
        assert not found[1].any() and (code >= 3) == (columns.mean() > 32)
