"""Twelve 224-pixel views of ModelNet10 meshes: our z-buffer against Embree's ray casting."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from benchmarks.timing import Row, medians
from zoo.geometry.formats import read_shape
from zoo.geometry.render import in_unit_ball, orbit, render

SIZE = 224
MESHES = 20


def rows(data: Path) -> Iterator[Row]:
    paths = sorted((data / "ModelNet10").glob("*/test/*.off"))
    shapes = [read_shape(path) for path in paths[:: max(len(paths) // MESHES, 1)][:MESHES]]
    meshes = [(in_unit_ball(s.points, s.triangles), s.triangles.astype(np.int32)) for s in shapes]
    cameras = orbit(np.arange(12) * 30, 30)

    # Embree gets its rays ready made, and returns only the triangle that each hits.
    steps = (np.arange(SIZE) + 0.5) / SIZE * 2 - 1
    plane = np.stack([*np.meshgrid(steps, -steps), np.full((SIZE, SIZE), 2.0)], axis=-1)
    origins = (plane.reshape(-1, 3) @ cameras.rotations).reshape(-1, 3).astype(np.float32)
    directions = np.repeat(-cameras.rotations[:, 2], SIZE**2, axis=0).astype(np.float32)

    def cast(points: np.ndarray, triangles: np.ndarray, **wanted: str) -> np.ndarray:
        scene = EmbreeScene()
        TriangleMesh(scene, points, triangles)
        return scene.run(origins, directions, **wanted)

    # Depths are compared, not triangles: many of these meshes hold each face twice.
    for mesh in meshes[::5]:
        depth = render(*mesh, cameras, SIZE).depth.ravel()
        agree = np.abs(depth.clip(max=9) - (cast(*mesh, query="DISTANCE") - 2).clip(max=9)) < 1e-3
        assert agree.mean() > 0.999, f"only {agree.mean():.2%} of the pixels agree with Embree"

    ours, peer = medians(
        lambda: [render(*mesh, cameras, SIZE).index.shape for mesh in meshes],
        lambda: [cast(*mesh).shape for mesh in meshes],
        rounds=3,
    )
    yield Row("render", ours / len(meshes), peer / len(meshes), "per mesh, one thread each")
