"""Table, floor, desk and ceiling lamps, in metres."""

import numpy as np

from zoo.datasets.generated.solids import (
    ALONG_Y,
    ROUND,
    SOFT,
    SQUARE,
    Generated,
    Loft,
    assemble,
    bar,
    facing,
    rod,
)

COMPASS = {"front": (0, 1), "rear": (0, -1), "left": (1, 0), "right": (-1, 0)}
PARTS = ("base", "stem", "shade")
KEYPOINTS = (
    *(f"base_{side}" for side in COMPASS),
    *(f"shade_{side}" for side in COMPASS),
    "shade_top",
    "elbow",
)


def lamp(rng: np.random.Generator) -> Generated:
    """A lamp that stands upright, hangs from its base, or reaches out on a jointed stem."""
    width, rise = rng.uniform(0.08, 0.18), rng.choice([0.03, 0.04, 0.14]) * rng.uniform(0.6, 1.5)
    style = rng.choice(["upright", "hanging", "jointed"], p=[0.4, 0.25, 0.35])
    hangs = style == "hanging"
    neck = np.array([0, -min(rise, 0.04) if hangs else rise, 0])
    power, taper = rng.choice([ROUND, ROUND, SQUARE]), rng.uniform(0.3, 1)
    base = bar("base", ALONG_Y, [0, 0, 0], neck, width, power, taper=taper, sections=3, sides=16)
    lofts, marks = [base], {f"base_{name}": base.rim(0, *to) for name, to in COMPASS.items()}

    radius, length = rng.uniform(0.008, 0.018), rng.uniform(0.15, 0.9)
    if style != "jointed":
        t = np.linspace(0, 1, 11)[:, None]
        swell = np.exp(-(((t - rng.uniform(0.25, 0.6)) / rng.uniform(0.1, 0.25)) ** 2))
        profile = radius + swell * rng.uniform(0.015, 0.06) * (rng.random() < 0.5)
        stem = Loft("stem", ALONG_Y, neck + t * [0, -length if hangs else length, 0], profile)
        lofts.append(stem)
        opening = np.array([0, -1.0, 0])
        drop, mouth = rng.uniform(0.1, 0.36), rng.uniform(0.09, 0.26)
        crown = stem.centres[-1] - (0 if hangs else drop) * opening
    else:
        drop, mouth = rng.uniform(0.09, 0.2), rng.uniform(0.06, 0.14)
        elbow = neck + (length + drop) * np.array([0, 1, -rng.uniform(0, 0.4)])
        pitch, tilt = rng.uniform(0.1, 0.9), rng.uniform(0, 0.9)
        crown = elbow + (mouth + rng.uniform(0.12, 0.4)) * np.array(
            [0, np.sin(pitch), np.cos(pitch)]
        )
        opening = np.array([0, -np.cos(tilt), np.sin(tilt)])
        hinge = np.array([1.5 * radius, 0, 0])
        lofts += [
            rod("stem", neck - [0, radius / 2, 0], elbow, radius),
            rod("stem", elbow - hinge, elbow + hinge, 1.6 * radius),
            rod("stem", elbow, crown + radius * opening, radius),
        ]
        marks["elbow"] = elbow + np.array([0, 0, -1.6 * radius])

    t = np.linspace(0, 1, 6)[:, None]
    narrow = rng.uniform(0.25, 1)
    profiles = [
        narrow + (1 - narrow) * t,
        0.25 + 0.75 * np.sqrt(1 - (1 - t) ** 2),
        0.3 + 0.7 * t**2,
        0.4 + 0.5 * np.sin(np.pi * t),
    ]
    sizes = mouth * profiles[rng.choice(4, p=[0.45, 0.25, 0.15, 0.15])]
    power = rng.choice([ROUND, ROUND, SOFT, SQUARE])
    shade = Loft("shade", facing(opening), crown + t * drop * opening, sizes, power, 16)
    marks |= {f"shade_{name}": shade.rim(-1, *to) for name, to in COMPASS.items()}
    marks["shade_top"] = crown
    return assemble([*lofts, shade], PARTS, marks, KEYPOINTS)
