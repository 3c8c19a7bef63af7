import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import zoo
from zoo.datasets.collection import Entry
from zoo.datasets.generated import generate, write_collection
from zoo.deploy.server import Server
from zoo.geometry.formats import read_labelled, read_shape
from zoo.geometry.poses import turn, upright
from zoo.geometry.sampling import sample
from zoo.geometry.shape import Shape
from zoo.tasks import part_metrics as metrics
from zoo.tasks.cloud_familiarity import CloudFamiliarity
from zoo.tasks.dictionary import restarted
from zoo.tasks.familiarity import Familiarity
from zoo.tasks.part_data import PartCollection
from zoo.tasks.predictor import Options
from zoo.training.settings import configured

SMALL = ["Parts.batch_size = 8", "Parts.rows = 256", "ProjectedGradient.iterations = 8"]


def brute_force_miou(truths, predictions, parts, atoms):
    """The best mean over shapes, of every way to give each part its own atom."""

    def score(truth, labels, matching):
        pairs = [(truth == p, labels == matching[p]) for p in range(parts) if (truth == p).any()]
        return np.mean([(a & b).sum() / (a | b).sum() for a, b in pairs])

    return max(
        np.mean([score(*shape, matching) for shape in zip(truths, predictions, strict=True)])
        for matching in itertools.permutations(range(atoms), parts)
    )


@pytest.mark.parametrize("seed", range(5))
def test_both_mious_match_brute_force(seed):
    rng = np.random.default_rng(seed)
    truths = [rng.integers(rng.integers(1, 4), size=40) for _ in range(4)]
    predictions = [(t + rng.integers(4) + (rng.random(40) < 0.3)) % 4 for t in truths]
    shapes = list(zip(truths, predictions, strict=True))
    tables = np.stack([metrics.overlap(truth, labels, (3, 4)) for truth, labels in shapes])

    each = [brute_force_miou([truth], [labels], 3, 4) for truth, labels in shapes]
    assert metrics.per_shape_miou(tables) == pytest.approx(each)
    together = brute_force_miou(truths, predictions, 3, 4)
    assert metrics.per_category_miou(tables).mean() == pytest.approx(together)


def test_miou_weighs_by_area_and_skips_what_is_not_annotated():
    areas = np.array([3.0, 1.0, 4.0, 100.0])
    table = metrics.overlap(np.array([0, 0, 1, -1]), np.array([0, 1, 1, 0]), (2, 2), areas)
    found = metrics.per_shape_miou(metrics.annotated_only(table[None]))
    assert found == pytest.approx([(3 / 4 + 4 / 5) / 2])


def test_only_atoms_that_split_a_part_are_merged():
    table = np.array([[30, 0, 25, 0], [1, 20, 0, 0], [0, 0, 0, 0]], float)
    merge = metrics.merge_atoms(np.stack([table, table[[1, 0, 2]]]))
    assert merge.argmax(axis=1).tolist() == [0, 1, 0, 0]
    assert merge.sum(axis=1).tolist() == [1] * 4


def test_familiarity_flags_an_outlier_and_few_of_its_own():
    rng = np.random.default_rng(0)
    own = rng.normal(size=(400, 5)) @ rng.normal(size=(5, 30)) + 0.1 * rng.normal(size=(400, 30))
    stored = json.dumps(Familiarity.fit(own[:200]).to_details())
    familiarity = Familiarity.from_details(json.loads(stored))
    assert np.mean([familiarity.is_unfamiliar(row) for row in own[200:]]) < 0.02
    assert familiarity.is_unfamiliar(own[0] + 0.5 * rng.normal(size=30))


def collection_of(shapes, folder, removed=0.0, categories=("",)):
    entries = []
    for number, shape in enumerate(shapes):
        file = folder / str(number)
        file.write_bytes(shape.points.tobytes() + shape.labels.tobytes())
        category = categories[number % len(categories)]
        entries.append(Entry(file.name, category, "train", (file,), lambda shape=shape: shape))
    return PartCollection(entries, None, removed, None)


def purity(collection):
    """The share of segments whose atom is the one that most segments of their name have."""
    names = np.concatenate([shape["names"] for shape in collection.some()])
    atoms = np.concatenate(collection.atoms)
    return sum(np.bincount(atoms[names == n] + 1).max() for n in set(names)) / len(names)


