"""glTF 2.0 and GLB: the default scene's triangles or points, as placed. No image is opened."""

import base64
import json
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from zoo.geometry.formats.assembly import Placement, assemble, check_placements
from zoo.geometry.formats.checks import (
    ENDS_EARLY,
    NO_GEOMETRY,
    FormatError,
    check_counts,
    check_file,
    malformed,
    whole,
)
from zoo.geometry.formats.fields import to_colours
from zoo.geometry.formats.meshes import unstrip, vertex_indices
from zoo.geometry.shape import Shape

Json = dict[str, Any]
_COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
_POINTS, _TRIANGLES, _STRIP, _FAN = 0, 4, 5, 6
_PACKED = ("KHR_draco_mesh_compression", "EXT_meshopt_compression", "KHR_meshopt_compression")
_INSTANCED = "EXT_mesh_gpu_instancing"


def read(path: Path) -> Shape:
    with malformed("glTF"):
        return _Asset(path).shape()


def buffer_files(path: Path) -> tuple[Path, ...]:
    """The files that hold an asset's buffers. What is wrong with it is left for `read` to say."""
    with suppress(FormatError, OSError), malformed("glTF"):
        check_file(path)
        uris = (buffer.get("uri") for buffer in _parsed(path)[0].get("buffers", []))
        return tuple(_beside(path, uri) for uri in uris if uri and not uri.startswith("data:"))
    return ()


def _parsed(path: Path) -> tuple[Json, int]:
    """The JSON document, and the offset at which a GLB's own buffer starts."""
    with path.open("rb") as file:
        start = file.read(20)
        if not start:
            raise FormatError(NO_GEOMETRY)
        if not start.startswith(b"glTF"):
            return json.loads((start + file.read()).decode("utf-8-sig", errors="replace")), 0
        version, total, length = struct.unpack("<4xIII4x", start.ljust(20, b"\xff"))
        if max(total, length) > path.stat().st_size:
            raise FormatError(ENDS_EARLY)
        if version != 2:
            raise FormatError(f"it is glTF {version}; only glTF 2 is read")
        return json.loads(file.read(length).decode(errors="replace").rstrip("\0")), 28 + length


def _beside(path: Path, uri: str) -> Path:
    """The file that a URI names, which must lie in the asset's folder or below it."""
    relative = Path(unquote(uri).replace("\\", "/"))
    if re.match(r"[A-Za-z][\w+.-]*:", uri) or relative.is_absolute() or ".." in relative.parts:
        raise FormatError(f"its buffer {uri[:80]!r} lies outside its folder, and is not opened")
    buffer = path.parent / relative
    # Stores such as Hugging Face's link the asset and its buffer into one other folder.
    homes = (path.parent.resolve(), path.resolve().parent)
    if not any(buffer.resolve().is_relative_to(home) for home in homes):
        raise FormatError(f"its buffer {uri[:80]!r} links outside its folder, and is not opened")
    if not buffer.is_file():
        raise FormatError(f"its buffer {uri[:80]!r} is missing; keep the two files together")
    return buffer


def _matrix(node: Json) -> np.ndarray:
    """float64 [4,4], a node's transform for column vectors."""
    if "matrix" in node:
        return np.array(node["matrix"], np.float64).reshape(4, 4).T
    x, y, z, w = np.array(node.get("rotation", [0, 0, 0, 1]), np.float64)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    turn = np.eye(3) + 2 * (w * cross + cross @ cross) / (x * x + y * y + z * z + w * w or 1)
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = turn * node.get("scale", 1), node.get("translation", 0)
    return matrix


