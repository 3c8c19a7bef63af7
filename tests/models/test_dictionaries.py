import gin
import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.optimize import lsq_linear
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation
from scipy.special import softmax

from benchmarks.plain_pointnet import PlainPointNet
from zoo.datasets.generated import generate
from zoo.geometry.sampling import centred, sample
from zoo.models import dictionaries as d
from zoo.models.dictionaries.neighbourhoods import moment_signs, moments, scattered, spread_out


def model_with(backbone, frame=None, **settings):
    solver = d.ProjectedGradient(8)
    return d.DictionaryModel(backbone, d.RowsSumToOne(), solver, 5, frame=frame, **settings)


def shaken(model, seed=0):
    """Leaves no weight at zero or one, and makes some of batch norm's scales negative."""
    rng = np.random.default_rng(seed)
    for weight in model.trainable_weights:
        spread = 1.0 if weight.name == "gamma" else 0.05
        weight.assign(weight + rng.normal(0, spread, weight.shape))
    return model


def small_pointnet(transforms=True):
    return d.PointNet(transforms, (8, 8), (8, 12, 32), (24, 16, 16))


def chair(seed, count):
    return centred(sample(generate("chair", seed).shape, count).points)[0]


@pytest.mark.parametrize("atoms", [10, 150])
@pytest.mark.parametrize("sharpness", [0.3, 3.0, 30.0])
@pytest.mark.parametrize("flaw", ["none", "dead", "duplicate"])
def test_the_solver_is_as_good_as_scipy(atoms, sharpness, flaw):
    rng = np.random.default_rng(atoms)
    points = rng.random((600, 3))
    logits = -sharpness * 10 * ((points[:, None] - rng.random((atoms, 3))) ** 2).sum(axis=-1)
    if flaw == "dead":
        logits[:, :2], logits[:, 2] = -np.inf, logits[:, 2] - 25
    if flaw == "duplicate":
        logits[:, 1:4] = logits[:, :1]
    a = softmax(logits, axis=1).astype(np.float32)
    f = (points @ rng.normal(size=(3, 3)) > 0).astype(np.float32)
    f[:, 0] = points[:, 0] > 0.6

    x = d.ProjectedGradient()(a[None], f[None]).numpy()[0]

    assert x.min() >= 0 and x.max() <= 1
    for ours, function in zip(x.T, f.T, strict=True):
        best = lsq_linear(a.astype(float), function, (0, 1), method="bvls").x
        gap = np.sum((a @ ours - function) ** 2) - np.sum((a @ best - function) ** 2)
        assert gap <= 1e-4 * max(function @ function, 1)


def test_the_solver_without_bounds_is_weighted_least_squares():
    rng = np.random.default_rng(0)
    a, f, w = rng.normal(size=(200, 6)), 5 * rng.normal(size=(200, 2)), rng.random(200)
    x = d.ProjectedGradient(100, None)(a[None], f[None], w[None]).numpy()[0]
    root = np.sqrt(w)[:, None]
    np.testing.assert_allclose(x, np.linalg.lstsq(a * root, f * root)[0], atol=1e-3)


def test_gradients_pass_through_the_solver_only_when_asked():
    rng = np.random.default_rng(0)
    a = tf.constant(rng.random((1, 30, 3)), tf.float32)
    f, direction = a @ tf.fill((1, 3, 1), 0.5), rng.normal(size=a.shape).astype(np.float32)
    through = d.ProjectedGradient(30, differentiable=True)
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(a)
        held, free = tf.reduce_sum(d.ProjectedGradient(30)(a, f)), tf.reduce_sum(through(a, f))
    ahead, behind = (tf.reduce_sum(through(a + h * direction, f)) for h in (3e-3, -3e-3))

    assert tape.gradient(held, a) is None
    slope = np.sum(tape.gradient(free, a) * direction)
    assert slope == pytest.approx(float(ahead - behind) / 6e-3, rel=0.02)