@pytest.mark.parametrize("categories", [("",), ("batch one", "batch two")])
def test_like_segments_are_grouped_without_their_ids(tmp_path, categories):
    shapes = [generate("airplane", seed).shape for seed in range(30)]
    collection = collection_of(shapes, tmp_path, categories=categories)
    assert collection.group_by_geometry() == len(shapes[0].label_names)
    assert purity(collection) > 0.95


def test_shapes_that_face_any_way_are_found_so_and_still_grouped(tmp_path):
    shapes = [generate("chair", seed).shape for seed in range(24)]
    turns = Rotation.random(len(shapes), rng=0).as_matrix()
    shapes = [replace(s, points=s.points @ r) for s, r in zip(shapes, turns, strict=True)]
    collection = collection_of(shapes, tmp_path)
    collection.group_by_geometry()
    assert not collection.aligned
    assert purity(collection) > 0.75


def test_left_and_right_parts_are_not_mirrored_into_each_other(tmp_path):
    def sided(shape):
        wing = next(label for label, name in shape.label_names.items() if "wing" in name)
        left = (shape.points[shape.triangles].mean(axis=1)[:, 0] < 0) & (shape.labels == wing)
        return replace(shape, labels=np.where(left, 9, shape.labels))

    collection = collection_of([sided(generate("airplane", s).shape) for s in range(16)], tmp_path)
    assert collection.stances[""].mirrors == (0,)
    collection.group_by_geometry()
    assert collection.stances[""].mirrors == ()
    assert purity(collection) > 0.95


def test_removed_segments_stay_removed_and_still_count_as_parts(tmp_path):
    shapes = [generate("airplane", seed).shape for seed in range(40)]
    whole, half = collection_of(shapes, tmp_path), collection_of(shapes, tmp_path, removed=0.5)
    assert half.segment_counts.sum() / whole.segment_counts.sum() == pytest.approx(0.5, abs=0.08)
    assert half.group_by_geometry() == whole.group_by_geometry()
    assert purity(half) > 0.95
    np.testing.assert_array_equal(half[3]["segments"], half[3]["segments"])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("chairs")
    write_collection(root, "chair", 60, shuffle=True, withhold=0.25)
    return root


def test_the_papers_functions_are_proper_subsets_and_can_be_flipped(data):
    def examples(*bindings):
        with configured("paper/parts", bindings) as (settings, _):
            phase = settings.task.prepare(data, None, Options()).phases[0]
            return [phase.example(at, np.random.default_rng(at)) for at in range(20)]

    clean, noisy = examples(), examples("Parts.flipped = 0.2")
    assert all(0 < example["functions"].mean() < 1 for example in clean)
    changed = [a["functions"] != b["functions"] for a, b in zip(clean, noisy, strict=True)]
    assert np.mean(changed) == pytest.approx(0.2, abs=0.02)


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("runs") / "chairs"
    return zoo.train("parts", data, out, gin=[*SMALL, "train.steps = 300"])


@pytest.fixture(scope="module")
def model(run):
    return zoo.load(run)


@pytest.fixture(scope="module")
def cloud():
    return sample(generate("chair", 999).shape, 3000).points


def test_shuffled_partial_annotations_give_consistent_parts(model, data):
    found = model.evaluate(data).metrics
    assert found["shapes"] == 12
    assert found["per_shape_miou"] >= found["per_category_miou"] > 80


def test_labels_ignore_order_unit_and_origin(model, cloud):
    order = np.random.default_rng(0).permutation(len(cloud))
    labels = model.predict(cloud).labels
    moved = model.predict(cloud[order] * 25.4 + [512345.0, 5412345.0, 310.0]).labels
    np.testing.assert_array_equal(model.predict(cloud).labels, labels)
    assert np.mean(moved == labels[order]) >= 0.99


def test_a_mesh_ignores_the_order_and_winding_of_its_faces(model):
    shape = generate("chair", 998).shape
    order = np.random.default_rng(0).permutation(len(shape.triangles))
    soup = shape.points[shape.triangles[order, ::-1]].reshape(-1, 3) * 1000
    found = model.predict(Shape(soup, np.arange(len(soup)).reshape(-1, 3))).labels
    assert np.mean(found == model.predict(shape).labels[order]) >= 0.99


