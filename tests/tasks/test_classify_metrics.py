import numpy as np
import pytest

from zoo.tasks.classify_metrics import detection, retrieval, shrec_scores


def on_circle(*degrees):
    return np.stack([np.cos(np.radians(degrees)), np.sin(np.radians(degrees))], axis=1)


@pytest.mark.parametrize("seed", range(3))
def test_retrieval_equals_the_definition(seed):
    rng = np.random.default_rng(seed)
    vectors, labels = rng.normal(size=(30, 4)), np.append(rng.integers(3, size=29), 9)
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    averages = []
    for query in range(29):  # The last shape is alone in its class.
        others = np.arange(30) != query
        scores, same = (units @ units[query])[others], (labels == labels[query])[others]
        averages.append(np.mean([same[scores >= score].mean() for score in scores[same]]))
    ranking = retrieval(vectors, labels)
    assert ranking.average_precision == pytest.approx(100 * np.mean(averages))
    assert (np.diff(ranking.precisions) <= 0).all() and ranking.precisions[-1] > 0
    assert retrieval(vectors[:2], np.array([0, 1])) is None


def test_shrec_scores_on_a_worked_example():
    labels, subclasses = np.array(list("aaabb")), np.array(list("xxabb"))
    # The third shape is taken for a "b". The lists are: [1], [0], [3, 4], [2, 4] and [3, 2].
    scores = shrec_scores(
        on_circle(0, 10, 60, 70, 90), labels, subclasses, np.array([0, 0, 1, 1, 1])
    )
    assert scores["micro"]["precision"] == 100 * (1 + 1 + 0 + 0.5 + 0.5) / 5
    assert scores["micro"]["recall"] == 100 * (0.5 + 0.5 + 0 + 1 + 1) / 5
    assert scores["micro"]["map"] == 100 * (0.5 + 0.5 + 0 + 0.5 + 1) / 5
    assert scores["micro"]["ndcg"] == pytest.approx(100 * (3 + 1 / np.log2(3)) / 5, abs=0.01)
    assert scores["macro"]["f1"] == pytest.approx(100 * (4 / 9 + 2 / 3) / 2, abs=0.01)


def test_ndcg_grades_by_subclass():
    labels, subclasses = np.array(list("aaa")), np.array(list("xyx"))
    scores = shrec_scores(on_circle(0, 10, 30), labels, subclasses, np.zeros(3))
    misordered = (1 + 3 / np.log2(3)) / (3 + 1 / np.log2(3))
    assert scores["micro"]["ndcg"] == pytest.approx(100 * (2 * misordered + 1) / 3, abs=0.01)


def test_detection_counts_a_box_once_and_ignores_padding():
    a, b, c = [0, 0, 0.4, 0.4], [0.5, 0.5, 1, 1], [0, 0.6, 0.2, 1]
    first = np.float32([a, a, b, c]), np.float32([0.9, 0.8, 0.6, 0]), np.float32([a, b, c, [0] * 4])
    second = np.float32([a]), np.float32([0.7]), np.zeros((1, 4), np.float32)
    # Ranked: hit, repeat, miss, hit; and one of three true boxes is never found.
    assert detection([first, second]).average_precision == pytest.approx(100 * (1 + 0.5) / 3)
    assert detection([second]) is None
