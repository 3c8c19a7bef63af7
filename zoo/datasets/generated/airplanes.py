"""Airliners, gliders and delta-winged jets, one unit long."""

import numpy as np

from zoo.datasets.generated.solids import (
    ALONG_X,
    ALONG_Y,
    ALONG_Z,
    ROUND,
    SIDES,
    Generated,
    Loft,
    assemble,
    bar,
)

PARTS = ("body", "wing", "tail", "engine")
KEYPOINTS = (
    "nose",
    "tail",
    "fin",
    *(f"{name}_{side}" for name in ("wing", "stabiliser", "engine") for side in SIDES),
)


def airplane(rng: np.random.Generator) -> Generated:
    """Wings are high or low, swept or straight; engines hang from them, or the body, or none."""
    radius = rng.uniform(0.035, 0.075)
    z = np.array([0.5, 0.48, 0.43, 0.35, 0.22, 0.08, -0.06, -0.2, -0.32, -0.42, -0.5])
    point, end = rng.uniform(0.1, 0.3), rng.uniform(0.2, 0.5)
    profile = np.minimum(
        np.clip((0.501 - z) / point, 0, 1) ** 0.55, np.interp(z, [-0.5, -0.2], [end, 1])
    )
    lift = radius * (1 - profile) * np.where(z < 0, 0.7, -0.25)
    centres = np.stack([np.zeros_like(z), lift, z], axis=1)
    body = Loft("body", ALONG_Z, centres, radius * profile[:, None], sides=16)
    lofts, marks = [body], {"nose": centres[0], "tail": centres[-1]}

    delta = rng.random() < 0.2
    span = rng.uniform(0.25, 0.4) if delta else rng.uniform(0.35, 0.75)
    chord = rng.uniform(0.15, 0.22) if delta else rng.uniform(0.055, 0.12)
    taper = rng.uniform(0.1, 0.2) if delta else rng.uniform(0.3, 0.9)
    sweep = chord * (1 - taper) if delta else span * rng.uniform(0, 0.55)
    level = radius * rng.uniform(-0.6, 0.6)
    root = np.array([0.55 * radius, level, rng.uniform(-0.08, 0.02 if delta else 0.2)])
    tip = root + np.array([span, span * rng.uniform(-0.04, 0.16), -sweep])
    # A section just under the body's skin lets the hidden stretch before it be dropped.
    skin = 0.97 * np.sqrt(radius**2 - (abs(level) + 0.011) ** 2)
    t = np.append(0, np.linspace(max((skin - root[0]) / span, 1e-3), 1, 8))[:, None]
    sections = (1 - t * (1 - taper)) * [chord, 0.011]

    fin_chord, fin_height = rng.uniform(0.04, 0.075), rng.uniform(0.11, 0.22)
    fin_root = np.array([0, 0.7 * radius, -0.49 + fin_chord])
    fin_tip = fin_root + fin_height * np.array([0, 1, -rng.uniform(0.1, 0.7)])
    fin = bar("tail", ALONG_Y, fin_root, fin_tip, [0.007, fin_chord], ROUND, taper=0.55)
    lofts.append(fin)
    marks["fin"] = fin_tip
    tail_root = fin_tip - [0, 0.008, 0] if rng.random() < 0.3 else centres[-2] - [0, 0, 0.01]
    tail_span = rng.uniform(0.1, 0.22)
    tail_tip = tail_root + tail_span * np.array([1, rng.uniform(0, 0.15), -rng.uniform(0, 0.5)])

    mount = rng.choice(["none", "wing", "four", "body"], p=[0.2, 0.4, 0.2, 0.2])
    bore, half = rng.uniform(0.018, 0.034), np.array([0, 0, rng.uniform(0.045, 0.075)])
    inner = (0.6 * radius + bore) / span + rng.uniform(0.05, 0.2)
    shares = {"wing": [inner], "four": [inner, inner + 0.3]}.get(mount, [])
    hangs = [
        root + s * (tip - root) + [0, -bore, chord * (1 - s * (1 - taper)) * 0.6] for s in shares
    ]
    if mount == "body":
        hangs = [np.array([0.8 * (radius + bore), 0.6 * radius, -0.27])]

    for name, x in SIDES.items():
        flip = np.array([x, 1, 1])
        lofts.append(Loft("wing", ALONG_X, (root + t * (tip - root)) * flip, sections))
        marks[f"wing_{name}"] = tip * flip
        if not delta:
            ends, size = (tail_root * flip, tail_tip * flip), [0.7 * fin_chord, 0.006]
            lofts.append(bar("tail", ALONG_X, *ends, size, ROUND, taper=0.55))
            marks[f"stabiliser_{name}"] = tail_tip * flip
        for hang in hangs:
            ends = (hang * flip + half, hang * flip - half)
            lofts.append(bar("engine", ALONG_Z, *ends, bore, ROUND, taper=0.7))
            marks.setdefault(f"engine_{name}", ends[0])
    return assemble(lofts, PARTS, marks, KEYPOINTS)