def test_every_point_of_a_large_cloud_gets_a_label_but_missing_returns(model):
    shape = generate("chair", 997).shape
    samples = sample(shape, 150_000)
    samples.points[[5, 77]] = np.nan
    labels = model.predict(samples.points).labels
    assert np.flatnonzero(labels < 0).tolist() == [5, 77]
    assert np.mean(labels == model.predict(shape).labels[samples.elements]) > 0.93


@pytest.mark.parametrize(
    "points", [np.ones((60, 3)), np.eye(3), np.mgrid[:9, :9, :1].T.reshape(-1, 3)]
)
def test_a_degenerate_cloud_is_answered_and_unfamiliar(model, points):
    result = model.predict(points.astype(float))
    assert result.unfamiliar
    np.testing.assert_allclose(result.atoms.sum(axis=1), 1, atol=1e-4)


def test_a_turned_z_up_chair_is_stood_up_and_an_airplane_is_unfamiliar(model, cloud):
    turned = model.predict(cloud @ turn("y", np.array([2.0]))[0] @ upright("y", "z"))
    assert (turned.up, turned.unfamiliar) == ("z", False)
    assert np.mean(turned.labels == model.predict(cloud).labels) > 0.93
    assert model.predict(generate("airplane", 0).shape).unfamiliar


def test_atoms_named_from_one_shape_keep_their_names_when_served(run, tmp_path, cloud):
    shapes = (generate("chair", seed).shape for seed in range(900, 999))
    example, other = itertools.islice((s for s in shapes if len(set(s.labels)) == 4), 2)
    named = zoo.name(run, example=example, out=tmp_path / "named")
    zoo.export(tmp_path / "named", tmp_path / "repo")
    with (
        Server(tmp_path / "repo", port=0, rest_port=None) as server,
        zoo.Client(server.address, "named") as client,
    ):
        served = client.predict(other)

    assert served.json() == named.predict(other).json()
    truth = [other.label_names[label] for label in other.labels]
    assert np.mean(np.array(served.names)[served.labels] == truth) > 0.8
    with pytest.raises(zoo.ZooError, match="parts, not 1"):
        zoo.name(run, ["seat"], out=tmp_path / "wrong")


def test_result_files_hold_the_labels_in_the_files_order(model, data, tmp_path):
    source = next((data / "test").glob("*.off"))
    result = model.predict(source)
    for suffix, write in result.writers().items():
        write(tmp_path / f"result{suffix}")
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "result.seg"), result.labels)
    np.testing.assert_array_equal(read_shape(tmp_path / "result.ply").labels, result.labels)
    np.testing.assert_allclose(read_labelled(tmp_path / "result.ply").points, result.shape.points)


def test_an_ordinary_summary_is_not_enough_to_be_familiar():
    rng = np.random.default_rng(0)
    summaries, clouds = rng.normal(size=(61, 8)), rng.random((61, 1024, 3))
    fitted = CloudFamiliarity.fit(summaries[:60], clouds[:60], [0.05] * 60)
    stored = CloudFamiliarity.from_details(json.loads(json.dumps(fitted.to_details())))
    assert stored.distance(summaries[60], clouds[60], 0.05) < stored.limit
    assert stored.distance(summaries[60], clouds[60] ** 9, 0.05) > stored.limit
    assert stored.distance(summaries[60], clouds[60], 0.9) > stored.limit
    # A description that holds only the summaries' Gaussian is judged by that alone.
    plain = Familiarity.fit(summaries[:60])
    alone = CloudFamiliarity.from_details(plain.to_details())
    assert alone.distance(summaries[60], clouds[60] ** 3, 0.9) == pytest.approx(
        plain.distance(summaries[60]), rel=1e-4
    )


def test_fine_tuning_keeps_the_backbone_and_forgets_what_the_atoms_meant(model):
    start = model.keras_model()
    tuned = restarted(start, renumbered=True)
    np.testing.assert_array_equal(tuned.backbone.lift.kernel, start.backbone.lift.kernel)
    assert not tuned.head.kernel.numpy().any() and start.head.kernel.numpy().any()
