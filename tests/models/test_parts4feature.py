import gin
import keras
import numpy as np
import pytest
import tensorflow as tf
from safetensors.numpy import save_file
from scipy import ndimage, special

from zoo.errors import InputError
from zoo.models import parts4feature as p4f
from zoo.models.parts4feature import boxes, regions
from zoo.models.parts4feature.embedding import Embedding
from zoo.models.parts4feature.model import PIXEL_SCALE
from zoo.models.parts4feature.pretrained import load_imagenet
from zoo.tasks.classify_graph import losses
from zoo.training.configs import BUNDLED
from zoo.training.settings import configured

RNG = np.random.default_rng


def random_boxes(rng, *shape):
    corners = np.sort(rng.random((*shape, 2, 2), np.float32), axis=-2)
    return (corners * 0.95 + [[0], [0.05]]).reshape(*shape, 4).astype(np.float32)


def tiny(**changes):
    settings = {
        "backbone": p4f.ResNet((8, 8, 16), width=8),
        "proposals": p4f.Proposals(8),
        "detector": p4f.Detector((16,), regions=6),
        "aggregator": p4f.MultiAttention(4),
        "encoder": p4f.RegionEncoder(16),
        "regions": 3,
        "embedding_size": 8,
    }
    return p4f.Parts4Feature(["a", "b", "c"], 40, [0, 0, 1], **settings | changes)


@pytest.mark.parametrize(("part", "pattern"), [(1, 1), (1, 0), (0, 1), (0, 0)])
def test_fast_attention_equals_the_papers_equations(part, pattern):
    rng = RNG(0)
    f, u = rng.normal(size=(2, 9, 6)), rng.normal(size=(3, 6))
    layer = p4f.MultiAttention(5, part, pattern, average=False)
    layer.build(f.shape, u.shape)
    layer.set_weights([rng.normal(size=w.shape) * 0.3 for w in layer.weights])
    found = layer(np.float32(f), np.float32(u))
    theta = layer.theta.numpy()
    for b in range(2):
        alpha = np.full((9, 5), 1 / 5)
        if part:
            w_n = layer.assigner.kernel.numpy() * layer.assigner.scale
            alpha = special.softmax(f[b] @ w_n + layer.assigner.bias.numpy(), axis=1)
        phi = np.array(
            [sum(alpha[j, n] * (theta[n] - f[b, j]) for j in range(9)) for n in range(5)]
        )
        beta = np.full(5, 1 / 5)
        if pattern:
            w1, w2, w, g = (v.numpy() for v in (layer.w1, layer.w2, layer.w, layer.g))
            beta = special.softmax((w1 @ phi + w2 @ u) @ w[:, 0] + g)
        np.testing.assert_allclose(found["part_attention"][b], alpha, atol=1e-5)
        np.testing.assert_allclose(found["pattern_attention"][b], beta, atol=1e-5)
        np.testing.assert_allclose(found["feature"][b], beta @ phi, atol=1e-4)


def test_a_bounded_beta_cannot_sit_on_one_pattern_and_the_feature_is_a_weighted_mean():
    rng, layer = RNG(0), p4f.MultiAttention(32, spread=1.0)
    f, u = np.float32(rng.normal(size=(4, 9, 6))), np.float32(rng.normal(size=(3, 6)))
    layer.build(f.shape, u.shape)
    layer.w.assign(1e3 * rng.normal(size=layer.w.shape))
    found = layer(f, u)
    beta, alpha = found["pattern_attention"].numpy(), found["part_attention"].numpy()
    np.testing.assert_allclose(np.log(beta).std(axis=1), 1, atol=1e-3)
    weights = alpha * beta[:, None]
    residuals = layer.theta.numpy() - f[:, :, None]
    mean = (weights[..., None] * residuals).sum((1, 2)) / weights.sum((1, 2))[:, None]
    np.testing.assert_allclose(found["feature"], mean, atol=1e-5)


def test_the_classifiers_weights_get_a_gradient_through_beta():
    u = tf.constant(RNG(0).normal(size=(3, 6)), tf.float32)
    with tf.GradientTape() as tape:
        tape.watch(u)
        found = p4f.MultiAttention(5)(np.float32(RNG(1).normal(size=(1, 9, 6))), u)
        size = tf.reduce_sum(found["feature"] ** 2)
    assert np.abs(tape.gradient(size, u)).max() > 0


@pytest.mark.parametrize("make", [p4f.MultiAttention, p4f.MeanPool, p4f.MaxPool, p4f.NetVLAD])
def test_votes_add_up_to_the_logits_in_any_order_of_regions(make):
    rng, layer = RNG(0), make()
    f = rng.normal(size=(2, 9, 6)).astype(np.float32)
    u = rng.normal(size=(3, layer.size(6))).astype(np.float32)
    found = layer(f, u)
    np.testing.assert_allclose(np.sum(found["votes"], 1), found["feature"] @ u.T, atol=1e-4)
    np.testing.assert_allclose(layer(f[:, ::-1], u)["feature"], found["feature"], atol=1e-5)


