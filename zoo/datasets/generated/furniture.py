"""Chairs and tables, in metres."""

import numpy as np

from zoo.datasets.generated.solids import (
    ALONG_X,
    ALONG_Y,
    ALONG_Z,
    ROUND,
    SIDES,
    SOFT,
    SQUARE,
    Generated,
    Loft,
    assemble,
    bar,
    rod,
    slab,
)

CORNERS = {
    f"{end}_{side}": (x, z) for end, z in (("front", 1), ("rear", -1)) for side, x in SIDES.items()
}
FEET = tuple(f"foot_{corner}" for corner in CORNERS)
CHAIR_PARTS = ("seat", "back", "leg", "arm")
CHAIR_KEYPOINTS = (
    *(f"back_{side}" for side in SIDES),
    *(f"seat_{corner}" for corner in CORNERS),
    *FEET,
    *(f"arm_{side}" for side in SIDES),
)
TABLE_PARTS = ("top", "leg", "shelf", "drawer")
TABLE_KEYPOINTS = (*(f"top_{corner}" for corner in CORNERS), *FEET, "top_centre", "knob")

Built = tuple[list[Loft], dict[str, np.ndarray]]


def chair(rng: np.random.Generator) -> Generated:
    """A dining, lounge, office or bar chair. About half have arms."""
    height = rng.uniform(0.22, 0.8)
    radii = np.array([rng.uniform(0.19, 0.36), rng.uniform(0.19, 0.3)])
    thickness = rng.uniform(0.025, 0.11)
    seat = slab("seat", [0, height, 0], radii, thickness, rng.choice([SQUARE, SQUARE, SOFT]))
    style = rng.choice(["posts", "braced", "star", "sled"], p=[0.35, 0.25, 0.2, 0.2])
    lofts, marks = _legs(rng, seat, style, rng.uniform(0.012, 0.03))
    marks |= {f"seat_{name}": seat.rim(0, x, z) for name, (x, z) in CORNERS.items()}

    corner = seat.rim(0, 1, 1)
    rise, depth = rng.uniform(0.25, 0.8), rng.uniform(0.012, 0.035)
    foot = np.array([0, height, depth - corner[2]])
    head = foot + rise * np.array([0, 1, -rng.uniform(0, 0.45)])
    lofts += _back(rng, foot, head, corner[0], depth)
    marks |= {f"back_{name}": head + np.array([x * corner[0], 0, 0]) for name, x in SIDES.items()}

    if rng.random() < 0.5:
        joint = foot + (head - foot) * min(rng.uniform(0.14, 0.28) / rise, 0.75)
        size = np.array([rng.uniform(0.014, 0.035), rng.uniform(0.01, 0.02)])
        reach, closed = corner[2] * rng.uniform(0.5, 1), rng.random() < 0.25
        power, lean = rng.choice([SQUARE, ROUND]), rng.uniform(0, 0.1)
        for name, x in SIDES.items():
            rear = joint + np.array([x * (corner[0] - size[0]), 0, depth * 0.5])
            tip = np.array([rear[0], rear[1], reach])
            lofts.append(bar("arm", ALONG_Z, rear, tip, size, power, sections=5))
            if closed:
                half = (reach - foot[2] - depth) / 2 - 0.01
                above = tip - [0, 0, half + 0.01]
                support, slant = np.array([size[0] * 0.6, half]), 0.0
            else:
                above, support, slant = tip - [0, 0, 0.04], np.full(2, size.min() * 0.9), lean
            below = [above[0], height, above[2] - slant]
            lofts.append(bar("arm", ALONG_Y, below, above, support, SQUARE if closed else power))
            marks[f"arm_{name}"] = tip
    return assemble([seat, *lofts], CHAIR_PARTS, marks, CHAIR_KEYPOINTS)


def _back(
    rng: np.random.Generator, foot: np.ndarray, head: np.ndarray, half: float, depth: float
) -> list[Loft]:
    """A chair's back, between the middles [3] of its lower and upper edges."""
    style = rng.choice(["solid", "panel", "ladder", "spindles"])
    if style == "solid":
        return [bar("back", ALONG_Y, foot, head, [half, depth], sections=6, sides=8)]
    post = rng.uniform(0.012, 0.025)
    out, inner = np.array([half - post, 0, 0]), half - 2 * post
    lofts = [bar("back", ALONG_Y, foot + x * out, head + x * out, [post, depth]) for x in (1, -1)]

    def at(share: float) -> np.ndarray:
        return foot + share * (head - foot)

    if style == "panel":
        spans = [(rng.uniform(0.25, 0.6), 1.0)]
    elif style == "ladder":
        count = rng.integers(2, 5)
        spans = [((n - rng.uniform(0.35, 0.5)) / count, n / count) for n in range(1, count + 1)]
    else:
        spans = [(rng.uniform(0.75, 0.9), 1.0)]
        for x in np.linspace(-1, 1, rng.integers(4, 8))[1:-1]:
            ends = foot + x * out, at(spans[0][0]) + x * out
            lofts.append(bar("back", ALONG_Y, *ends, 0.008, ROUND))
    size = [inner, depth * 0.8]
    return lofts + [bar("back", ALONG_Y, at(a), at(b), size, sides=8, sections=3) for a, b in spans]


