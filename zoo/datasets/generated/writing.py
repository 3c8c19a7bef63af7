"""Generated shapes, written as a user's folder."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from zoo.datasets.generated.kinds import generate
from zoo.geometry.sampling import sample


def write_collection(
    root: Path,
    kinds: str | Sequence[str],
    count: int,
    seed: int = 0,
    *,
    points: tuple[int, int] | None = None,
    shuffle: bool = False,
    withhold: float = 0.0,
    val: float = 0.1,
    test: float = 0.2,
) -> list[Path]:
    """Writes `[kind/]split/kind_0007.off`, each with a `.seg` and a `.keypoints`.

    Shape number n is `generate(kind, seed * 1_000_000 + n)`. In `val` and `test`, ids are the
    kind's own, and keypoints are in their true order, with `nan nan nan` for an absent one.
    Training shapes list only the keypoints that they have.

    Args:
        root: The folder to fill. With several kinds, each gets a sub-folder.
        kinds: One or more of `KINDS`.
        count: Shapes of each kind, over the three splits.
        seed: Collections of different seeds share no shape.
        points: Write `.xyz` clouds, of between these two numbers of points, instead of meshes.
        shuffle: Give each training shape ids of its own, and keypoints in an order of its own.
        withhold: The share of each training shape's segments and keypoints that is left
            unannotated. One of each always stays.
        val: The share of the shapes in `val`.
        test: The share of the shapes in `test`.

    Returns:
        The shape files, kind by kind, in the order train, val, test.
    """
    kinds = [kinds] if isinstance(kinds, str) else kinds
    held = ["val"] * _share(count, val) + ["test"] * _share(count, test)
    splits = ["train"] * (count - len(held)) + held
    rng = np.random.default_rng(seed)
    paths = []
    for kind in kinds:
        for number, split in enumerate(splits):
            made = generate(kind, seed * 1_000_000 + number)
            shape, labels, keypoints = made.shape, np.asarray(made.shape.labels), made.keypoints
            if points is None:
                suffix = ".off"
                text = f"OFF\n{len(shape.points)} {len(shape.triangles)} 0\n"
                text += _rows(shape.points) + _rows(shape.triangles, "3 %d %d %d")
            else:
                cloud = sample(shape, int(rng.integers(*points, endpoint=True)), number)
                suffix, text, labels = ".xyz", _rows(cloud.points), labels[cloud.elements]
            if split == "train":
                labels, keypoints = _as_annotated(labels, keypoints, shuffle, withhold, rng)

            folder = Path(root, kind if len(kinds) > 1 else "", split)
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / f"{kind}_{number:04d}{suffix}"
            path.write_text(text)
            path.with_suffix(".seg").write_text(_rows(labels, "%d"))
            path.with_suffix(".keypoints").write_text(_rows(keypoints))
            paths.append(path)
    return paths


def _share(count: int, share: float) -> int:
    """A split that was asked for gets a shape, once there are three to go round."""
    return max(round(count * share), int(share > 0 and count >= 3))


def _rows(array: np.ndarray, row: str = "%.6f %.6f %.6f") -> str:
    return (row + "\n") * len(array) % tuple(array.ravel().tolist())


def _as_annotated(
    labels: np.ndarray,
    keypoints: np.ndarray,
    shuffle: bool,
    withhold: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Labels [E] and keypoints [k,3] as a person in a hurry leaves them."""

    def kept(count: int) -> np.ndarray:
        # Rounding at random keeps the share right on average, even for three segments.
        dropped = min(int(count * withhold + rng.random()), count - 1)
        return np.sort(rng.permutation(count)[dropped:])

    present = np.unique(labels)
    ids = np.full(present[-1] + 1, -1)
    segments = present[kept(len(present))]
    ids[segments] = rng.permutation(len(segments)) if shuffle else segments
    keypoints = keypoints[np.isfinite(keypoints).all(axis=1)]
    keypoints = keypoints[kept(len(keypoints))]
    return ids[labels], rng.permutation(keypoints) if shuffle else keypoints