def test_overlaps_equal_counted_pixels():
    rng = RNG(0)
    first, second = (np.round(random_boxes(rng, n) * 20) for n in (5, 7))

    def mask(box):
        y, x = np.mgrid[:20, :20]
        return (x >= box[0]) & (y >= box[1]) & (x < box[2]) & (y < box[3])

    counted = [
        [(mask(a) & mask(b)).sum() / (mask(a) | mask(b)).sum() for b in second] for a in first
    ]
    np.testing.assert_allclose(boxes.overlaps(first / 20, second / 20), counted, atol=1e-5)


def test_decoding_undoes_encoding():
    wanted, references = random_boxes(RNG(0), 2, 30)
    decoded = boxes.decode(boxes.encode(wanted, references), references)
    np.testing.assert_allclose(decoded, wanted, atol=1e-5)


@pytest.mark.parametrize("limit", [0.05, 0.5])
def test_suppression_equals_tensorflows(limit):
    rng = RNG(1)
    candidates, scores = random_boxes(rng, 3, 25), rng.random((3, 25), np.float32)
    kept, found = (x.numpy() for x in boxes.suppress(candidates, tf.constant(scores), 12, limit))
    for image in range(3):
        chosen = tf.image.non_max_suppression(candidates[image], scores[image], 12, limit).numpy()
        np.testing.assert_array_equal(kept[image, : len(chosen)], candidates[image, chosen])
        np.testing.assert_array_equal(
            found[image], np.pad(scores[image, chosen], (0, 12 - len(chosen)))
        )
        assert len(np.unique(kept[image], axis=0)) == 12


def test_detection_loss_on_a_worked_example():
    references = np.float32([[0, 0, 0.5, 0.5], [0.5, 0.5, 1, 1], [0, 0.5, 0.5, 1]])
    # The first box is its anchor. The second has IoU 0.5, and is positive only as the best match.
    truth = np.float32([[[0, 0, 0.5, 0.5], [0.5, 0.5, 0.75, 1], [0, 0, 0, 0]], np.zeros((3, 4))])
    logits, corrections = np.float32([[2, 1, -1]] * 2), np.zeros((2, 3, 4), np.float32)
    entropy = -np.log(special.expit([2, 1, 1])).sum()
    smooth = (0.25 - 1 / 18) + (np.log(2) - 1 / 18)
    loss = boxes.detection_loss(logits, corrections, references, truth, 0.7, 1, 0.0)
    assert float(loss) == pytest.approx((entropy + smooth) / 2 / 2, rel=1e-5)
    loss = boxes.detection_loss(logits, corrections, references, truth, 0.7, 0, 0.0)
    assert float(loss) == pytest.approx(-np.log(special.expit([2, -1, 1])).sum() / 2, rel=1e-5)


