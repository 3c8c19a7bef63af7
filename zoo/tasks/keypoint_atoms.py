"""Reducing an over-complete dictionary to one atom per keypoint, from the marks alone."""

import numpy as np

NEAR = 0.07
"""In bounding-box diagonals: a peak this close to a mark has found it."""
_AGREEMENT = 0.4
_RARE = 0.04


def tally(chosen: np.ndarray, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two tables over K atoms, from n training shapes with M marks each.

    Args:
        chosen: [n,M,K], 1 for the atom that each mark was given.
        distances: [n,M,K], from each mark to each atom's peak.

    Returns:
        [K,K]: on how many shapes both atoms are marked; the diagonal counts each one's marks.
        [K,K]: how many marks of the row's atom the column's atom also finds.
    """
    seen = chosen.sum(axis=1)
    return seen.T @ seen, np.einsum("nmk,nml->kl", chosen, distances < NEAR)


def reduce_atoms(together: np.ndarray, found: np.ndarray, least: int) -> list[list[int]]:
    """Groups the atoms that are one keypoint, and leaves out those that are none.

    Two atoms are one keypoint if they find each other's marks, yet no shape needs both. Two true
    keypoints that lie close together are marked together, and so stay apart.

    Args:
        together: See `tally`.
        found: See `tally`.
        least: Keep at least this many groups.
    """
    groups = [[atom] for atom in range(len(together))]
    together, found = together.copy(), found.copy()
    while len(groups) > least:
        marks = np.diag(together) + 1e-9
        shares = found / (marks[:, None] + 1)
        shares[together > 0.2 * np.minimum.outer(marks, marks)] = 0
        gone, kept = np.unravel_index(shares.argmax(), shares.shape)
        if shares[gone, kept] >= _AGREEMENT:
            groups[kept] += groups[gone]
            together[kept] += together[gone]
            together[:, kept] += together[:, gone]
            found[kept] += found[gone]
            found[:, kept] = np.maximum(found[:, kept], found[:, gone])
        elif marks.min() < _RARE * marks.max():
            gone = marks.argmin()
        else:
            break
        del groups[gone]
        together, found = (np.delete(np.delete(a, gone, 0), gone, 1) for a in (together, found))
    return groups
