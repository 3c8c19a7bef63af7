"""3MF: the objects of its build as placed, also where slicers keep each in a part of its own."""

import zipfile
from array import array
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from xml.parsers import expat

import numpy as np

from zoo.geometry.formats.assembly import Placement, assemble, check_placements
from zoo.geometry.formats.checks import (
    NO_GEOMETRY,
    FormatError,
    check_bytes,
    check_counts,
    malformed,
)
from zoo.geometry.formats.meshes import vertex_indices
from zoo.geometry.shape import Shape

_DEEPEST = 64
_BLOCK = 2**20
# The archive member and the id of an object, and its transform [4,4].
_Reference = tuple[str, str, np.ndarray]


@dataclass
class _Object:
    name: str = ""
    material: tuple[str, str] = ("", "")
    is_support: bool = False
    vertices: array = field(default_factory=lambda: array("d"))
    corners: array = field(default_factory=lambda: array("i"))
    paint: array = field(default_factory=lambda: array("i"))
    components: list[_Reference] = field(default_factory=list)

    @cached_property
    def shape(self) -> Shape:
        points = np.frombuffer(self.vertices).reshape(-1, 3)
        corners = vertex_indices(np.frombuffer(self.corners, np.int32), len(points))
        return Shape(points, corners.reshape(-1, 3), labels=np.frombuffer(self.paint, np.int32))


def read(path: Path) -> Shape:
    if not path.stat().st_size:
        raise FormatError(NO_GEOMETRY)
    with malformed("3MF"), zipfile.ZipFile(path) as archive:
        return _Package(archive).shape()


class _Package:
    """Parses an archive's models as they are referred to, one XML element at a time."""

    def __init__(self, archive: zipfile.ZipFile) -> None:
        self._archive = archive
        self._members = {"/" + m.filename.lower().lstrip("/"): m for m in archive.infolist()}
        self._parsed: set[str] = set()
        self._objects: dict[tuple[str, str], _Object] = {}
        self._build: list[_Reference] = []
        self._materials: dict[tuple[str, ...], int] = {}
        self._material_names: dict[tuple[str, ...], str] = {}
        self._root, self._member, self._group = "/3d/3dmodel.model", "", ""
        self._object = _Object()
        self._points = self._faces = self._in_group = 0

    def shape(self) -> Shape:
        if "/_rels/.rels" in self._members:
            self._parse("/_rels/.rels")
        self._parse(self._root)
        placements: list[Placement] = []
        waiting = [(reference, "", 0) for reference in reversed(self._build)]
        visits = 0
        while waiting:
            (member, key, matrix), outer_name, depth = waiting.pop()
            visits += 1
            check_placements((visits + len(waiting)) // 2)
            if depth > _DEEPEST:
                raise FormatError(f"its object {key!r} contains itself")
            self._parse(member)
            if (member, key) not in self._objects:
                raise FormatError(f"it places the object {key!r}, which does not exist")
            found = self._objects[member, key]
            name = found.name or outer_name
            if not found.is_support:
                placements.append(Placement(found.shape, matrix, visits, name))
                inner = reversed(found.components)
                waiting += [((m, k, matrix @ own), name, depth + 1) for m, k, own in inner]
        names = {i: self._material_names.get(key, "") for key, i in self._materials.items()}
        return assemble(placements, names)

    def _parse(self, member: str) -> None:
        if member in self._parsed:
            return
        if member not in self._members:
            raise FormatError(f"its part {member[:80]!r} is missing")
        self._parsed.add(member)
        self._member = member
        check_bytes(self._members[member].file_size)
        parser = expat.ParserCreate()
        parser.StartElementHandler = self._element
        parser.StartDoctypeDeclHandler = self._doctype
        with self._archive.open(self._members[member]) as file:
            while block := file.read(_BLOCK):
                parser.Parse(block)
                check_counts(self._points, self._faces)
        parser.Parse(b"", True)

    def _doctype(self, *_: object) -> None:
        raise FormatError("its XML has a DOCTYPE, which 3MF forbids")

    def _element(self, tag: str, values: dict[str, str]) -> None:
        own, tag = self._object, tag.rpartition(":")[2]
        if tag == "triangle":
            self._faces += 1
            own.corners.extend((int(values["v1"]), int(values["v2"]), int(values["v3"])))
            key = (values.get("pid", own.material[0]), values.get("p1", own.material[1]))
            own.paint.append(self._materials.setdefault((self._member, *key), len(self._materials)))
        elif tag == "vertex":
            self._points += 1
            own.vertices.extend((float(values["x"]), float(values["y"]), float(values["z"])))
        elif tag == "object":
            material = (values.get("pid", ""), values.get("pindex", ""))
            self._object = _Object(values.get("name", ""), material)
            self._object.is_support = values.get("type", "").endswith("support")
            self._objects[self._member, values["id"]] = self._object
        elif tag == "component":
            own.components.append(self._reference(values))
        elif tag == "item" and self._member == self._root:
            self._build.append(self._reference(values))
        elif tag == "basematerials":
            self._group, self._in_group = values["id"], 0
        elif tag == "base":
            entry = (self._member, self._group, str(self._in_group))
            self._material_names[entry] = values.get("name", "")
            self._in_group += 1
        elif tag == "Relationship" and values["Type"].endswith("/3dmodel"):
            self._root = "/" + values["Target"].lower().lstrip("/")

    def _reference(self, values: dict[str, str]) -> _Reference:
        member = next((v for k, v in values.items() if k.endswith(":path")), self._member)
        matrix = np.eye(4)
        if values.get("transform"):
            matrix[:3] = np.array(values["transform"].split(), np.float64).reshape(4, 3).T
        return "/" + member.lower().lstrip("/"), values["objectid"], matrix