@pytest.mark.parametrize(("cells", "side"), [(12, 7), (5, 2), (3, 7)])
def test_max_pooling_equals_brute_force(cells, side):
    rng = RNG(0)
    maps, cut = rng.normal(size=(2, cells, cells, 3)).astype(np.float32), random_boxes(rng, 2, 8)
    cut[:, 0] = [0, 0, 1, 1]
    pooled = regions.max_pool(tf.constant(maps), cut, side).numpy().reshape(2, 8, side, side, 3)
    for image, region, i, j in np.ndindex(2, 8, side, side):
        box = cut[image, region] * cells
        (x, y), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
        rows = slice(y + i * (bottom - y) // side, y - (-(i + 1) * (bottom - y) // side))
        columns = slice(x + j * (right - x) // side, x - (-(j + 1) * (right - x) // side))
        assert (pooled[image, region, i, j] == maps[image, rows, columns].max((0, 1))).all()


def test_bilinear_pooling_equals_scipy():
    rng = RNG(0)
    maps, cut = rng.normal(size=(2, 6, 6, 1)).astype(np.float32), random_boxes(rng, 2, 5)
    pooled = regions.bilinear_pool(tf.constant(maps), cut, 3).numpy()
    for image, region in np.ndindex(2, 5):
        left, top, right, bottom = cut[image, region] * 6 - 0.5
        steps = (np.arange(6) + 0.5) / 6
        at = np.meshgrid(top + (bottom - top) * steps, left + (right - left) * steps, indexing="ij")
        samples = ndimage.map_coordinates(maps[image, ..., 0], at, order=1, mode="nearest")
        expected = samples.reshape(3, 2, 3, 2).mean((1, 3)).ravel()
        np.testing.assert_allclose(pooled[image, region], expected, atol=1e-5)


def test_a_saved_model_reloads_with_equal_answers_and_batches_do_not_mix(tmp_path):
    model = tiny()
    model.backbone.stem.kernel.assign(model.backbone.stem.kernel.numpy().astype(np.float16))
    views = RNG(0).integers(0, 256, (2, 3, 40, 40, 3), np.uint8)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    for ours, theirs in zip(model.get_weights(), loaded.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    both, alone = model.explain(views), loaded.explain(views[1:])
    for name, value in alone.items():
        np.testing.assert_allclose(value[0], both[name][1], atol=1e-4, err_msg=name)
    assert both["boxes"].shape == (2, 3, 3, 4) and both["detections"].shape == (2, 3, 6, 4)
    # The first two cameras share a code, so they can change places.
    swapped = model(views[:, [1, 0, 2]])
    np.testing.assert_allclose(swapped["embedding"], both["embedding"], atol=1e-4)


def test_the_class_set_leaves_the_proposal_network_and_the_detector_alone():
    model = tiny()
    classes, parts = ({id(v) for v in s} for s in (model.class_variables(), model.part_variables()))
    assert classes & parts == {id(v) for v in model.backbone.trainable_variables}
    assert classes | parts == {id(v) for v in model.trainable_variables}
    assert not classes & {id(v) for v in model.proposals.weights + model.detector.weights}


def test_the_embedding_whitens_and_survives_two_shapes():
    rng = RNG(0)
    data = (rng.normal(size=(400, 6)) * [50, 9, 5, 3, 1, 1] + 7).astype(np.float32)
    layer = Embedding(6, 4, 0.7)
    layer.calibrate(data)
    spread = np.cov(((data - layer.mean.numpy()) @ layer.axes.numpy()).T)
    np.testing.assert_allclose(spread / spread[0, 0], np.eye(4), atol=1e-2)
    layer.calibrate(data[:2])
    embedded = layer(np.float32([[0.9, 0.1]] * 3), data[:3]).numpy()
    np.testing.assert_allclose(embedded[:, :2] @ embedded[0, :2], 0.7 * 0.82, atol=1e-5)
    assert len(np.unique(embedded.round(3), axis=0)) == 3


def test_pretrained_batch_norms_are_folded(tmp_path):
    rng, weights = RNG(0), {}
    layers = [("conv1", "bn1", 3, 7)]
    for block in ("layer2.0", "layer3.0"):
        layers += [(f"{block}.conv{n}", f"{block}.bn{n}", 4, 3) for n in (1, 2)]
        layers.append((f"{block}.downsample.0", f"{block}.downsample.1", 4, 1))
    for name, norm, inputs, size in layers:
        weights[f"{name}.weight"] = rng.normal(size=(4, inputs, size, size))
        for field in ("weight", "bias", "running_mean", "running_var"):
            weights[f"{norm}.{field}"] = rng.uniform(0.5, 2, 4)
    save_file(weights, tmp_path / "model.safetensors")
    backbone = p4f.ResNet((4, 4, 4), (0, 1, 1))
    load_imagenet(backbone, str(tmp_path), pace=0.1)
    image = rng.integers(0, 256, (15, 15, 3))
    standard = (image / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    raw = np.einsum("hwi,oihw->o", standard[3:10, 5:12], weights["conv1.weight"])
    normal = (raw - weights["bn1.running_mean"]) / np.sqrt(weights["bn1.running_var"] + 1e-5)
    found = backbone.stem(np.float32(image[None] * PIXEL_SCALE))[0, 3, 4]
    np.testing.assert_allclose(
        found, normal * weights["bn1.weight"] + weights["bn1.bias"], atol=1e-3
    )
    with pytest.raises(InputError, match="widths"):
        load_imagenet(p4f.ResNet(), str(tmp_path), pace=0.1)


def test_the_papers_network_has_its_published_sizes():
    with configured("paper/classify", ["Detector.widths = (8,)"]) as (settings, _):
        rig = settings.task.rig
        model = settings.task.model(classes=["a", "b"], size=rig.size, codes=rig.codes())
    maps, _ = model.features(np.zeros((1, 1, 224, 224, 3), np.uint8))
    assert (len(rig.cameras), maps.shape[1:]) == (12, (12, 12, 512))
    assert model.proposals.anchors.shape == (2592, 4)
    assert model.aggregator.theta.shape == (256, 25088)


@pytest.mark.parametrize("path", sorted(BUNDLED.glob("paper/classify-*.gin")), ids=lambda p: p.stem)
def test_every_ablation_runs(path):
    narrow = ["VGGM.widths = (4, 4, 4)", "Proposals.width = 4", "Detector.widths = (8,)"]
    narrow += ["Parts4Feature.regions = 2", "Detector.regions = 2"]
    with configured(path, narrow):
        model = gin.get_configurable(p4f.Parts4Feature)(classes=["a", "b"], size=96, codes=[0])
    batch = {
        "views": RNG(0).integers(0, 256, (1, 1, 96, 96, 3)),
        "codes": np.int32([[0]]),
        "label": np.int32([1]),
        "boxes": random_boxes(RNG(0), 1, 1, 2),
    }
    scalars = losses(model, batch, 0.0, 1.0)
    assert 0 < float(scalars["classes"]) < float(scalars["loss"]) < 100
    assert ("detector" in scalars) == ("no-detector" not in path.stem)