class _Asset:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._document, self._body = _parsed(path)
        self._buffers: dict[int, bytes] = {}

    def shape(self) -> Shape:
        document = self._document
        if not str(document["asset"]["version"]).startswith("2"):
            raise FormatError("only glTF 2 is read")
        unread = [name for name in document.get("extensionsRequired", []) if name in _PACKED]
        unread += [_INSTANCED] * (_INSTANCED in document.get("extensionsUsed", []))
        if unread:
            raise FormatError(f"it uses {unread[0]}; export it again without, as Blender can")
        uses = []
        for piece, (mesh, matrix, name) in enumerate(self._placed_meshes()):
            uses += [(group, matrix, piece, name) for group in _sharing_vertices(mesh)]
            check_placements(len(uses))
        counts = [self._counts(group) for group, *_ in uses]
        check_counts(sum(count[0] for count in counts), sum(count[1] for count in counts))
        distinct = {id(group[0]): group for group, *_ in uses}
        shapes = {key: self._mesh(group) for key, group in distinct.items()}
        names = [str(material.get("name", "")) for material in document.get("materials", [])]
        placements = [Placement(shapes[id(use[0][0])], *use[1:]) for use in uses]
        return assemble(placements, dict(enumerate(names)))

    def _item(self, kind: str, index: int) -> Json:
        items = self._document.get(kind, [])
        if not 0 <= index < len(items):
            raise FormatError(f"it refers to entry {index} of its {kind}, which does not exist")
        return items[index]

    def _placed_meshes(self) -> Iterator[tuple[Json, np.ndarray, str]]:
        """Each node's mesh, its transform and its name, depth first."""
        document, nodes = self._document, self._document.get("nodes", [])
        if not nodes:
            yield from ((m, np.eye(4), str(m.get("name", ""))) for m in document.get("meshes", []))
            return
        if document.get("scenes"):
            roots = self._item("scenes", document.get("scene", 0)).get("nodes", [])
        else:
            children = {child for node in nodes for child in node.get("children", [])}
            roots = [index for index in range(len(nodes)) if index not in children]
        waiting, seen = [(index, np.eye(4), "") for index in reversed(roots)], set()
        while waiting:
            index, outer, outer_name = waiting.pop()
            if index in seen:
                raise FormatError(f"its nodes do not form a tree: node {index} is reached twice")
            seen.add(index)
            node = self._item("nodes", index)
            matrix, name = outer @ _matrix(node), str(node.get("name") or "")
            if "mesh" in node:
                mesh = self._item("meshes", node["mesh"])
                yield mesh, matrix, name or str(mesh.get("name") or outer_name)
            waiting += [(c, matrix, name or outer_name) for c in reversed(node.get("children", []))]

    def _counts(self, primitives: list[Json]) -> tuple[int, int]:
        """The points and faces that primitives on the same vertices state."""
        points = self._item("accessors", primitives[0]["attributes"]["POSITION"])["count"]
        faces = 0
        for primitive in primitives:
            accessor = primitive.get("indices", primitive["attributes"]["POSITION"])
            corners = self._item("accessors", accessor)["count"]
            by_mode = {_POINTS: 0, _TRIANGLES: max(corners, 0) // 3}
            faces += by_mode.get(_mode(primitive), max(corners - 2, 0))
        check_counts(points, faces)
        return points, faces

    def _mesh(self, primitives: list[Json]) -> Shape:
        """Primitives on the same vertices, labelled by their materials."""
        attributes, count = primitives[0]["attributes"], self._counts(primitives)[0]

        def vectors(name: str) -> np.ndarray | None:
            accessor = self._item("accessors", attributes[name]) if name in attributes else None
            if accessor and (accessor["count"] != count or _WIDTHS[accessor["type"]] < 3):
                raise FormatError(f"its {name} does not have three numbers for each vertex")
            return self._values(accessor)[:, :3] if accessor else None

        points, colours, normals = vectors("POSITION"), vectors("COLOR_0"), vectors("NORMAL")
        assert points is not None
        parts = [self._triangles(primitive, count) for primitive in primitives]
        for primitive in primitives:
            if "material" in primitive:
                self._item("materials", primitive["material"])
        materials = np.array([primitive.get("material", -1) for primitive in primitives], np.int32)
        triangles = np.concatenate(parts)
        labels = np.repeat(materials, [len(part) for part in parts])
        if not len(triangles):
            labels = np.full(count, materials[0])
        if colours is not None:
            colours = to_colours(list(colours.T), 1 if colours.dtype.kind == "f" else None)
        return Shape(points, triangles, None, colours, normals, labels)

    def _triangles(self, primitive: Json, count: int) -> np.ndarray:
        if _mode(primitive) == _POINTS:
            return np.zeros((0, 3), np.int32)
        if "indices" in primitive:
            corners = self._values(self._item("accessors", primitive["indices"]))[:, 0]
        else:
            corners = np.arange(count)
        corners = vertex_indices(whole(corners, "a vertex index"), count)
        if _mode(primitive) == _STRIP:
            return unstrip(corners, np.array([len(corners)]))
        if _mode(primitive) == _FAN:
            return np.stack(np.broadcast_arrays(corners[:1], corners[1:-1], corners[2:]), axis=1)
        return corners[: len(corners) // 3 * 3].reshape(-1, 3)

    def _values(self, accessor: Json) -> np.ndarray:
        """An accessor's numbers, [count, width]."""
        kind, width = np.dtype(_COMPONENTS[accessor["componentType"]]), _WIDTHS[accessor["type"]]
        if "bufferView" in accessor:
            values = self._view(accessor, accessor["count"], width, kind)
        else:
            values = np.zeros((accessor["count"], width), kind)
        if sparse := accessor.get("sparse"):
            index_kind = np.dtype(_COMPONENTS[sparse["indices"]["componentType"]])
            rows = self._view(sparse["indices"], sparse["count"], 1, index_kind)[:, 0]
            values = values.copy()
            values[rows] = self._view(sparse["values"], sparse["count"], width, kind)
        if accessor.get("normalized") and kind.kind != "f":
            return np.maximum(values / np.iinfo(kind).max, -1)
        return values

    def _view(self, user: Json, count: int, width: int, kind: np.dtype) -> np.ndarray:
        view = self._item("bufferViews", user["bufferView"])
        data, start = self._buffer(view["buffer"]), view.get("byteOffset", 0)
        offset, row = user.get("byteOffset", 0), width * kind.itemsize
        stride = view.get("byteStride") or row
        if min(start, offset, count, stride - row) < 0:
            raise FormatError("one of its accessors has a negative offset or too short a stride")
        if offset + (count - 1) * stride + row > min(view["byteLength"], len(data) - start):
            raise FormatError(f"{ENDS_EARLY}: an accessor runs past the end of its buffer")
        return np.ndarray((count, width), kind, data, start + offset, (stride, kind.itemsize))

    def _buffer(self, index: int) -> bytes:
        if index not in self._buffers:
            uri = self._item("buffers", index).get("uri")
            if uri and uri.startswith("data:"):
                self._buffers[index] = base64.b64decode(uri.partition(",")[2])
            elif uri or (self._body and not index):
                source = _beside(self._path, uri) if uri else self._path
                check_file(source)
                with source.open("rb") as file:
                    file.seek(0 if uri else self._body)
                    self._buffers[index] = file.read()
            else:
                raise FormatError(f"its buffer {index} has no data")
        return self._buffers[index]


def _mode(primitive: Json) -> int:
    return primitive.get("mode", _TRIANGLES)


def _sharing_vertices(mesh: Json) -> list[list[Json]]:
    """A mesh's primitives, in runs that use the same vertices, as one mesh's materials often do.

    Lines are left out: CAD exports draw their edges with them.
    """
    modes = (_POINTS, _TRIANGLES, _STRIP, _FAN)
    read = [p for p in mesh["primitives"] if _mode(p) in modes and "POSITION" in p["attributes"]]
    return [list(run) for _, run in groupby(read, lambda primitive: primitive["attributes"])]