@pytest.mark.parametrize("transforms", [True, False])
def test_the_fast_pointnet_is_the_plain_one(transforms):
    keras.utils.set_random_seed(0)
    fast = shaken(model_with(small_pointnet(transforms), penalty=d.ShapeLengths()))
    plain = model_with(PlainPointNet(fast.backbone), penalty=d.ShapeLengths())
    plain.head.set_weights(fast.head.get_weights())
    pairs = plain.backbone.pairs()
    rng = np.random.default_rng(1)
    points = (rng.normal(size=(6, 50, 3)) + rng.normal(size=(6, 1, 3))).astype(np.float32)
    functions = (points[..., :2] > 0).astype(np.float32)

    def step(model, variables):
        with tf.GradientTape() as tape:
            encoded = model.encode({"points": points}, training=True)
            loss = model.objective(encoded, functions)["loss"]
        return encoded["dictionary"], loss, tape.gradient(loss, variables)

    trained = [pair for pair in pairs if pair[0].trainable]
    expected, found = step(plain, [p for p, _ in trained]), step(fast, [f for _, f in trained])

    np.testing.assert_allclose(found[0], expected[0], atol=2e-4)
    np.testing.assert_allclose(found[1], expected[1], rtol=1e-4)
    for ours, reference in zip(found[2], expected[2], strict=True):
        scale = np.abs(reference).max()
        np.testing.assert_allclose(tf.convert_to_tensor(ours), reference, atol=5e-3 * scale + 1e-6)
    for reference, ours in pairs:
        np.testing.assert_allclose(ours, reference, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(fast({"points": points}), plain({"points": points}), atol=2e-4)


def test_the_papers_loss_on_a_worked_example():
    model = model_with(small_pointnet(), penalty=d.ShapeLengths(0.5))
    dictionary = np.eye(5, dtype=np.float32)[[[0, 0, 0, 0, 1]]]
    function = np.float32([1, 1, 1, 0, 0]).reshape(1, 5, 1)
    # x = (3/4, 0), so the error is 3/16 + 9/16; the atoms' lengths are 2 and 1.
    loss = model.objective({"dictionary": tf.constant(dictionary)}, function)["loss"]
    assert float(loss) == pytest.approx((0.75 + 0.5 * 3) / 5, rel=1e-4)


def test_the_batch_penalty_prefers_shared_atoms_and_the_papers_does_not():
    shared, apart = np.eye(2)[[[0, 0], [0, 0]]], np.eye(2)[[[0, 0], [1, 1]]]
    assert float(d.BatchLengths()(shared)) == pytest.approx(1, abs=1e-4)
    assert float(d.BatchLengths()(apart)) == pytest.approx(2**0.5)
    assert float(d.ShapeLengths()(shared)) == pytest.approx(float(d.ShapeLengths()(apart)))


def test_each_constraint_holds_and_ignores_padding():
    logits = np.random.default_rng(0).normal(size=(1, 6, 3)).astype(np.float32)
    weights = np.float32([0.5, 2, 1, 1, 0, 0]).reshape(1, 6, 1)
    layers = d.RowsSumToOne(), d.ColumnsSumToOne(), d.UnitColumns()
    rows, columns, unit = (layer(logits, weights).numpy()[0] for layer in layers)
    np.testing.assert_allclose(rows[:4], softmax(logits[0, :4], axis=1), atol=1e-6)
    np.testing.assert_allclose(columns[:4], softmax(logits[0, :4], axis=0), atol=1e-6)
    np.testing.assert_allclose((weights[0] * unit**2).sum(axis=0), 1, atol=1e-5)
    assert not np.any([rows[4:], columns[4:], unit[4:]])


def test_moments_match_brute_force():
    cloud, radius = chair(0, 400), 0.1
    found = moments(tf.constant(cloud[None, :20]), tf.constant(cloud[None]), radius).numpy()[0]
    for point, row in zip(cloud, found, strict=False):
        weights = np.maximum(1 - ((cloud - point) ** 2).sum(axis=1) / radius**2, 0) ** 2
        near, weights = np.vstack([cloud, point]), np.append(weights, 0.05)
        covariance = np.cov(near.T, aweights=weights, bias=True) / radius**2
        offset = np.average(near, axis=0, weights=weights) - point
        np.testing.assert_allclose(row[:3], 5 * offset / radius, atol=2e-3)
        across = covariance[[0, 1, 2], [1, 2, 0]]
        np.testing.assert_allclose(row[6:9], 4 * across / (covariance.trace() + 0.02), atol=5e-3)


@pytest.mark.parametrize("axis", range(3))
def test_moments_are_the_same_shape_by_shape_and_follow_a_mirror(axis):
    clouds, signs = np.stack([chair(0, 200), chair(1, 200)]), np.float32([1, 1, 1])
    signs[axis] = -1
    found = moments(clouds, clouds, 0.1)
    np.testing.assert_allclose(moments(clouds, clouds, 0.1, singly=True), found, atol=1e-3)
    mirrored = moments(clouds * signs, clouds * signs, 0.1)
    np.testing.assert_allclose(found * moment_signs(signs), mirrored, atol=1e-3)


def test_the_shared_mirror_pass_equals_a_pass_over_the_mirror_image():
    # With every point a centre, the choice of centres cannot differ.
    backbone = shaken(model_with(d.LocalBackbone(centres=64, support=64))).backbone
    cloud, signs, counts = chair(0, 64)[None], np.float32([-1, 1, 1]), np.int32([64])
    both = backbone.with_mirror_image(tf.constant(cloud), counts, signs)["features"]
    expected = backbone(np.concatenate([cloud, cloud * signs]), np.tile(counts, 2))["features"]
    np.testing.assert_allclose(both, expected, atol=1e-3 * np.abs(expected).max())


def test_centres_are_better_spread_than_a_random_choice():
    cloud = chair(1, 384)
    chosen = spread_out(tf.constant(cloud[None]), 64).numpy()[0]
    gaps = [KDTree(centres).query(cloud)[0].max() for centres in (cloud[chosen], cloud[:64])]
    assert len(set(chosen)) == 64
    assert gaps[0] < 0.85 * gaps[1]


def test_a_small_shape_repeats_its_own_rows_only():
    chosen = scattered(tf.constant(chair(0, 40)[None]), tf.constant([7]), 21).numpy()[0]
    assert np.bincount(chosen).tolist() == [3] * 7


@pytest.mark.parametrize("backbone", [d.LocalBackbone, small_pointnet])
@pytest.mark.parametrize("count", [50, 1500])
def test_a_result_ignores_batch_padding_unit_origin_and_order(backbone, count):
    keras.utils.set_random_seed(0)
    model, cloud = shaken(model_with(backbone(), d.BoxFrame())), chair(2, count)
    order = np.random.default_rng(0).permutation(count)
    batch = np.full((2, count + 100, 3), np.nan, np.float32)
    batch[0], batch[1, :count] = chair(3, count + 100), cloud[order] * 254 + [100, -30, 7]

    alone = model({"points": cloud[None]}).numpy()[0]
    among = model({"points": batch, "counts": np.int32([count + 100, count])}).numpy()[1]

    assert np.mean(np.abs(among[:count] - alone[order]).max(axis=1) < 0.01) > 0.99
    assert not among[count:].any()


def test_the_principal_frame_ignores_any_rotation():
    keras.utils.set_random_seed(0)
    model, cloud = shaken(model_with(small_pointnet(), d.PrincipalFrame())), chair(4, 500)
    turned = np.float32(cloud @ Rotation.random(4, rng=0).as_matrix())
    found = model({"points": turned}).numpy()
    np.testing.assert_allclose(found, np.broadcast_to(found[0], found.shape), atol=2e-3)


def test_a_model_made_by_gin_reloads_without_it(tmp_path):
    gin.parse_config("""
        DictionaryModel.backbone = @LocalBackbone()
        DictionaryModel.constraint = @ColumnsSumToOne()
        DictionaryModel.solver = @ProjectedGradient()
        ProjectedGradient.bounds = None
        LocalBackbone.radii = (0.05, 0.2)
        LocalBackbone.rounds = 1
    """)
    try:
        model = shaken(gin.get_configurable(d.DictionaryModel)(atoms=3))
    finally:
        gin.clear_config()
    model.save(tmp_path / "model.keras")
    again, inputs = (
        keras.saving.load_model(tmp_path / "model.keras"),
        {"points": chair(0, 99)[None]},
    )

    assert (again.solver.bounds, again.backbone.radii) == (None, (0.05, 0.2))
    np.testing.assert_array_equal(again(inputs), model(inputs))
