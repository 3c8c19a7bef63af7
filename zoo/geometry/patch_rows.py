"""Describing each patch of a scan as one row of numbers: the input of the default instance model.

A row has `PLACE` channels that say where the patch is, `TRAITS` channels that no turn about the
up axis changes, and `CONTACTS` slots of `SLOT` channels for its longest contacts. A slot starts
with the other patch's row, or -1 if it is empty.

The place is the centre (3), the normal (3), the mean colour (3), the lowest and highest z, and
the longest horizontal radius.
"""

import numpy as np

from zoo.geometry.patches import Patches

PLACE, TRAITS, CONTACTS, SLOT = 12, 20, 8, 16
CHANNELS = PLACE + TRAITS + CONTACTS * SLOT
OTHERS = slice(PLACE + TRAITS, None, SLOT)
CONTACT_LENGTHS = slice(PLACE + TRAITS + 1, None, SLOT)


def patch_rows(patches: Patches) -> np.ndarray:
    """float32 [P,CHANNELS]. Slots point at rows of this same table."""
    count, areas, centres = len(patches), patches.areas, patches.centres
    means = patches.sums / areas[:, None]
    colours = means[:, 4:7]
    spread = means[:, 10:19].reshape(-1, 3, 3) - centres[:, :, None] * centres[:, None]
    facing = means[:, 19:].reshape(-1, 3, 3)
    variances, axes = np.linalg.eigh(spread)
    agreement, normals = np.linalg.eigh(facing)
    normals = _towards_the_scanner(normals[..., 2], centres, areas)
    widths = _widths(patches.reach)
    top, bottom = patches.reach[:, 16], -patches.reach[:, 17]

    own, other = np.concatenate([patches.pairs, patches.pairs[:, ::-1]]).T
    lengths = np.tile(patches.borders[:, 0], 2)
    borders = np.tile(patches.borders[:, 1:], (2, 1)) / lengths[:, None]
    borders[len(own) // 2 :, -1] *= -1
    perimeters = np.bincount(own, lengths, count)
    rows = np.zeros((count, CHANNELS), np.float32)
    rows[:, :PLACE] = np.column_stack([centres, normals, colours, bottom, top, widths.max(1) / 2])
    rows[:, PLACE : PLACE + TRAITS] = np.column_stack(
        [
            np.log(np.minimum(areas, 30)) / 2 + 1.5,
            np.minimum(np.column_stack([centres[:, 2], bottom, top]), 3.5) - 1,
            _log(np.maximum(bottom, 0), 0.05),
            _log(np.sqrt(np.maximum(variances, 0)), 0.005) + 0.5,
            _log(np.column_stack([top - bottom, widths.min(1), widths.max(1)])),
            2 * normals[:, 2],
            2 * facing[:, 2, 2],
            np.abs(axes[:, 2, 2]),
            4 * np.sqrt(np.maximum(agreement[:, :2], 0)),
            8 * np.sqrt(np.maximum(means[:, 7:10] - colours**2, 0).sum(1)),
            _log(perimeters / np.sqrt(areas), 0.3) - 1.5,
            np.log1p(np.bincount(own, minlength=count).clip(max=100)) - 2,
            np.full(count, patches.coloured),
        ]
    )

    order = np.lexsort((-lengths, own))
    ranks = np.arange(len(order)) - np.searchsorted(own[order], own[order])
    order, ranks = order[ranks < CONTACTS], ranks[ranks < CONTACTS]
    own, other, lengths, borders = own[order], other[order], lengths[order], borders[order]
    inward, outward = centres[own] - borders[:, :3], centres[other] - borders[:, :3]
    near, far = np.linalg.norm(inward, axis=1) + 0.01, np.linalg.norm(outward, axis=1) + 0.01
    together = _widths(np.maximum(patches.reach[own], patches.reach[other]))
    slots = np.zeros((count, CONTACTS, SLOT), np.float32)
    slots[..., 0] = -1
    slots[own, ranks] = np.column_stack(
        [
            other,
            _log(lengths),
            3 * lengths / perimeters[own],
            3 * lengths / perimeters[other],
            borders[:, 3:] * [4, 8, 40, 1, 12] - [1, 0.5, 1, 2, 0],
            (inward * outward).sum(1) / near / far,
            2 * (normals[own] * outward).sum(1) / far,
            2 * (normals[other] * inward).sum(1) / near,
            inward[:, 2] / near,
            outward[:, 2] / far,
            _log((together - widths[own]).mean(1)),
            _log((together - widths[other]).mean(1)),
        ]
    )
    rows[:, PLACE + TRAITS :] = slots.reshape(count, -1)
    return rows


def take_rows(rows: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The chosen [n] rows, with slots that point among them, and emptied if they led elsewhere."""
    block = rows[chosen]
    order = np.argsort(chosen)
    others = block[:, OTHERS].astype(np.int64)
    found = order[np.searchsorted(chosen, others, sorter=order).clip(max=len(chosen) - 1)]
    block[:, OTHERS] = np.where(chosen[found] == others, found, -1)
    return block


def _log(lengths: np.ndarray, least: float = 0.03) -> np.ndarray:
    """The cap lets a hall's floor look like a large room's."""
    return (np.log(np.minimum(lengths, 10) + least) + 1.5) / 1.5


def _widths(reach: np.ndarray) -> np.ndarray:
    """[P,8]: the horizontal extent in each of eight directions."""
    return np.maximum(reach[:, :8] + reach[:, 8:16], 0)


def _towards_the_scanner(normals: np.ndarray, centres: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """Flips normals [P,3] to face where a scanner would stand: amid what is near, at eye height.

    Without a side, a convex edge, which seldom parts two objects, looks like a concave one.
    """
    from scipy.spatial import KDTree

    landmarks = np.argsort(-areas, kind="stable")[: len(areas) // 8 + 8]
    tree = KDTree(centres[landmarks, :2])
    distances, near = tree.query(centres[:, :2], range(1, min(48, len(landmarks)) + 1))
    near = landmarks[near]
    weights = np.sqrt(areas[near]) / (1 + (distances / 3) ** 4)
    eyes = np.einsum("pj,pjd->pd", weights / weights.sum(1, keepdims=True), centres[near])
    eyes[:, 2] = 1.6
    return normals * np.where(((eyes - centres) * normals).sum(1, keepdims=True) < 0, -1, 1)
