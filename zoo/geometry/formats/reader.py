"""Chooses a file's reader by its suffix."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from zoo.geometry.formats import arrays, gltf, las, obj, off, pcd, ply, stl, table, threemf
from zoo.geometry.formats.checks import FormatError, finished, reading
from zoo.geometry.shape import Shape

TABLE_SUFFIXES = (".xyz", ".pts", ".txt", ".csv", ".tsv", ".asc", ".xyzn", ".xyzrgb")
_READERS: dict[str, Callable[[Path], Shape]] = {
    ".off": off.read,
    ".obj": obj.read,
    ".ply": ply.read,
    ".stl": stl.read,
    ".3mf": threemf.read,
    ".gltf": gltf.read,
    ".glb": gltf.read,
    ".pcd": pcd.read,
    ".las": las.read,
    ".laz": las.read,
    ".npy": arrays.read_npy,
    ".npz": arrays.read_npz,
    **dict.fromkeys(TABLE_SUFFIXES, table.read),
}
SUFFIXES = tuple(_READERS)

_CAD = "it holds CAD surfaces; export a mesh (glTF, 3MF or OBJ keep the parts), as FreeCAD can"
_SCAN = "convert it to PLY or LAZ, as CloudCompare or `pdal translate` can"
_SCENE = "export it as glTF or OBJ, as Blender can"
ADVICE = {
    **dict.fromkeys((".step", ".stp", ".iges", ".igs", ".sldprt", ".3dm"), _CAD),
    **dict.fromkeys((".e57", ".ptx"), _SCAN),
    **dict.fromkeys((".fbx", ".dae", ".blend", ".usd", ".usdz"), _SCENE),
}


def read_shape(path: str | PathLike[str]) -> Shape:
    """A file's mesh or cloud, with its label column or its own pieces as labels if it has any.

    Raises:
        InputError: With the file's name and the cause.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    with reading(path):
        if suffix in ADVICE:
            raise FormatError(f"{suffix} files are not read: {ADVICE[suffix]}")
        if suffix not in _READERS:
            raise FormatError(f"its suffix is not one of {' '.join(SUFFIXES)}")
        return finished(_READERS[suffix](path), str(path))


def referenced_files(path: Path) -> tuple[Path, ...]:
    """The other files that `read_shape` would open for this one."""
    return gltf.buffer_files(path) if path.suffix.lower() in (".gltf", ".glb") else ()