def _legs(rng: np.random.Generator, top: Loft, style: str, radius: float) -> Built:
    """What carries a plate, and the feet's keypoints."""
    under, corner = top.centres[-1], top.rim(-1, 1, 1)
    signs = np.array([[x, 1, z] for x, z in CORNERS.values()])
    power = rng.choice([SQUARE, ROUND])
    if style in ("star", "pedestal"):
        spread = min(corner[0], corner[2]) * rng.uniform(0.8, 1.15)
        hub = np.array([0, under[1] * rng.uniform(0.15, 0.4), 0])
        if style == "pedestal":
            hub[1] = 0.03
        lofts = [bar("leg", ALONG_Y, hub - [0, radius, 0], under, 1.6 * radius, ROUND)]
        if style == "pedestal":
            return [*lofts, slab("leg", hub, spread, hub[1], power)], {}
        feet = signs * [spread, radius, spread]
        lofts += [rod("leg", hub, foot, 0.8 * radius, power) for foot in feet]
        return lofts, dict(zip(FEET, feet, strict=True))

    hip = corner - np.array([1, 0, 1]) * (1.2 * radius + rng.uniform(0, 0.15) * corner[2])
    splay = under[1] * rng.uniform(0, 0.22) * (rng.random() < 0.6)
    hips, feet = signs * hip, signs * [hip[0] + splay, 0, hip[2] + splay]
    marks = dict(zip(FEET, feet, strict=True))
    if style == "panels":
        ends = [(hips[n] * [1, 1, 0], feet[n] * [1, 1, 0]) for n in (0, 1)]
        size, flare = [0.6 * radius, hip[2]], [1, feet[0, 2] / hip[2]]
        return [bar("leg", ALONG_Y, *end, size, taper=flare, sides=8) for end in ends], marks
    taper = 1.0 if style == "sled" else rng.uniform(0.55, 1)
    lofts = [
        bar("leg", ALONG_Y, start, end, radius, power, taper=taper, sections=6)
        for start, end in zip(hips, feet, strict=True)
    ]
    if style in ("braced", "sled"):
        share = radius / under[1] if style == "sled" else rng.uniform(0.2, 0.6)
        joints = feet + share * (hips - feet)
        pairs = [(0, 2), (1, 3)] + [(0, 1), (2, 3)] * (style == "braced" and rng.random() < 0.5)
        for a, b in pairs:
            frame = ALONG_Z if b - a == 2 else ALONG_X
            thickness = radius * (0.9 if style == "sled" else 0.5)
            lofts.append(bar("leg", frame, joints[a], joints[b], thickness, power))
    return lofts, marks


def table(rng: np.random.Generator) -> Generated:
    """A dining, coffee or side table, or a desk. Some have a shelf or a drawer."""
    height = rng.uniform(0.35, 1.0)
    radii = np.sort([rng.uniform(0.25, 0.9), rng.uniform(0.25, 0.5)])[::-1]
    power = rng.choice([SQUARE, SQUARE, SOFT, ROUND])
    top = slab("top", [0, height, 0], radii, rng.uniform(0.02, 0.08), power)
    style = rng.choice(
        ["posts", "braced", "panels", "sled", "star", "pedestal"],
        p=[0.35, 0.1, 0.2, 0.1, 0.1, 0.15],
    )
    radius = rng.uniform(0.018, 0.045)
    lofts, marks = _legs(rng, top, style, radius)
    marks |= {f"top_{name}": top.rim(0, x, z) for name, (x, z) in CORNERS.items()}
    marks["top_centre"] = top.centres[0]

    under = top.centres[-1]
    if style in ("posts", "panels") and rng.random() < 0.6:
        share = rng.uniform(0.15, 0.55)
        hip, foot = lofts[0].centres[[0, -1]]
        reach = foot + share * (hip - foot)
        size = [reach[0], reach[2] or lofts[0].radii[0, 1] * 0.9]
        lofts.append(slab("shelf", [0, reach[1], 0], size, rng.uniform(0.015, 0.03), SQUARE))
    if style not in ("star", "pedestal") and rng.random() < 0.45:
        room = lofts[0].centres[0, 0] - 1.5 * radius
        half, drop = room * rng.uniform(0.35, 0.9), under[1] * rng.uniform(0.12, 0.28)
        depth = top.rim(0, 1, 1)[2] * rng.uniform(0.75, 0.95)
        middle = under + np.array([rng.choice([-1, 0, 1]) * (room - half), -drop / 2, 0])
        out = np.array([0, 0, 1.0])
        front, knob = middle + depth * out, middle + (depth + 0.03) * out
        size = [half, drop / 2]
        lofts.append(bar("drawer", ALONG_Z, middle - depth * out, front, size, sides=8))
        lofts.append(bar("drawer", ALONG_Z, front, knob, 0.015, ROUND, sections=2))
        marks["knob"] = knob
    return assemble([top, *lofts], TABLE_PARTS, marks, TABLE_KEYPOINTS)
