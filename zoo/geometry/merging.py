"""Merging what overlapping blocks say into whole-room instances.

Each block votes on pairs of patches: whether they are one object, and with what weight. Groups of
patches are then joined, surest first, while the mean of all the votes between them is high enough.
"""

from collections.abc import Iterable

import numpy as np

from zoo.geometry.patch_rows import CONTACT_LENGTHS, OTHERS
from zoo.geometry.patches import Patches, sum_by

Votes = tuple[np.ndarray, np.ndarray]
"""Pairs of patches, integer [n,2], and for each [n,2] the weight in favour and the whole weight."""
_GAP = 0.5
"""In metres: patches farther apart than this are joined only through others."""
_PENDING = 2**21


def patch_votes(
    patches: Patches, chosen: np.ndarray, rows: np.ndarray, links: np.ndarray, affinity: np.ndarray
) -> Votes:
    """The votes of one of `patch_blocks`, from the model's `links` [n,J] and `affinity` [n,K]."""
    own, slots = np.nonzero(rows[:, OTHERS] >= 0)
    touching = np.stack([own, rows[:, OTHERS][own, slots].astype(np.int64)], axis=1)
    lengths = np.exp(1.5 * rows[:, CONTACT_LENGTHS][own, slots] - 1.5)
    near = _near_pairs(patches, chosen, affinity.shape[1])
    weights = np.concatenate([lengths, np.sqrt(patches.areas[chosen][near]).prod(axis=1)])
    shares = np.concatenate([links[own, slots], affinity[near[:, 0], near[:, 1]]])
    return chosen[np.concatenate([touching, near])], np.stack([shares * weights, weights], axis=1)


def atom_votes(patches: Patches, owners: np.ndarray, dictionary: np.ndarray) -> Votes:
    """The votes of a block of points, from their patches `owners` [n] and `dictionary` [n,K].

    Two patches are one object as far as their points take the same atoms.
    """
    chosen, places, counts = np.unique(owners, return_inverse=True, return_counts=True)
    atoms = sum_by(places, dictionary)
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True) + 1e-12
    near = _near_pairs(patches, chosen, len(chosen))
    weights = np.sqrt(counts[near].prod(axis=1))
    shares = (atoms @ atoms.T)[near[:, 0], near[:, 1]]
    return chosen[near], np.stack([shares * weights, weights], axis=1)


def pooled(votes: Iterable[Votes]) -> Votes:
    """The sum of all the blocks' votes on each pair."""
    done: list[Votes] = [(np.zeros((0, 2), np.int64), np.zeros((0, 2)))]
    pending: list[Votes] = []
    count = 0
    for block in votes:
        pending.append(block)
        count += len(block[0])
        if count > _PENDING:  # Neighbouring blocks repeat pairs, so summing early saves memory.
            done.append(_summed(pending))
            count = 0
    done += pending
    return _summed(done)


def merge(areas: np.ndarray, votes: Votes, threshold: float) -> np.ndarray:
    """The group of each patch, integer [P], numbered from 0, largest first.

    This is average linkage in a fixed number of sweeps, each at a lower level of agreement. In a
    sweep, a group joins the larger neighbour that it agrees with most, unless that one moves too.

    Args:
        areas: [P], of the patches.
        votes: From `pooled`.
        threshold: The least share of the votes that joins two groups.
    """
    pairs, weights = votes
    groups: np.ndarray = np.arange(len(areas))
    for level in np.repeat(np.linspace(0.97, threshold, 10), [2] * 9 + [12]):
        shares = weights[:, 0] / weights[:, 1]
        sure = np.flatnonzero(shares >= max(level, threshold))
        if not len(sure):
            continue
        sizes = np.bincount(groups, areas, len(areas))
        a, b = pairs[sure[np.argsort(-shares[sure], kind="stable")]].T
        small, large = np.where(sizes[a] < sizes[b], [a, b], [b, a])
        small, best = np.unique(small, return_index=True)
        large = large[best]
        settled = ~np.isin(large, small)
        targets = np.arange(len(areas), dtype=np.int32)
        targets[small[settled]] = large[settled]
        groups = targets[groups]
        pairs, weights = _summed([(targets[pairs], weights)])
    order = np.argsort(-np.bincount(groups, areas), kind="stable")
    return np.argsort(order)[groups]


def _summed(votes: list[Votes]) -> Votes:
    """One row for each unordered pair of unequal patches. It empties `votes`, to free them."""
    from scipy.sparse import coo_array

    pairs = np.concatenate([part for part, _ in votes], dtype=np.int32)
    weights = np.concatenate([part for _, part in votes], dtype=np.float32)
    votes.clear()
    apart = pairs[:, 0] != pairs[:, 1]
    ends = np.minimum(*pairs.T)[apart], np.maximum(*pairs.T)[apart]
    size = int(pairs.max(initial=0)) + 1
    # Seen as one complex number, both weights are summed by one counting sort, in little memory.
    weights = weights.view(np.complex64)[apart, 0]
    del pairs
    table = coo_array((weights, ends), (size, size)).tocsr().tocoo(copy=False)
    return np.stack(table.coords, axis=1), table.data.view(np.float32).reshape(-1, 2)


def _near_pairs(patches: Patches, chosen: np.ndarray, anchors: int) -> np.ndarray:
    """[n,2]: places in `chosen`, the second below `anchors`, whose outlines are within `_GAP`."""
    reach = patches.reach[chosen].astype(np.float32)
    near = np.ones((len(chosen), min(anchors, len(chosen))), bool)
    for forward, backward in ((0, 8), (2, 10), (4, 12), (6, 14), (16, 17)):
        near &= reach[:, forward, None] + reach[:anchors, backward] > -_GAP
        near &= reach[:, backward, None] + reach[:anchors, forward] > -_GAP
    np.fill_diagonal(near, False)
    return np.argwhere(near)
